//! After fault injection stops, every item must end up merged, waiting for a user, or escalated.

use std::rc::Rc;

use crate::{
    ci::STUCK_CHECK,
    github::{EventKind, Mergeability, READER, WRITER},
    simulation::Simulation,
};
use chrono::TimeDelta;
use loop_tick::domain::model::{IssueNumber, timeline::COMMENT_MARKER};

const MAX_ROUNDS: usize = 600;
/// Longer than the maximum backoff, and than `queue.max_wait`.
const QUIESCENCE_PERIOD: TimeDelta = TimeDelta::hours(7);

impl Simulation {
    pub fn run_until_quiescent(self: &Rc<Self>) {
        self.faults_per_thousand.set(0);
        self.log_step("fault injection stopped");
        let mut last_change = self.github.now();
        for _ in 0..MAX_ROUNDS {
            let sequence = self.github.get_state().sequence;
            let is_throttled = self.run_fault_free_round();
            if is_throttled || self.github.get_state().sequence != sequence {
                last_change = self.github.now();
            } else if self.github.now() - last_change > QUIESCENCE_PERIOD {
                return self.assert_final_state();
            }
            let has_running_jobs = !self.jobs.borrow().is_empty();
            self.github.advance_clock(if has_running_jobs { TimeDelta::minutes(10) } else { TimeDelta::hours(4) });
        }
        self.assert_invariant(false, "the loop did not reach quiescence within MAX_ROUNDS rounds");
    }

    /// Returns true if a limit or a lease is delaying the loop.
    fn run_fault_free_round(self: &Rc<Self>) -> bool {
        while !self.jobs.borrow().is_empty() {
            self.finish_random_job();
        }
        if !self.github.get_state().arming.is_armed(self.github.now() + TimeDelta::minutes(1)) {
            self.arm();
        }
        for pr in self.list_open_items(true) {
            self.complete_ci(pr);
        }
        for pr in self.list_open_items(true) {
            if self.github.repo().pull_request_mut(pr).mergeability == Mergeability::Unknown {
                self.github.set_mergeability(pr, Mergeability::Clean);
                self.on_item_changed(pr);
            }
            // Odd-numbered pull requests are left waiting for review.
            if pr % 2 == 0 && !self.is_approved(pr) {
                self.approve_pr(pr);
            }
        }
        let reasons: Vec<_> = (0..self.runners.len()).map(|runner_index| self.run_tick(runner_index)).collect();
        reasons
            .into_iter()
            .any(|reason| reason.is_none_or(|reason| !reason.is_failure() && !reason.is_caused_by_queue()))
    }

    fn is_approved(&self, pr: u64) -> bool {
        let pull_request = self.github.repo().pull_request_mut(pr).clone();
        let last_review =
            pull_request.reviews.iter().rfind(|review| review.author == WRITER && review.state != "COMMENTED");
        last_review.is_some_and(|review| review.state == "APPROVED" && review.commit == pull_request.head)
    }

    fn assert_final_state(&self) {
        let (state, open_prs) = (self.github.get_state(), self.list_open_items(true));
        // An expired lease counts as ended: its removal alone does not trigger a state write.
        self.assert_invariant(
            state.leases.iter().all(|lease| lease.deadline <= self.github.now()),
            "an unexpired lease remains in the final state",
        );
        self.assert_invariant(state.outbox.pending.is_empty(), "a pending outbox entry remains in the final state");
        let needs_human = |issue: u64, number: u64| {
            let is_escalated = state.items.get(&IssueNumber(issue)).is_some_and(|item| item.escalation.is_some());
            let is_labeled =
                [issue, number].into_iter().any(|number| self.github.repo().item_mut(number).has_label("needs-human"));
            is_escalated || is_labeled || self.model().unreadable_issue == Some(issue)
        };
        let has_unpublished_work = |issue: u64| {
            let mut hosts = self.runners.iter().filter_map(|runner| runner.host.as_ref());
            hosts.any(|host| host.state().unpublished_issues.contains(&IssueNumber(issue)))
        };
        for pr in open_prs.iter().copied() {
            let (issue, pull_request) =
                (self.resolve_issue_number(pr), self.github.repo().pull_request_mut(pr).clone());
            let is_duplicate = open_prs.iter().any(|other| *other < pr && self.resolve_issue_number(*other) == issue);
            let has_passed_ci = self.model().heads.get(&pull_request.head).is_some_and(|head| head.is_green());
            let awaits_review = !self.is_approved(pr)
                && has_passed_ci
                && !pull_request.is_draft
                && pull_request.mergeability == Mergeability::Clean;
            let is_quiescent = needs_human(issue, pr)
                || is_duplicate
                || self.is_blocked_and_told(pr)
                || (awaits_review && !has_unpublished_work(issue));
            self.assert_invariant(is_quiescent, format_args!("pull request #{pr} is stuck"));
        }
        let is_escalated = |pr: &&u64| {
            let issue = self.resolve_issue_number(**pr);
            let is_unreadable = self.model().unreadable_issue == Some(issue);
            (needs_human(issue, **pr) && !is_unreadable) || !self.github.get_item(issue).is_open()
        };
        let max_open_prs = self.config.queue.max_open_prs as usize;
        let counted_pr_count = open_prs.len() - open_prs.iter().filter(is_escalated).count().min(max_open_prs);
        for issue in self.list_open_items(false) {
            let body = self.github.repo().item_mut(issue).body.clone();
            let blocker = body.split_once("Blocked by #").map(|(_, number)| number.parse().unwrap());
            let is_blocked = blocker.is_some_and(|blocker| self.github.repo().item_mut(blocker).is_open());
            // Unpublished work is resumed regardless of `max_open_prs`.
            let is_at_open_pr_limit = counted_pr_count >= max_open_prs && !has_unpublished_work(issue);
            let has_pr = open_prs.iter().any(|pr| self.resolve_issue_number(*pr) == issue);
            let is_queued = self.model().issue_mut(issue).is_queued && !self.has_ambiguous_edit_order(issue);
            let is_quiescent = !is_queued || has_pr || is_blocked || is_at_open_pr_limit || needs_human(issue, issue);
            self.assert_invariant(is_quiescent, format_args!("issue #{issue} is stuck"));
        }
    }

    /// Returns true if something that only a user can change blocks `pr`, and the loop has said so.
    fn is_blocked_and_told(&self, pr: u64) -> bool {
        let has_notice = |topic: &str| {
            let prefix = format!("{COMMENT_MARKER}{topic}-");
            self.github.get_item(pr).comments().iter().any(|comment| comment.starts_with(&prefix))
        };
        if !self.github.get_item(self.resolve_issue_number(pr)).is_open() {
            return has_notice("issue-closed") || !self.github.get_state().outbox.undeliverable.is_empty();
        }
        let (head, model) = (self.get_head(pr), self.model());
        let is_blocked = self.find_conclusion(pr, STUCK_CHECK).is_some_and(|conclusion| conclusion == "PENDING")
            || model.heads.get(&head).is_some_and(|head| head.is_rejected_by_queue(u64::MAX))
            || self.has_ambiguous_removal_order(pr);
        is_blocked && model.waits.announced_heads.contains(&head)
    }

    /// A push removes the previous head from the merge queue. If the new head is approved in the same second, the removal
    /// counts as later.
    fn has_ambiguous_removal_order(&self, pr: u64) -> bool {
        let item = self.github.get_item(pr);
        let approvals = || {
            item.pull_request()
                .reviews
                .iter()
                .filter(|review| review.state == "APPROVED" && review.commit == item.pull_request().head)
        };
        let mut removals = item.events.iter().filter(|event| event.kind == EventKind::RemovedFromMergeQueue);
        removals.any(|removal| approvals().any(|approval| approval.timestamp == removal.timestamp))
    }

    /// GitHub timestamps have one-second resolution, so a reader's edit in the same second as the label counts as
    /// later.
    fn has_ambiguous_edit_order(&self, issue: u64) -> bool {
        let item = self.github.get_item(issue);
        let labeled_at =
            item.events.iter().rfind(|event| event.kind == EventKind::Labeled("planned".into())).unwrap().timestamp;
        item.edits.iter().any(|(editor, edited_at)| editor == READER && *edited_at == labeled_at)
    }
}
