//! The commands that precede `loop run go`: `new`, `brief`, `plan` and `preflight`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use super::{RunArg, RunFlag};
use crate::{
    app::{
        GlobalOptions,
        overnight::intake::{self, NewRun, SpecUpdate},
    },
    domain::{config::Days, model::Usd, overnight::Mode},
    view::{
        overnight::{self as view, json::PreflightJson},
        terminal::{print_json, print_stderr, print_stdout},
    },
};

#[derive(clap::Args)]
struct SpecArgs {
    /// When to notify you [default: silent]
    #[arg(long, ignore_case = true, value_parser = build_mode_parser())]
    mode: Option<Mode>,
    /// Estimated duration in hours; not enforced
    #[arg(long, value_name = "N", value_parser = parse_hours)]
    hours: Option<f64>,
    /// What you expect to find in the morning
    #[arg(long, value_name = "TEXT")]
    deliverable: Option<String>,
    /// A criterion that the council checks; may be repeated
    #[arg(long, value_name = "TEXT")]
    success: Vec<String>,
    /// What must not change, or must be used; may be repeated
    #[arg(long, value_name = "TEXT")]
    constraint: Vec<String>,
    /// An additional council member, as "Name" or "Name: what to look for"; may be repeated
    #[arg(long, value_name = "TEXT")]
    role: Vec<String>,
}

fn build_mode_parser() -> impl TypedValueParser<Value = Mode> {
    let modes = [
        PossibleValue::new("silent").help("Notify only when nothing can proceed"),
        PossibleValue::new("reachable").help("Also notify of each parked task, and of the end"),
    ];
    PossibleValuesParser::new(modes).try_map(|name| name.parse::<Mode>())
}

fn parse_hours(text: &str) -> Result<f64, &'static str> {
    let hours = text.trim().trim_end_matches('h').parse().ok().filter(|hours: &f64| *hours > 0.0 && hours.is_finite());
    hours.ok_or("expected a number of hours above 0, such as 8 or 0.5")
}

impl SpecArgs {
    fn into_update(self, objective: Option<String>) -> SpecUpdate {
        SpecUpdate {
            objective,
            constraints: self.constraint,
            deliverable: self.deliverable,
            success_criteria: self.success,
            roles: self.role,
            mode: self.mode,
            hours: self.hours,
        }
    }
}

#[derive(clap::Args)]
pub struct NewArgs {
    /// What should be true in the morning
    objective: String,
    /// A Markdown checklist, or - for standard input [default: Spec Kit's tasks.md, if there is one]
    #[arg(long, value_name = "FILE")]
    tasks: Option<PathBuf>,
    #[command(flatten)]
    spec: SpecArgs,
    /// Dollars for the whole run [default: the lower of budget.per_issue_usd and budget.daily_usd]
    #[arg(long, value_name = "X")]
    usd: Option<Usd>,
    /// Days until the run expires, counted from `loop run go` [default: budget.stop_after_days]
    #[arg(long, value_name = "N")]
    stop_after_days: Option<Days>,
}

impl NewArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let new_run = NewRun {
            spec: self.spec.into_update(Some(self.objective)),
            tasks_file: self.tasks,
            usd: self.usd,
            stop_after_days: self.stop_after_days,
        };
        let status = intake::create_run(global, new_run)?;
        print_stdout(status.listing.directory.path().display());
        print_stderr(view::render_intake(&status.run));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct BriefArgs {
    #[command(flatten)]
    target: RunArg,
    /// A new objective, which replaces the recorded one
    #[arg(long, value_name = "TEXT")]
    objective: Option<String>,
    #[command(flatten)]
    spec: SpecArgs,
}

impl BriefArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let status = intake::update_spec(self.target.select(global), self.spec.into_update(self.objective))?;
        print_stdout(view::render_intake(&status.run));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct PlanArgs {
    /// A Markdown checklist, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    target: RunFlag,
}

impl PlanArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        print_stdout(view::render_intake(&intake::set_plan(self.target.select(global), &self.file)?.run));
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct PreflightArgs {
    #[command(flatten)]
    target: RunArg,
    /// Check for a headless run (the default outside Claude Code)
    #[arg(long)]
    headless: bool,
    /// Waive a NEEDS-HUMAN check; may be repeated
    #[arg(long, value_name = "NAME")]
    waive: Vec<String>,
    #[arg(long, help = "Print JSON")]
    json: bool,
}

impl PreflightArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let status = intake::run_preflight(self.target.select(global), self.headless, &self.waive)?;
        if self.json {
            print_json(&PreflightJson::new(&status));
        } else {
            print_stdout(view::render_preflight(&status));
        }
        Ok(if status.has_passed_preflight() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
