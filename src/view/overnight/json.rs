//! The `--json` output of `loop run`.

use serde::Serialize;

use crate::{
    app::overnight::status::RunStatus,
    domain::{council::verdict::CouncilVerdict, overnight::PreflightResults},
    overnight::{
        RunListing,
        overview::{self, TaskRow},
    },
};

/// The output of `loop run status --json` and `loop run report --json`.
#[derive(Serialize)]
pub struct RunStatusJson<'a> {
    #[serde(flatten)]
    listing: &'a RunListing,
    #[serde(rename = "verdict")]
    headline: String,
    #[serde(rename = "next")]
    next_step: String,
    plan: Vec<TaskRow<'a>>,
    council: &'a [CouncilVerdict],
}

impl<'a> RunStatusJson<'a> {
    pub fn new(RunStatus { run, listing, timezone, .. }: &'a RunStatus) -> Self {
        Self {
            listing,
            headline: overview::format_headline(run, *timezone),
            next_step: run.next_step_hint(),
            plan: overview::list_task_rows(run, &listing.state.budget),
            council: &run.verdicts,
        }
    }
}

/// The output of `loop run preflight --json`.
#[derive(Serialize)]
pub struct PreflightJson<'a> {
    passed: bool,
    checks: &'a PreflightResults,
    waived: &'a [String],
}

impl<'a> PreflightJson<'a> {
    pub fn new(status: &'a RunStatus) -> Self {
        Self { passed: status.has_passed_preflight(), checks: &status.run.checks, waived: &status.run.waived_checks }
    }
}
