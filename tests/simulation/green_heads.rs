//! Invariant: the loop merges or enqueues only a green head, and does not enqueue one that the queue or a user rejected.

use std::collections::{BTreeMap, BTreeSet};

use crate::{github::MERGE_QUEUE_BOT, simulation::Simulation};
use loop_tick::domain::model::repo_snapshot::COUNCIL_STATUS;

#[derive(Default)]
pub struct HeadModel {
    /// Each check or workflow run that has not passed, with the step at which it stopped being absent or green.
    blocking_steps: BTreeMap<String, u64>,
    has_checks: bool,
    /// The step of each removal from the merge queue, and whether a user made it.
    queue_removals: Vec<(u64, bool)>,
    /// `/loop merge` puts a removed head back.
    pub has_merge_command: bool,
}

impl HeadModel {
    pub fn is_green(&self) -> bool {
        self.has_checks && self.blocking_steps.is_empty()
    }

    /// Returns true if the removals before `step` keep the head out of the merge queue.
    pub fn is_rejected_by_queue(&self, step: u64) -> bool {
        let removals = || self.queue_removals.iter().filter(|(removal_step, _)| *removal_step < step);
        removals().count() > 1 || removals().any(|(_, is_by_user)| *is_by_user)
    }
}

impl Simulation {
    pub fn on_checks_changed(&self, pr: u64) {
        self.on_item_changed(pr);
        let (head, repo, mut model) = (self.get_head(pr), self.github.repo(), self.model());
        let checks = || repo.list_current_checks(&head).filter(|check| check.name != COUNCIL_STATUS);
        let runs = repo.list_workflow_runs(&head).iter().filter(|run| repo.get_run_conclusion(&head, run) != "SUCCESS");
        let blockers: BTreeSet<_> = checks()
            .filter(|check| !check.is_passed())
            .map(|check| check.name.clone())
            .chain(runs.map(|run| run.workflow.clone()))
            .collect();
        let head_model = model.heads.entry(head.clone()).or_default();
        head_model.has_checks = checks().next().is_some();
        head_model.blocking_steps.retain(|name, _| blockers.contains(name));
        for name in blockers {
            head_model.blocking_steps.entry(name).or_insert(self.step_count.get());
        }
    }

    pub fn on_merge_queue_removal(&self, pr: u64, login: &str) {
        self.count_event(if login == MERGE_QUEUE_BOT { "queue ejections" } else { "queue removals by a user" });
        self.on_item_changed(pr);
        let removal = (self.step_count.get(), login != MERGE_QUEUE_BOT);
        self.model().heads.entry(self.get_head(pr)).or_default().queue_removals.push(removal);
    }

    /// A tick cannot see what changes between its reads and its merge, so only changes before `tick_start_step` count.
    pub fn assert_head_is_green(&self, pr: u64, tick_start_step: u64) {
        let mut model = self.model();
        let head_model = model.heads.entry(self.get_head(pr)).or_default();
        self.assert_invariant(head_model.has_checks, format_args!("#{pr} was merged at a head without checks"));
        for (name, step) in &head_model.blocking_steps {
            self.assert_invariant(
                *step >= tick_start_step,
                format_args!("#{pr} was merged although {name} had not passed"),
            );
        }
        self.assert_invariant(
            head_model.has_merge_command || !head_model.is_rejected_by_queue(tick_start_step),
            format_args!("#{pr} was put back in the merge queue after a user's removal or a second ejection"),
        );
    }
}
