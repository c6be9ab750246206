//! The usage brake, with the thresholds in a run's `STATE.json`.

use anyhow::Result;

use super::RunHandle;
use crate::{
    claude_code,
    domain::{
        brake::{self, BrakePolicy, BrakeStatus},
        config::ProfileName,
        overnight::{ClaudeSession, RunBudget},
    },
    storage::account::Account,
};

pub(super) fn build_brake_policy(handle: &RunHandle, profile: &ProfileName, budget: &RunBudget) -> BrakePolicy {
    let config = &handle.context.config;
    let policy = BrakePolicy::from_config(config.with_profile(profile).as_ref().unwrap_or(config));
    BrakePolicy { brake: budget.override_thresholds(&policy.brake), ..policy }
}

pub(super) fn assess_profile_usage(
    handle: &RunHandle,
    profile: &ProfileName,
    budget: &RunBudget,
) -> Result<BrakeStatus> {
    let account = handle.context.with_profile(profile)?.account();
    account.load_brake_status(&build_brake_policy(handle, profile, budget), handle.now())
}

/// A session is Claude Code, regardless of `agent.kind`.
pub(super) fn get_session_account(handle: &RunHandle) -> Account {
    Account::for_claude(&handle.context.home, &handle.context.variables)
}

/// Returns the status that the hook enforces on `session`.
pub(super) fn assess_session_usage(
    handle: &RunHandle,
    session: &ClaudeSession,
    budget: &RunBudget,
) -> Result<BrakeStatus> {
    let usage = get_session_account(handle).read_record()?.usage;
    let policy = build_brake_policy(handle, &ProfileName::default(), budget);
    Ok(brake::evaluate_brake(&usage, &claude_code::resolve_session_policy(policy, &usage, &session.id), handle.now()))
}
