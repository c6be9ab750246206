//! Selects the branch that an issue's work starts from and is merged into.

use super::{DataRequest, PlannerInput, WorkItem, trust};
use crate::domain::{
    config::Config,
    issues::state::{IssueState, RepoState},
    model::{
        repo_snapshot::{BaseBranch, ItemDetails, Labels},
        timeline::EventKind,
    },
    text,
};

/// Returns the base of the item's next job, or the reason why it has none. In order of precedence, it is that of the
/// pull request, of unfinished work, of the newest trusted `base:NAME` label, or of the configuration.
pub(super) fn select_base(
    work_item: &WorkItem,
    details: &ItemDetails,
    issue_state: &IssueState,
    input: &PlannerInput,
    config: &Config,
) -> Result<Result<String, String>, DataRequest> {
    if let Some(pull_request) = work_item.pull_request {
        return Ok(Ok(pull_request.base.clone()));
    }
    let default_name = &input.repo_snapshot.default_branch.name;
    // Against another base, the pull request would include the commits of the previous one.
    if has_unfinished_work(work_item, issue_state, input)
        && let Some(base) = find_base(issue_state.non_default_base.as_ref().unwrap_or(default_name), input)?
    {
        return Ok(Ok(base.name.clone()));
    }
    let mut name = config.queue.base.as_deref().unwrap_or(default_name);
    for event in details.issue_events().iter().rev() {
        if let EventKind::Labeled(label) = &event.kind
            && let Some(label_base) = Labels::parse_base_name(label)
            && trust::has_trusted_label(details, label, input, config)?
        {
            name = label_base;
            break;
        }
    }
    Ok(find_base(name, input)?.map(|base| base.name.clone()).ok_or_else(|| describe_missing_base(name)))
}

/// Like `select_base` for a base that does not exist, without a detail fetch: who applied a label is not known yet.
pub(super) fn check_likely_base(
    work_item: &WorkItem,
    issue_state: &IssueState,
    input: &PlannerInput,
    config: &Config,
) -> Option<String> {
    if work_item.pull_request.is_some() || has_unfinished_work(work_item, issue_state, input) {
        return None;
    }
    let label_bases: Vec<_> = work_item.issue?.labels.list_base_names().collect();
    let name = label_bases.first().copied().or(config.queue.base.as_deref())?;
    let is_missing = |name: &&str| matches!(find_base(name, input), Ok(None));
    (is_missing(&name) && label_bases.iter().all(is_missing)).then(|| describe_missing_base(name))
}

fn has_unfinished_work(work_item: &WorkItem, issue_state: &IssueState, input: &PlannerInput) -> bool {
    issue_state.last_lease_id.is_some()
        && (work_item.branch.is_some() || input.unpublished_issues.contains(&work_item.number))
}

fn find_base<'a>(name: &str, input: &'a PlannerInput) -> Result<Option<&'a BaseBranch>, DataRequest> {
    let snapshot = &input.repo_snapshot;
    match snapshot.find_base(name) {
        None if !snapshot.other_bases.contains_key(name) => Err(DataRequest::BaseBranch(name.to_owned())),
        base => Ok(base),
    }
}

fn describe_missing_base(name: &str) -> String {
    let name = text::to_code_span(&text::to_single_line(name));
    format!("its base {name} is not a branch; create it, or correct the `base:` label or queue.base")
}

/// Records `base` as the base of the item's work.
pub(super) fn record_base(state: &mut RepoState, work_item: &WorkItem, base: &str, input: &PlannerInput) {
    // The base of an unreadable pull request is empty.
    if base.is_empty() {
        return;
    }
    let non_default_base = (base != input.repo_snapshot.default_branch.name).then(|| base.to_owned());
    if non_default_base.is_some() || state.items.contains_key(&work_item.number) {
        state.items.entry(work_item.number).or_default().non_default_base = non_default_base;
    }
}
