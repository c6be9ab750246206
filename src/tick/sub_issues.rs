//! Creates the sub-issues of an approved plan. Each has its own marker, so a later attempt continues where one ended.

use std::collections::BTreeMap;

use super::state_store::StateStore;
use crate::{
    domain::{
        issues::{
            outbox::{Claim, DeliveryResult},
            plan_comment,
            planner::read_approved_plan,
            state::RepoState,
        },
        model::{plan::SubtaskOrigin, timeline::COMMENT_MARKER},
        text::inert::to_inert_text,
    },
    github::{CreatedIssue, Result},
};

pub(super) fn create_sub_issues(
    store: StateStore,
    state: &RepoState,
    claim: &Claim,
    origin: &SubtaskOrigin,
) -> Result<DeliveryResult> {
    let (github, SubtaskOrigin { parent, approval, labels }) = (store.github, origin);
    let (details, _) = github.fetch_item_details(*parent, None)?;
    if !details.issue.as_ref().is_some_and(|issue_details| issue_details.is_open) {
        return Ok(DeliveryResult::PermanentFailure("the issue is closed".into()));
    }
    let Some((plan, posted_at)) = read_approved_plan(approval, &details) else {
        return Ok(DeliveryResult::PermanentFailure("the plan's comment has changed since its approval".into()));
    };
    // Also needed on an entry's first attempt, because an earlier approval of this revision may have failed halfway.
    let existing_issues =
        github.list_issues_by_authors(&Vec::from_iter(state.list_plan_senders(*parent)), posted_at)?;
    let mut sub_issues: BTreeMap<usize, CreatedIssue> = BTreeMap::new();
    for index in plan_comment::sort_subtasks(&plan.subtasks).expect("parse_plan validates the subtasks") {
        let subtask = &plan.subtasks[index];
        let blockers: Vec<_> = subtask.after.iter().map(|dependency| &sub_issues[dependency]).collect();
        let marker = format!("{COMMENT_MARKER}subtask-{}-{index} -->", approval.fingerprint);
        let has_marker = |issue: &&CreatedIssue| issue.body.as_ref().is_some_and(|body| body.starts_with(&marker));
        let sub_issue = match existing_issues.iter().rfind(has_marker) {
            Some(issue) => issue.clone(),
            None if !claim.is_usable(store.context().now) || github.is_clock_stale() => {
                return Ok(DeliveryResult::Unknown("the claim expired before every sub-issue was created".into()));
            }
            None => github.create_issue(
                &to_inert_text(&subtask.title),
                &format_body(&marker, &subtask.body, &blockers, origin),
            )?,
        };
        github.add_sub_issue(*parent, &sub_issue)?;
        blockers.iter().try_for_each(|blocker| github.add_blocker(sub_issue.number, blocker))?;
        sub_issues.insert(index, sub_issue);
    }
    // Labelled last, so that no job starts on an incomplete set.
    sub_issues.values().try_for_each(|sub_issue| github.add_issue_labels(sub_issue.number, labels))?;
    Ok(DeliveryResult::SubIssuesCreated(sub_issues.values().map(|sub_issue| sub_issue.number).collect()))
}

/// The body repeats `blockers`, because not every server has issue dependencies.
fn format_body(marker: &str, body: &str, blockers: &[&CreatedIssue], origin: &SubtaskOrigin) -> String {
    let references: Vec<_> = blockers.iter().map(|blocker| format!("#{}", blocker.number)).collect();
    let suffix = if references.is_empty() { String::new() } else { format!(" Blocked by {}.", references.join(", ")) };
    let (parent, approver) = (origin.parent, &origin.approval.approver.login);
    format!("{marker}\n{body}\n\n---\n\nPart of #{parent}, whose plan `{approver}` approved.{suffix}")
}
