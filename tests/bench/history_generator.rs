//! Generates the history of a busy repository with the real tick.

use crate::support::github::{FakeGitHub, FakeHost, FakeJob, WRITER, parse_config};
use chrono::TimeDelta;
use loop_tick::{
    domain::model::{Action, job::JobStatus},
    tick::TickMode,
};

/// Simulates `days` days of six issues each. Five take three jobs and are merged; one fails until it is escalated, and
/// is closed.
pub fn generate_history(github: &FakeGitHub, days: u32) {
    let config = parse_config("[queue]\nmax_parallel = 6\nmax_open_prs = 9\n[merge]\nenabled = true");
    let host = FakeHost::new(github);
    for _ in 0..days {
        host.with_tick(&config, |tick| tick.arm(TimeDelta::days(7))).unwrap();
        let failing_issue = github.queue_issue("Hopeless", "");
        (0..5).for_each(|_| _ = github.queue_issue("Make a widget spin", ""));
        for _ in 0..6 {
            for job_order in host.run_tick(&config, TickMode::Execute).unwrap().orders {
                let job = if job_order.issue.0 == failing_issue {
                    FakeJob::with_status(JobStatus::Failed)
                } else {
                    FakeJob::successful()
                };
                host.execute_job(&job_order, job.with_cost(1.234567));
                let Some(pr) = host.finish_job(&config, &job_order).unwrap().unwrap().pr else { continue };
                github.advance_clock(TimeDelta::minutes(1));
                github.add_check(pr.0, "test", if job_order.action == Action::Advance { "FAILURE" } else { "SUCCESS" });
                match job_order.action {
                    Action::CiFix => github.request_changes(WRITER, pr.0, "Faster, please."),
                    Action::Feedback => github.approve_pr(WRITER, pr.0),
                    _ => {}
                }
            }
        }
        github.close_item(WRITER, failing_issue);
        github.advance_clock(TimeDelta::days(1) - TimeDelta::minutes(15));
        // Drop closed items, the request log and old states, which only slow the fake down.
        let mut repo = github.repo();
        repo.items.retain(|_, item| item.is_open());
        repo.request_log.clear();
        let old_state_count = repo.state_commits.len() - 1;
        repo.state_commits.drain(..old_state_count);
    }
}
