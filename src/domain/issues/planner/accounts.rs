//! Selects the profile of a job. The usage brake and an outage hold only the profiles of one account.

use super::{AgentAvailability, DataRequest, Planner, PlannerInput, StopCode, StopReason, WorkItem, trust};
use crate::domain::{
    config::{AccountId, Config, ProfileName},
    issues::state::{OutageCause, RepoState, TickContext},
    model::{Action, repo_snapshot::ItemDetails},
};

/// Returns the reason why `account` can start no job, if any.
fn check_account(
    state: &RepoState,
    account: &AccountId,
    input: &PlannerInput,
    context: TickContext,
) -> Option<StopReason> {
    let holds = state.get_holds(account)?;
    if let Some(until) = holds.braked_until {
        let default_message = "a usage window reached brake.brake_at; `loop arm` clears the brake";
        let message = input.usage_brakes.get(account).map_or(default_message, |(_, message)| message);
        return Some(StopReason::new(StopCode::UsageBrake, message).with_until(until));
    }
    let outage = holds.outage.as_ref().filter(|outage| outage.backoff.is_active(context.now))?;
    let table = &account.0;
    let cause = match (input.agent_availability.get(account), outage.cause) {
        (Some(AgentAvailability::Unavailable(message)), _) => message.clone(),
        (_, OutageCause::Unreachable) => format!("the agent ({table}.command) is missing, logged out or down"),
        (_, OutageCause::NotStarted) => "the orders of three ticks in a row reached no agent".into(),
        (_, OutageCause::FailedWithoutChange) => {
            format!("three issues in a row failed without a change ({table}.command, agent.setup)")
        }
    };
    let remedy = "see `loop doctor` and `loop log`, and after a fix `loop arm` ends the wait";
    Some(StopReason::new(StopCode::AgentUnavailable, cause).with_remedy(remedy).with_until(outage.backoff.until))
}

/// Returns the hold that ends first, if each of `accounts` is held.
pub(super) fn check_accounts(
    state: &RepoState,
    accounts: impl IntoIterator<Item = AccountId>,
    input: &PlannerInput,
    context: TickContext,
) -> Option<StopReason> {
    let holds = accounts.into_iter().map(|account| check_account(state, &account, input, context));
    holds.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|stop| stop.until)
}

/// Returns the profile that `action` and the labels applied by users with write access select.
pub(super) fn select_trusted_profile(
    action: Action,
    details: &ItemDetails,
    input: &PlannerInput,
    config: &Config,
) -> Result<ProfileName, DataRequest> {
    let mut trusted_labels = Vec::new();
    for label in config.agent.profiles.values().flat_map(|profile| &profile.labels).map(|label| label.trim()) {
        if trust::has_trusted_label(details, label, input, config)? {
            trusted_labels.push(label);
        }
    }
    Ok(config.select_profile(action, |label| trusted_labels.contains(&label)))
}

impl Planner<'_> {
    /// Returns the hold of `profile` and all of its fallbacks, if any, and retains it for the verdict.
    pub(super) fn check_profile(&mut self, profile: &ProfileName) -> Option<StopCode> {
        let agent = &self.context.config.agent;
        let accounts = agent.list_fallback_chain(profile).into_iter().map(|name| agent.get_account(&name));
        let stop = check_accounts(&self.state, accounts, self.input, self.context)?;
        let code = stop.code;
        self.account_stop.get_or_insert(stop);
        Some(code)
    }

    /// Like `check_profile`, without a request: who applied a label is not known yet.
    pub(super) fn check_likely_profile(&mut self, work_item: &WorkItem, action: Action) -> Option<StopCode> {
        let has_label = |label: &str| work_item.issue.is_some_and(|issue| issue.labels.contains(label));
        self.check_profile(&self.context.config.select_profile(action, has_label))
    }

    /// Returns the first of `profile` and its fallbacks that can run. An account that is found unavailable is held.
    pub(super) fn find_available_profile(&mut self, profile: &ProfileName) -> Result<Option<ProfileName>, DataRequest> {
        let agent = &self.context.config.agent;
        for name in agent.list_fallback_chain(profile) {
            let account = agent.get_account(&name);
            if check_account(&self.state, &account, self.input, self.context).is_some() {
                continue;
            }
            match self.input.agent_availability.get(&account) {
                None => return Err(DataRequest::AgentAvailability(name)),
                Some(AgentAvailability::Available) => return Ok(Some(name)),
                Some(AgentAvailability::Unavailable(_)) => {
                    self.state.today.actions += 1;
                    self.state.begin_outage(&account, OutageCause::Unreachable, self.context);
                }
            }
        }
        Ok(None)
    }
}
