//! Invariant: no paid job repeats a job that ended cleanly without a change, unless a user asked for it.

use std::collections::{BTreeMap, BTreeSet};

use crate::simulation::Simulation;
use loop_tick::domain::{
    issues::state::JobOutcome,
    model::{Action, LeaseId, Oid, job::JobOrder},
};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum JobInput {
    Issue { head: Option<String> },
    FailedChecks { head: Option<String>, names: BTreeSet<String> },
    Conflict { head: Option<String>, base_head: Option<String> },
    Review { head: Option<String>, answered_feedback_count: u32 },
}

/// The jobs of one issue.
#[derive(Default)]
pub struct RepeatModel {
    /// The state sequence number at which each lease was reserved.
    reserved_sequences: BTreeMap<LeaseId, u64>,
    /// The input of each running job, and whether it has a user's feedback.
    running_jobs: BTreeMap<LeaseId, (Option<JobInput>, bool)>,
    /// The input of each clean job without a change, with the state sequence number at which it was settled.
    unchanged_inputs: BTreeMap<JobInput, u64>,
    answered_feedback_count: u32,
    repeat_count: u32,
    /// A user can queue a closed issue again, which asks for a job.
    pub closure_count: u32,
}

impl RepeatModel {
    pub fn record_reservation(&mut self, lease: &LeaseId, sequence: u64) {
        self.reserved_sequences.insert(lease.clone(), sequence);
    }

    pub fn record_settlement(&mut self, lease: &LeaseId, outcome: JobOutcome, sequence: u64) {
        use JobOutcome::*;
        let Some((input, has_user_feedback)) = self.running_jobs.remove(lease) else { return };
        self.answered_feedback_count += u32::from(has_user_feedback && matches!(outcome, Done | NoChange));
        if let (Some(input), NoChange | CouncilPassed | CouncilGaps) = (input, outcome) {
            self.unchanged_inputs.insert(input, sequence);
        }
    }

    /// Returns `None` for a job that only a user's feedback or unfinished work starts.
    fn build_input(&self, order: &JobOrder) -> Option<JobInput> {
        let to_text = |oid: &Option<Oid>| oid.as_ref().map(Oid::to_string);
        let head = to_text(&order.head);
        Some(match order.action {
            Action::Advance | Action::Resume if order.pr.is_none() => JobInput::Issue { head },
            Action::CiFix => {
                JobInput::FailedChecks { head, names: order.failures.iter().map(|check| check.name.clone()).collect() }
            }
            Action::Rebase => JobInput::Conflict { head, base_head: to_text(&order.base_head) },
            Action::Review => JobInput::Review { head, answered_feedback_count: self.answered_feedback_count },
            _ => return None,
        })
    }
}

impl Simulation {
    pub fn assert_job_is_no_repeat(&self, order: &JobOrder) {
        let mut model = self.model();
        let issue = model.issue_mut(order.issue.0);
        let (renewal_count, repeats) = (issue.renewal_count, &mut issue.repeats);
        let (input, sequence) = (repeats.build_input(order), repeats.reserved_sequences[&order.lease]);
        let settled_sequence = input.as_ref().and_then(|input| repeats.unchanged_inputs.get(input));
        if settled_sequence.is_some_and(|settled_sequence| *settled_sequence <= sequence) {
            self.count_event("repeats that a user asked for");
            repeats.repeat_count += 1;
            repeats.unchanged_inputs.clear();
            self.assert_invariant(
                repeats.repeat_count <= renewal_count + repeats.closure_count,
                format_args!("a job on #{} repeats one that changed nothing: {input:?}", order.issue),
            );
        }
        let has_user_feedback = order.feedback.iter().any(|comment| comment.author != "the council");
        repeats.running_jobs.insert(order.lease.clone(), (input, has_user_feedback));
    }
}
