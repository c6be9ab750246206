//! Tick tests against the in-memory GitHub. These run the real binaries; [`rules`] tests the planner in process.

mod attachments;
mod bad_responses;
mod commands;
mod demo;
mod host_storage;
mod jobs;
mod limits;
mod outages;
mod replies;
mod requests;
mod rules;
mod servers;
mod stages;
mod stopping;
mod trust;

use crate::support::{assertions::assert_contains, cli_fixture::CliFixture, github::*};
use chrono::TimeDelta;
use loop_tick::domain::model::IssueNumber;

const SECOND: TimeDelta = TimeDelta::seconds(1);
const MINUTE: TimeDelta = TimeDelta::minutes(1);
const HOUR: TimeDelta = TimeDelta::hours(1);
const DAY: TimeDelta = TimeDelta::days(1);
const EXPIRY_NOTICE_TITLE: &str = "Loop disarmed: stop-after expired";
const DAILY_LIMIT_NOTICE_TITLE: &str = "Loop budget exceeded: daily action ceiling";
const ONE_ATTEMPT_CONFIG: &str = "budget.per_issue_attempts = 1";

/// Issue 42 has used its only attempt and is not yet escalated.
fn create_exhausted_fixture() -> CliFixture {
    let fixture = CliFixture::with_queued_issue(ONE_ATTEMPT_CONFIG);
    fixture.run_failing_attempt(42);
    fixture
}

fn format_none_verdict(reason: &str) -> String {
    format!("action=none reason={reason}")
}

/// Asserts that a tick exits with code 1 and `reason`. Returns its stderr.
#[track_caller]
fn assert_tick_fails(fixture: &CliFixture, reason: &str) -> String {
    let output = fixture.run("loop-tick --no-dispatch");
    assert_eq!((output.exit_code, output.stdout.trim()), (Some(1), &*format_none_verdict(reason)), "{}", output.stderr);
    output.stderr
}
