//! Four days in a small repository. Users, the agent and CI are scripted; the verdicts come from the real tick.

use super::transcript::Transcript;
use crate::support::github::{
    FakeGitHub, FakeHost, FakeItem, FakeJob, LOOP_LOGIN, OWNER, READER, WorkspaceChange, parse_config,
};
use anstyle::Style;
use chrono::TimeDelta;
use loop_tick::{
    domain::model::{
        Action, Usd,
        job::{JobOrder, JobStatus},
    },
    tick::TickMode,
    view::terminal::{BOLD, apply_style},
};

const CONFIG: &str = "\
[budget]
stop_after_days = 3
per_issue_attempts = 3
daily_action_ceiling = 6

[merge]
enabled = true";
const TICK_INTERVAL: TimeDelta = TimeDelta::minutes(15);
const TICK_COUNT: usize = 4 * 24 * 4;

/// Applies the user actions scheduled for the current time. Returns an actor and a description for each.
fn apply_user_actions(github: &FakeGitHub) -> Vec<(&'static str, &'static str)> {
    let get_pr = |issue| github.find_pr_for_issue(issue).expect("the loop should have opened the issue's pull request");
    match github.now().format("%a %H:%M").to_string().as_str() {
        "Mon 18:00" => {
            for title in ["Add a --json flag", "Fix the flaky login test", "Speed up the parser"] {
                github.queue_issue(title, "");
            }
            github.add_label(READER, github.open_issue(READER, "Rewrite it all", ""), "planned");
            vec![
                ("you", "label #1, #2 and #3 `planned`, run `loop arm`, and go home"),
                ("other", "a stranger files #4, and an issue form labels it `planned`"),
            ]
        }
        "Tue 09:00" => {
            github.request_changes(OWNER, get_pr(1), "Sort the keys.");
            github.add_comment(OWNER, 2, "The test needs a fixed clock.");
            github.remove_label(OWNER, 2, "needs-human");
            vec![("you", "request changes on #5; give #2 a hint, and remove `needs-human`")]
        }
        "Tue 14:00" => {
            (1..=3).for_each(|issue| github.approve_pr(OWNER, get_pr(issue)));
            vec![("you", "approve the three pull requests, and forget about the loop")]
        }
        _ => Vec::new(),
    }
}

fn get_scripted_job(spec: &JobOrder, github: &FakeGitHub) -> FakeJob {
    let unfinished_job = |status| FakeJob::with_status(status).with_change(WorkspaceChange::Commit);
    match (spec.issue.0, spec.action) {
        (1, Action::Advance) => FakeJob::successful().with_cost(1.4).with_summary("adds the flag"),
        (1, Action::CiFix) => {
            FakeJob::successful().with_cost(0.35).with_summary("reads the failing log, and fixes the test")
        }
        (1, _) => FakeJob::successful().with_cost(0.3).with_summary("sorts the keys"),
        (2, _) if spec.discussion.is_empty() => {
            unfinished_job(JobStatus::GatesFailed).with_cost(0.9).with_summary("tries, and the test still fails")
        }
        (2, _) => FakeJob::successful().with_cost(0.6).with_summary("takes the hint, and the test passes"),
        (_, Action::Advance) => unfinished_job(JobStatus::Braked { until: github.now() + TimeDelta::hours(7) })
            .with_cost(2.1)
            .with_summary("nears your usage limit, saves its work and stops"),
        _ => FakeJob::successful().with_cost(0.8).with_summary("goes on from its saved work, and finishes"),
    }
}

/// CI fails once, on the first commit of issue 1.
fn report_ci_result(spec: &JobOrder, github: &FakeGitHub, transcript: &mut Transcript) {
    let Some(pr) = github.find_pr_for_issue(spec.issue.0) else { return };
    let is_failing = (spec.issue.0, spec.action) == (1, Action::Advance);
    github.add_check(pr, "test", if is_failing { "FAILURE" } else { "SUCCESS" });
    if is_failing {
        transcript.log_line("CI", Style::new(), format_args!("#{pr} is red"));
    }
}

pub fn run_scenario() -> String {
    let (github, config) = (FakeGitHub::new(), parse_config(CONFIG));
    let (host, mut transcript) = (FakeHost::new(&github), Transcript::new(&github));
    github.set_now("2027-01-04T18:00:00Z");
    host.with_tick(&config, |tick| tick.arm(config.budget.stop_after_days.to_time_delta()))
        .expect("arming should succeed without injected faults");
    for _ in 0..TICK_COUNT {
        apply_user_actions(&github)
            .into_iter()
            .for_each(|(actor, description)| transcript.log_line(actor, BOLD, description));
        github.take_request_log();
        let decision =
            host.run_tick(&config, TickMode::Execute).expect("the tick should succeed without injected faults");
        // Log GitHub events first: an escalation explains why the verdict selects the next issue.
        if !decision.orders.is_empty() {
            transcript.log_github_events();
        }
        transcript.log_verdict(&decision.plan, &github.take_request_log());
        transcript.log_github_events();
        for spec in &decision.orders {
            let job = get_scripted_job(spec, &github);
            transcript.log_line(
                "agent",
                Style::new(),
                format_args!("{} ({})", job.summary, job.cost.unwrap_or_default()),
            );
            host.execute_job(spec, job);
            host.finish_job(&config, spec).expect("finishing the job should succeed without injected faults");
            transcript.log_github_events();
            report_ci_result(spec, &github, &mut transcript);
        }
        github.advance_clock(TICK_INTERVAL);
    }
    transcript.flush_suppressed_ticks();
    format!("{}\n{}\n\n{}", format_header(), transcript.lines.join("\n"), format_footer(&github))
}

fn format_header() -> String {
    let settings = textwrap::indent(CONFIG, "    ");
    let description = "The real tick, every 15 simulated minutes, on an in-memory GitHub with a\nscripted agent.";
    format!("{description} Its .github/loop.toml:\n\n{settings}")
}

fn format_footer(github: &FakeGitHub) -> String {
    let history = github.get_state().history;
    let (job_count, merge_count) = (history.jobs.len(), history.merges.len());
    let total_cost: Usd = history.jobs.iter().map(|job| job.usd).sum();
    let count_notices = |item: &FakeItem| {
        item.comments_by(LOOP_LOGIN).len() + usize::from(item.author == LOOP_LOGIN && item.pull_request.is_none())
    };
    let notice_count: usize = github.repo().items.values().map(count_notices).sum();
    let totals = format!(
        "{TICK_COUNT} ticks, {job_count} jobs, {total_cost}, {merge_count} pull requests merged, {notice_count} notices and comments."
    );
    format!(
        "{}\nFor your own repository: `loop init`, `loop arm`, then `loop-tick --dry-run`.",
        apply_style(BOLD, totals)
    )
}
