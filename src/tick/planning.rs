//! Runs the pure planner, and fetches the data that it requests.

use tracing::warn;

use super::{TickError, TickMode, state_store::StateStore};
use crate::{
    domain::{
        issues::{
            planner::{self, DataRequest, PlannerInput, TickPlan},
            state::RepoState,
        },
        model::{
            AccountId, IssueNumber, Time,
            repo_snapshot::{IssueRef, ItemState},
        },
    },
    github::{self, GitHub},
};

/// Maximum detail fetches per tick. Remaining items wait for the next tick.
const MAX_DETAIL_FETCHES: usize = 60;
/// Items that GitHub fails to return are skipped. More failures than this are treated as an outage.
const MAX_SKIPPED_ITEMS: usize = 10;

/// Returns the plan, and the error of the last skipped item, if any.
pub(super) fn run_planner(
    store: StateStore,
    state: &mut RepoState,
    input: &mut PlannerInput,
    mode: TickMode,
) -> Result<(TickPlan, Option<github::Error>), TickError> {
    let mut fetch_errors = Vec::new();
    // Use one timestamp for the whole plan, regardless of how long the fetches take.
    let context = store.context();
    state.advance_to(context);
    loop {
        match planner::create_plan(state, input, context) {
            Ok(plan) => return Ok((plan, fetch_errors.pop())),
            Err(DataRequest::Permission(login, issue)) => match store.github.has_write_access(&login) {
                Ok(can_write) => input.write_access.extend([(login, can_write)]),
                Err(error) => skip_item(issue, error, input, &mut fetch_errors)?,
            },
            Err(DataRequest::Permissions(logins, issue)) => match store.github.fetch_write_access(logins) {
                Ok(write_access) => input.write_access.extend(write_access),
                Err(error) => skip_item(issue, error, input, &mut fetch_errors)?,
            },
            Err(DataRequest::ClosedPullRequest(issue, pr)) => match store.github.fetch_closed_pull_request(issue, pr) {
                Ok(pull_request) => input.closed_pull_requests.extend([(pr, pull_request)]),
                Err(error) => skip_item(issue, error, input, &mut fetch_errors)?,
            },
            Err(DataRequest::LabelingWriters(logins)) => match store.github.filter_writers(&logins) {
                Err(error) if error.is_fatal() => return Err(error.into()),
                result => {
                    let writers = result.inspect_err(|error| warn!("cannot check labels in bulk: {error}"));
                    input.labeling_writers = Some(writers.ok());
                }
            },
            Err(DataRequest::ItemStates(references)) => {
                fetch_item_states(store.github, &references, input, &mut fetch_errors)?
            }
            Err(DataRequest::BaseBranch(name)) => store.github.fetch_bases(&mut input.repo_snapshot, &[name])?,
            Err(DataRequest::CheckInspection(issue, head, checks)) => {
                match store.github.inspect_checks(&head, checks) {
                    Ok(checks) => input.inspected_checks.extend([(issue, checks)]),
                    Err(error) => skip_item(issue, error, input, &mut fetch_errors)?,
                }
            }
            Err(DataRequest::BaseInspection(issue, head, checks)) => match store.github.inspect_checks(&head, checks) {
                Ok(checks) => input.inspected_bases.extend([(head, checks)]),
                Err(error) => skip_item(issue, error, input, &mut fetch_errors)?,
            },
            Err(DataRequest::HostAvailability) => input.host_availability = Some(store.host.check_host_availability()),
            Err(DataRequest::AgentAvailability(profile)) => {
                let availability = store.host.check_agent_availability(&profile, context.now);
                input.agent_availability.insert(store.config.agent.get_account(&profile), availability);
                add_usage_brakes(store, input, mode, context.now);
            }
            Err(DataRequest::ParentDetails(issue, parent)) => match store.github.fetch_item_details(parent, None) {
                Ok((mut details, _)) => {
                    planner::attribute_labels_to_approver(&mut details, state);
                    input.parent_details.insert(parent, details);
                }
                Err(error) => skip_item(issue, error, input, &mut fetch_errors)?,
            },
            Err(DataRequest::Details(issue, pr)) => {
                match store.github.fetch_item_details(issue, pr) {
                    Ok((mut details, write_access)) => {
                        planner::attribute_labels_to_approver(&mut details, state);
                        input.write_access.extend(write_access);
                        input.details.insert(issue, Some(details));
                    }
                    Err(error) => skip_item(issue, error, input, &mut fetch_errors)?,
                }
                input.is_fetch_limit_reached = input.details.len() >= MAX_DETAIL_FETCHES;
            }
        }
    }
}

pub(super) fn add_usage_brakes(store: StateStore, input: &mut PlannerInput, mode: TickMode, now: Time) {
    let check = |account: AccountId| store.host.check_usage_brake(&account.0, mode, now).map(|brake| (account, brake));
    input.usage_brakes = store.config.agent.list_accounts().filter_map(check).collect();
}

/// Adds the states of `references` to `input`. A batch that fails is split, to isolate an item that GitHub cannot serve.
fn fetch_item_states(
    github: &GitHub,
    references: &[IssueRef],
    input: &mut PlannerInput,
    fetch_errors: &mut Vec<github::Error>,
) -> Result<(), TickError> {
    match (github.fetch_item_states(references), references) {
        (Ok(item_states), _) => input.item_states.extend(item_states),
        (Err(error), _) if !error.is_transient() || !may_skip_item(&error, fetch_errors) => return Err(error.into()),
        // A batch that timed out is not split, because each part could take the whole timeout again.
        (Err(error), _) if references.len() == 1 || error.is_fatal() => {
            for reference in references {
                warn!("{reference} is skipped: {error}");
                // Whatever waits for the item keeps waiting, and the item itself gets no job.
                input.item_states.insert(reference.clone(), ItemState::Open);
                input.repo_snapshot.unreadable_items.extend(reference.repo.is_none().then_some(reference.number));
            }
            fetch_errors.push(error);
        }
        (Err(_), _) => {
            for batch in references.chunks(references.len().div_ceil(2)) {
                fetch_item_states(github, batch, input, fetch_errors)?;
            }
        }
    }
    Ok(())
}

fn may_skip_item(error: &github::Error, fetch_errors: &[github::Error]) -> bool {
    error.is_skippable(fetch_errors) && fetch_errors.len() < MAX_SKIPPED_ITEMS
}

/// Skips `issue` after a fetch error, or returns `error` if that indicates an outage.
fn skip_item(
    issue: IssueNumber,
    error: github::Error,
    input: &mut PlannerInput,
    fetch_errors: &mut Vec<github::Error>,
) -> Result<(), TickError> {
    if !may_skip_item(&error, fetch_errors) {
        return Err(error.into());
    }
    warn!("#{issue} is skipped: {error}");
    fetch_errors.push(error);
    input.details.insert(issue, None);
    Ok(())
}
