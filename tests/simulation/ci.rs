//! Random behaviour of CI and the merge queue: flaky jobs, checks that no code can fix or that never finish, and
//! ejections.

use crate::{
    github::{FakeCheck, MERGE_QUEUE_BOT, WRITER},
    simulation::Simulation,
};

/// Every head of an issue with this title fails [`UNFIXABLE_CHECK`].
pub const UNSIGNED_TITLE: &str = "Unsigned";
pub const UNFIXABLE_CHECK: &str = "license/cla";
/// A commit status that stays pending, even after fault injection stops.
pub const STUCK_CHECK: &str = "preview";
/// Its runs are queued without jobs, and so are absent from the rollup.
const SLOW_WORKFLOW: &str = "slow.yml";

impl Simulation {
    pub fn apply_random_ci_event(&self) {
        let Some(pr) = self.pick_open_item(true) else { return };
        if self.github.repo().pull_request_mut(pr).is_in_merge_queue && !self.random_one_in(4) {
            return self.process_merge_queue(
                pr,
                self.pick_random(&[None, Some(MERGE_QUEUE_BOT), Some(MERGE_QUEUE_BOT), Some(WRITER)]),
            );
        }
        match self.random_below(24) {
            0 => self.report_status(pr, STUCK_CHECK, self.pick_random(&["PENDING", "PENDING", "SUCCESS"])),
            1 => self.report_status(pr, UNFIXABLE_CHECK, self.pick_random(&["FAILURE", "PENDING", "SUCCESS"])),
            2 if self.find_slow_run_conclusion(pr).is_none() => {
                self.log_step(format_args!("{SLOW_WORKFLOW} is queued on #{pr}"));
                self.github.add_workflow_run(pr, SLOW_WORKFLOW, "PENDING");
                self.on_checks_changed(pr);
            }
            2..5 => self.finish_slow_run(pr),
            _ => self.report_test(
                pr,
                self.pick_random(&[
                    "SUCCESS",
                    "SUCCESS",
                    "SUCCESS",
                    "SUCCESS",
                    "FAILURE",
                    "FAILURE",
                    "PENDING",
                    "CANCELLED",
                ]),
            ),
        }
    }

    /// Completes what is pending on `pr`, except [`STUCK_CHECK`]. The merge queue always ejects every fourth number.
    pub fn complete_ci(&self, pr: u64) {
        if self.find_conclusion(pr, "test").is_none_or(|conclusion| ["PENDING", "CANCELLED"].contains(&&*conclusion)) {
            self.report_test(pr, "SUCCESS");
        }
        if self.find_conclusion(pr, UNFIXABLE_CHECK).is_some_and(|conclusion| conclusion == "PENDING") {
            self.report_status(pr, UNFIXABLE_CHECK, "FAILURE");
        }
        self.finish_slow_run(pr);
        if self.github.repo().pull_request_mut(pr).is_in_merge_queue {
            self.process_merge_queue(pr, pr.is_multiple_of(4).then_some(MERGE_QUEUE_BOT));
        }
    }

    pub fn get_head(&self, pr: u64) -> String {
        self.github.repo().pull_request_mut(pr).head.clone()
    }

    pub fn find_conclusion(&self, pr: u64, name: &str) -> Option<String> {
        let head = self.get_head(pr);
        self.github
            .repo()
            .list_current_checks(&head)
            .find(|check| check.name == name)
            .map(|check| check.conclusion.clone())
    }

    fn find_slow_run_conclusion(&self, pr: u64) -> Option<String> {
        let (head, repo) = (self.get_head(pr), self.github.repo());
        let run = repo.list_workflow_runs(&head).iter().find(|run| run.workflow == SLOW_WORKFLOW)?;
        Some(repo.get_run_conclusion(&head, run).to_owned())
    }

    fn finish_slow_run(&self, pr: u64) {
        if self.find_slow_run_conclusion(pr).is_some_and(|conclusion| conclusion == "PENDING") {
            self.log_step(format_args!("{SLOW_WORKFLOW} passes on #{pr}"));
            self.github.report_workflow_job(pr, SLOW_WORKFLOW, FakeCheck::new_job("slow", "SUCCESS"));
            self.on_checks_changed(pr);
        }
    }

    /// The result of a re-run is independent of the first, so a failure is flaky.
    fn report_test(&self, pr: u64, conclusion: &str) {
        let is_unsigned = self.github.get_item(self.resolve_issue_number(pr)).title == UNSIGNED_TITLE;
        if is_unsigned && self.find_conclusion(pr, UNFIXABLE_CHECK).is_none() {
            self.report_status(pr, UNFIXABLE_CHECK, "FAILURE");
        }
        self.log_step(format_args!("test on #{pr}: {conclusion}"));
        self.github.report_job(pr, "test", conclusion);
        self.on_checks_changed(pr);
    }

    fn report_status(&self, pr: u64, context: &str, state: &str) {
        self.log_step(format_args!("{context} on #{pr}: {state}"));
        self.github.set_status(pr, context, state);
        self.on_checks_changed(pr);
    }

    /// Merges `pr`, unless `remover` removes it from the queue.
    fn process_merge_queue(&self, pr: u64, remover: Option<&str>) {
        self.log_step(format_args!("#{pr} leaves the merge queue (removed by {remover:?})"));
        match remover {
            Some(login) => {
                self.github.remove_from_merge_queue(login, pr);
                self.on_merge_queue_removal(pr, login);
            }
            None => {
                self.count_event("merges by the queue");
                self.github.merge_pr(MERGE_QUEUE_BOT, pr);
                self.on_pr_closed(pr);
            }
        }
    }
}
