//! Invariant: no pull request waits longer than `queue.max_wait` without a notice.

use std::collections::{BTreeMap, BTreeSet};

use crate::{invariants::MAX_CLOCK_SKEW, simulation::Simulation};
use loop_tick::domain::{
    issues::{
        outbox::{Effect, OutboxMessage},
        planner::{ItemStatus, QueueStatus, TickPlan},
        state::RepoState,
    },
    model::Time,
};

#[derive(Default)]
pub struct WaitModel {
    /// For each issue, since when its pull request has been waiting with no activity on it.
    start_times: BTreeMap<u64, Time>,
    /// The heads for which a notice was committed to the outbox. Another invariant covers its delivery.
    pub announced_heads: BTreeSet<String>,
}

impl Simulation {
    /// Restarts the wait of issue or pull request `number`.
    pub fn on_item_changed(&self, number: u64) {
        let issue = self.resolve_issue_number(number);
        self.model().waits.start_times.remove(&issue);
    }

    /// Records the notices in a state commit, and restarts the waits of the items that the loop acts on.
    pub fn update_waits(&self, old: &RepoState, new: &RepoState) {
        for (number, item) in &new.items {
            let previous_attempt = old.items.get(number).and_then(|item| item.maintenance_attempt.as_ref());
            let is_new_action = item.maintenance_attempt.as_ref().map(|attempt| &attempt.key)
                != previous_attempt.map(|attempt| &attempt.key);
            if is_new_action || [old, new].iter().any(|state| state.find_lease_by_issue(*number).is_some()) {
                self.on_item_changed(number.0);
            }
        }
        for entry in
            new.outbox.pending.iter().filter(|entry| old.outbox.pending.iter().all(|other| other.key != entry.key))
        {
            if let Effect::Comment { item_number, message: OutboxMessage::Waiting { .. } } = &entry.effect {
                self.count_event("wait notices");
                let item = new.items.iter().find(|(number, _)| number.0 == self.resolve_issue_number(item_number.0));
                let head =
                    item.and_then(|(_, item)| item.head_state.as_ref()).map(|head_state| head_state.head.to_string());
                self.model().waits.announced_heads.extend(head);
            }
        }
    }

    /// Checks the plan of a tick. `is_reliable` means that the loop was armed, and the tick had no fault and no race.
    pub fn check_waits(&self, plan: &TickPlan, is_reliable: bool) {
        let (now, max_wait) = (self.github.now(), self.config.queue.max_wait.to_time_delta());
        for ItemStatus { issue, pr, status, reason, .. } in &plan.item_statuses {
            let is_waiting = *status == QueueStatus::Waiting || reason.contains("(queue.max_wait)");
            let waits = &mut self.model().waits;
            match pr.filter(|_| is_waiting) {
                None => _ = waits.start_times.remove(&issue.0),
                Some(pr) if is_reliable => {
                    if now - *waits.start_times.entry(issue.0).or_insert(now) > max_wait + MAX_CLOCK_SKEW * 2 {
                        self.count_event("overdue waits");
                        // The tick may have pushed or updated the branch after it made the plan.
                        let head_state = plan.state.items.get(issue).and_then(|item| item.head_state.as_ref());
                        self.assert_invariant(
                            head_state.is_some_and(|state| waits.announced_heads.contains(&state.head.to_string())),
                            format_args!("#{pr} has waited past queue.max_wait without a notice: {reason}"),
                        );
                    }
                }
                Some(_) => {}
            }
        }
    }
}
