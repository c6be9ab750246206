//! A commit's checks as its rollup lists them, and the details of one that failed.

use std::collections::BTreeMap;

use http::{Method, header};
use serde::Deserialize;
use serde_json::Value;

use super::{
    GitHub, Result, TailLimit,
    client::{build_request, header_value},
    error::IgnoreStatuses,
    graphql::query,
    wire::Page,
};
use crate::domain::model::{
    NodeId, Oid,
    repo_snapshot::{COUNCIL_STATUS, CheckRun, CheckState},
};

const MAX_LOG_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
pub(super) struct CheckRollup {
    state: String,
    commit: RollupCommit,
    /// `None` for a check that the token may not read.
    contexts: Page<Option<CheckContext>>,
}

#[derive(Deserialize)]
struct RollupCommit {
    id: NodeId,
    oid: Oid,
}

/// A check run or a commit status.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckContext {
    database_id: Option<u64>,
    #[serde(alias = "context")]
    name: Option<String>,
    status: Option<String>,
    #[serde(alias = "state")]
    conclusion: Option<String>,
    #[serde(alias = "description")]
    title: Option<String>,
    target_url: Option<String>,
    #[serde(default)]
    check_suite: Value,
}

/// The output of a check run that is not an Actions job.
pub struct CheckOutput {
    pub summary: String,
    pub url: String,
}

#[derive(Deserialize)]
pub struct CheckAnnotation {
    pub path: String,
    pub start_line: Option<u32>,
    pub annotation_level: Option<String>,
    pub message: Option<String>,
}

/// Accepts the values of both GraphQL and REST.
pub(super) fn parse_check_state(status: Option<&str>, conclusion: Option<&str>) -> CheckState {
    match conclusion.map(str::to_ascii_uppercase).as_deref() {
        Some("SUCCESS" | "NEUTRAL" | "SKIPPED") => CheckState::Passed,
        Some("FAILURE" | "ERROR" | "TIMED_OUT") => CheckState::Failed,
        Some("STARTUP_FAILURE") => CheckState::NotStarted,
        Some("CANCELLED") => CheckState::Cancelled,
        None if status.is_some_and(|status| status.eq_ignore_ascii_case("waiting")) => CheckState::AwaitingEnvironment,
        None | Some("PENDING" | "EXPECTED") => CheckState::Running,
        Some(_) => CheckState::ActionRequired,
    }
}

pub(super) fn is_skipped(conclusion: Option<&str>) -> bool {
    conclusion.is_some_and(|conclusion| conclusion.eq_ignore_ascii_case("skipped"))
}

/// Returns true for the council's status and the jobs of the loop's workflow, which do not test the commit.
pub(super) fn is_own_check(check: &CheckRun) -> bool {
    check.name == COUNCIL_STATUS || check.name.starts_with(super::JOB_PREFIX)
}

pub(super) fn build_placeholder_check(state: CheckState, summary: &str) -> CheckRun {
    CheckRun { name: "checks".into(), state, summary: summary.into(), ..CheckRun::default() }
}

impl CheckContext {
    /// Two workflows, two apps, or one workflow on both `push` and `pull_request` can have checks with the same name.
    fn get_source_key(&self) -> String {
        match &self.check_suite["workflowRun"] {
            Value::Null => self.check_suite["databaseId"].to_string(),
            run => format!("{} {}", run["workflow"]["databaseId"], run["event"]),
        }
    }

    fn into_model(self) -> CheckRun {
        CheckRun {
            name: self.name.unwrap_or_default(),
            state: parse_check_state(self.status.as_deref(), self.conclusion.as_deref()),
            job_id: self.database_id,
            workflow_run_id: self.check_suite["workflowRun"]["databaseId"].as_u64(),
            summary: self.title.unwrap_or_default(),
            url: self.target_url.unwrap_or_default(),
            ..CheckRun::default()
        }
    }
}

#[derive(Default)]
struct RollupChecks {
    /// The newest run of each check, unless that one was skipped. A re-run leaves the old one listed.
    latest: Vec<CheckRun>,
    /// Red jobs whose workflow run has a newer job of the same name, either in a later attempt or in the same one.
    shadowed_failures: Vec<CheckRun>,
    /// A job of a superseded workflow run is red. GitHub may still count that in the rollup's state.
    has_superseded_failure: bool,
}

fn group_checks(mut contexts: Vec<CheckContext>) -> RollupChecks {
    contexts.sort_by_key(|context| context.database_id);
    let (mut latest_checks, mut checks) = (BTreeMap::new(), RollupChecks::default());
    for context in contexts {
        let is_skipped = is_skipped(context.conclusion.as_deref());
        let (source_key, check) = (context.get_source_key(), context.into_model());
        let (key, workflow_run_id) = ((check.name.clone(), source_key), check.workflow_run_id);
        let is_same_run =
            |previous: &CheckRun| workflow_run_id.is_some() && previous.workflow_run_id == workflow_run_id;
        // Within one run a skip is a result: a job with `if: failure()` is skipped once a re-run passes.
        if is_skipped && latest_checks.get(&key).is_some_and(|previous| !is_same_run(previous)) {
            continue;
        }
        let previous = latest_checks.insert(key, check);
        match previous.filter(|previous| previous.state.is_red() && previous.workflow_run_id.is_some()) {
            Some(previous) if is_same_run(&previous) => {
                checks.shadowed_failures.push(CheckRun { is_shadowed: true, ..previous })
            }
            Some(_) => checks.has_superseded_failure = true,
            None => {}
        }
    }
    RollupChecks { latest: latest_checks.into_values().collect(), ..checks }
}

impl GitHub {
    pub(super) fn fetch_checks(&self, rollup: Option<CheckRollup>) -> Result<Vec<CheckRun>> {
        let Some(CheckRollup { state, commit, mut contexts }) = rollup else { return Ok(Vec::new()) };
        self.fetch_previous_pages(&mut contexts, query!("earlier-checks", "checks"), &commit.id)?;
        let has_hidden = contexts.nodes.iter().any(Option::is_none);
        let RollupChecks { latest: mut checks, shadowed_failures, has_superseded_failure } =
            group_checks(contexts.nodes.into_iter().flatten().collect());
        let has_red_check = |checks: &[CheckRun]| checks.iter().any(|check| check.state.is_red());
        // With hidden checks, a failure that does not count cannot prove that there is no other.
        let is_failure_explained = !has_hidden && (has_superseded_failure || has_red_check(&checks));
        checks.retain(|check| !is_own_check(check));
        let rollup_state = parse_check_state(None, Some(&state));
        if rollup_state.is_red() {
            checks.extend(shadowed_failures.into_iter().filter(|check| !is_own_check(check)));
        }
        if has_hidden && rollup_state.is_red() {
            checks = self.inspect_checks(&commit.oid, checks)?;
        } else if has_hidden {
            checks.push(build_placeholder_check(rollup_state, ""));
        }
        if rollup_state.is_red() && !is_failure_explained && !has_red_check(&checks) {
            let summary = "GitHub reports a failure on its head, but no check that the token can read has failed";
            checks.push(build_placeholder_check(CheckState::Unknown, summary));
        }
        Ok(checks)
    }

    /// Returns the tail of an Actions job's log, or `None` if it has none.
    pub fn fetch_job_log(&self, job_id: u64) -> Result<Option<String>> {
        let token = self.get_token()?;
        let fetch = |token, url: &str| {
            let mut request = build_request(token, Method::GET, url, None)?;
            request.extensions_mut().insert(TailLimit(MAX_LOG_BYTES));
            self.send_request(request).ignore_statuses(&[403, 404, 410])
        };
        let mut response = fetch(Some(&token), &self.repo_url(&format!("actions/jobs/{job_id}/logs")))?;
        if let Some(signed_url) =
            response.as_ref().and_then(|response| header_value(response.headers(), header::LOCATION.as_str()))
        {
            response = fetch(None, signed_url)?;
        }
        Ok(response.map(|response| String::from_utf8_lossy(response.body()).into_owned()))
    }

    /// Returns the first 100 annotations, or none if the token may not read check runs.
    pub fn fetch_check_annotations(&self, check_run_id: u64) -> Result<Vec<CheckAnnotation>> {
        let annotations = self.get(&format!("check-runs/{check_run_id}/annotations?per_page=100"));
        Ok(annotations.ignore_statuses(&[403, 404])?.unwrap_or_default())
    }

    pub fn fetch_check_output(&self, check_run_id: u64) -> Result<CheckOutput> {
        let check_run: Value = self.get(&format!("check-runs/{check_run_id}"))?;
        let texts = ["summary", "text"].into_iter().filter_map(|field| check_run["output"][field].as_str());
        let url = check_run["details_url"].as_str().or(check_run["html_url"].as_str());
        Ok(CheckOutput { summary: texts.collect::<Vec<_>>().join("\n\n"), url: url.unwrap_or_default().into() })
    }
}
