//! Stored state of an issue's plan: its revisions, its approval and its sub-issues.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{IssueState, Lease, RepoState, TickContext};
use crate::domain::{
    issues::{
        outbox::{Claim, DeliveryResult, Effect, OutboxMessage},
        plan_comment,
    },
    model::{IssueNumber, LeaseId, Time, plan::PlanApproval},
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanState {
    /// A user with write access has asked for a revision that no job has written yet.
    pub is_requested: bool,
    /// The plan job that was running at the last request, and so did not receive it.
    pub outdated_lease_id: Option<LeaseId>,
    pub revision_count: u32,
    /// The outbox marker of the latest revision's comment.
    pub comment_marker: Option<String>,
    /// The logins that have posted a revision, or may have created a sub-issue. Anyone can copy a marker.
    pub senders: BTreeSet<String>,
    pub approval: Option<PlanApproval>,
    pub sub_issues: Vec<IssueNumber>,
}

impl IssueState {
    /// Returns true if a plan's subtasks may become sub-issues.
    pub fn may_split(&self) -> bool {
        self.subtask_origin.is_none() && self.plan.as_ref().is_none_or(|plan| plan.sub_issues.is_empty())
    }
}

impl RepoState {
    pub fn get_or_insert_plan(&mut self, issue: IssueNumber, now: Time) -> &mut PlanState {
        self.get_or_insert_item(issue, now).plan.get_or_insert_default()
    }

    pub fn find_plan(&self, issue: IssueNumber) -> Option<&PlanState> {
        self.items.get(&issue)?.plan.as_ref()
    }

    /// Makes a plan job due, and withdraws the approval.
    pub fn request_plan(&mut self, issue: IssueNumber, now: Time) {
        let outdated_lease_id = self.find_lease_by_issue(issue).map(|lease| lease.id.clone());
        let plan = self.get_or_insert_plan(issue, now);
        (plan.is_requested, plan.outdated_lease_id, plan.approval) = (true, outdated_lease_id, None);
    }

    /// Enqueues the comment with the plan that the job of `lease` wrote.
    pub(super) fn record_plan_revision(&mut self, lease: &Lease, context: TickContext) {
        let issue = lease.issue;
        let revision = self.get_or_insert_plan(issue, context.now).revision_count + 1;
        // An earlier revision must not be posted after this one.
        self.outbox.cancel(|effect| effect.get_planned_issue() == Some(issue) && effect.message().is_some());
        let message = OutboxMessage::Plan { issue, revision, summary_lease_id: lease.id.clone() };
        self.outbox.enqueue(Effect::Comment { item_number: issue.into(), message }, context.now);
        let comment_marker = self.outbox.pending.last().map(|entry| entry.marker());
        let plan = self.get_or_insert_plan(issue, context.now);
        (plan.revision_count, plan.comment_marker, plan.approval) = (revision, comment_marker, None);
        plan.is_requested = plan.outdated_lease_id.take().as_ref() == Some(&lease.id);
        if !plan.is_requested {
            self.enqueue_notification(OutboxMessage::PlanReady { issue }, context);
        }
    }

    /// Returns true if the comment or the sub-issues of the plan of `issue` are in the outbox.
    pub fn has_pending_plan_effect(&self, issue: IssueNumber) -> bool {
        self.outbox.pending.iter().any(|entry| entry.effect.get_planned_issue() == Some(issue))
    }

    /// Returns `PlanState::senders`, with those of the entries that are still in the outbox.
    pub fn list_plan_senders(&self, issue: IssueNumber) -> BTreeSet<String> {
        let entries = self.outbox.pending.iter().filter(|entry| entry.effect.get_planned_issue() == Some(issue));
        let recorded_senders = self.find_plan(issue).into_iter().flat_map(|plan| &plan.senders);
        entries.flat_map(|entry| &entry.senders).chain(recorded_senders).cloned().collect()
    }

    /// Records `result` in the outbox and, if the entry of `claim` belongs to a plan, in that plan.
    pub fn record_delivery(&mut self, claim: &Claim, result: &DeliveryResult, context: TickContext) {
        let is_pending = |state: &Self| state.outbox.pending.iter().any(|entry| entry.key == claim.entry.key);
        let planned_issue = claim.entry.effect.get_planned_issue().filter(|_| is_pending(self));
        if let Some(issue) = planned_issue {
            self.get_or_insert_plan(issue, context.now).senders = self.list_plan_senders(issue);
        }
        self.outbox.record_delivery(claim, result, context.now);
        let (Effect::CreateSubIssues { origin }, Some(parent)) = (&claim.entry.effect, planned_issue) else { return };
        let message = match result {
            DeliveryResult::SubIssuesCreated(sub_issues) => {
                for sub_issue in sub_issues {
                    let issue_state = self.get_or_insert_item(*sub_issue, context.now);
                    // Another tick may have rejected the loop's label before this write.
                    (issue_state.subtask_origin, issue_state.rejection) = (Some(origin.clone()), None);
                }
                self.get_or_insert_plan(parent, context.now).sub_issues = sub_issues.clone();
                let worst_case = plan_comment::describe_worst_case(sub_issues.len(), &context.config.budget);
                OutboxMessage::SubIssuesCreated { sub_issues: sub_issues.clone(), worst_case }
            }
            DeliveryResult::Failed(reason)
            | DeliveryResult::Unknown(reason)
            | DeliveryResult::PermanentFailure(reason)
                if !is_pending(self) =>
            {
                // The approval was for the sub-issues, so the parent must not start on the whole work.
                self.get_or_insert_plan(parent, context.now).approval = None;
                OutboxMessage::SubIssuesFailed { reason: reason.clone() }
            }
            _ => return,
        };
        self.outbox.enqueue(Effect::Comment { item_number: parent.into(), message }, context.now);
    }
}
