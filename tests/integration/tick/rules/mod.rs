//! Planner rules, tested with the real tick in process. No test spawns a subprocess, so mutation testing can use them.

mod accounting;
mod base_branches;
mod checks;
mod closed_issues;
mod closed_pull_requests;
mod commands;
mod conversation;
mod cost_limits;
mod council;
mod deadline;
mod edge_cases;
mod feedback;
mod item_states;
mod label_screening;
mod merge_safety;
mod merging;
mod notices;
mod open_pull_requests;
mod outages;
mod pending_pushes;
mod plans;
mod profiles;
mod prompt_contents;
mod pull_text;
mod queue;
mod readiness;
mod red_checks;
mod repeats;
mod state;
mod sub_issues;
mod trust;
mod waits;

use std::cell::RefCell;

use chrono::TimeDelta;
use loop_tick::{
    domain::{
        config::Config,
        issues::state::{EscalationReason, JobOutcome, TickContext},
        model::{IssueNumber, ItemNumber, Time, Usd, job::JobStatus},
    },
    tick::TickMode,
};

use super::{DAILY_LIMIT_NOTICE_TITLE, DAY, EXPIRY_NOTICE_TITLE, HOUR, MINUTE, SECOND};
use crate::support::{assertions::assert_contains, github::*, tick_fixture::TickFixture};

/// `agent.timeout` plus 15 minutes.
const LEASE_DURATION: TimeDelta = TimeDelta::minutes(105);
const BRANCH: &str = "loop/issue-42";
const NEEDS_HUMAN: &str = "needs-human";

fn failed_job() -> FakeJob {
    FakeJob::with_status(JobStatus::Failed)
}

fn unchanged_job() -> FakeJob {
    FakeJob::with_status(JobStatus::Done)
}

fn to_usd(dollars: f64) -> Usd {
    dollars.try_into().unwrap()
}

fn parse_time(text: &str) -> Time {
    text.parse().unwrap()
}

fn get_comment_texts(comments: &[loop_tick::domain::model::job::Comment]) -> Vec<&str> {
    comments.iter().map(|comment| comment.text.as_str()).collect()
}
