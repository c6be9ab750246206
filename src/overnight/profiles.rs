//! Selects the profile of a run's next job.

use anyhow::Result;
use chrono::TimeDelta;

use super::{RunHandle, brake};
use crate::domain::{
    brake::BrakeStatus,
    config::ProfileName,
    model::{Action, Time},
    overnight::{ClaudeSession, NextAction, RunBudget},
};

/// How long a fallback replaces an account that was unavailable.
const UNAVAILABLE_ACCOUNT_RETRY_DELAY: TimeDelta = TimeDelta::minutes(30);

struct Candidate {
    profile: ProfileName,
    usage: BrakeStatus,
    /// Set while the profile's account counts as unavailable.
    retry_at: Option<Time>,
}

impl Candidate {
    /// Returns `None` if the profile can run a job now.
    fn get_release_time(&self) -> Option<Time> {
        self.retry_at.max(self.usage.decision.until())
    }
}

pub(super) struct ProfileSelection {
    pub profile: ProfileName,
    pub usage: BrakeStatus,
    /// If `profile` is braked, the first time at which any candidate can run a job.
    pub wake_at: Option<Time>,
}

/// Returns the run's session if that performs the next action. The council always runs under a profile.
pub(super) fn find_working_session<'a>(handle: &'a RunHandle, budget: &RunBudget) -> Option<&'a ClaudeSession> {
    handle.run().session().filter(|_| handle.run().next_action(budget, handle.now()) != NextAction::Council)
}

/// Lists the profiles that could run the next job, in order.
fn list_candidates(handle: &RunHandle, budget: &RunBudget) -> Result<Vec<Candidate>> {
    if let Some(session) = find_working_session(handle, budget) {
        let usage = brake::assess_session_usage(handle, session, budget)?;
        return Ok(vec![Candidate { profile: ProfileName::default(), usage, retry_at: None }]);
    }
    let (config, now) = (&handle.context.config, handle.now());
    let first_profile = match handle.run().next_action(budget, now) {
        NextAction::Council => config.select_profile(Action::Review, |_| false),
        _ => ProfileName::default(),
    };
    let build_candidate = |profile: ProfileName| {
        let failed_at = handle.unavailable_accounts.get(&config.agent.get_account(&profile));
        let retry_at = failed_at.map(|time| *time + UNAVAILABLE_ACCOUNT_RETRY_DELAY).filter(|time| now < *time);
        Ok(Candidate { usage: brake::assess_profile_usage(handle, &profile, budget)?, profile, retry_at })
    };
    config.agent.list_fallback_chain(&first_profile).into_iter().map(build_candidate).collect()
}

/// Selects the first available candidate that is not braked, else the one whose brake ends first.
pub(super) fn select_profile(handle: &RunHandle, budget: &RunBudget) -> Result<ProfileSelection> {
    let candidates = list_candidates(handle, budget)?;
    let first_release_time = candidates.iter().filter_map(Candidate::get_release_time).min();
    let Candidate { profile, usage, .. } = candidates
        .into_iter()
        .min_by_key(|candidate| (candidate.retry_at.is_some(), candidate.usage.decision.until()))
        .expect("a fallback chain has its first profile");
    Ok(ProfileSelection { profile, wake_at: usage.decision.until().and(first_release_time), usage })
}

/// Records that the account of `handle.profile` is unavailable. Returns true if a fallback can run a job now.
pub(super) fn fall_back(handle: &mut RunHandle, budget: &RunBudget) -> Result<bool> {
    let account = handle.context.config.agent.get_account(&handle.profile);
    handle.unavailable_accounts.insert(account, handle.now());
    let has_fallback = find_working_session(handle, budget).is_none()
        && list_candidates(handle, budget)?.iter().any(|candidate| candidate.get_release_time().is_none());
    if !has_fallback {
        // After the backoff, every profile is tried again.
        handle.unavailable_accounts.clear();
    }
    Ok(has_fallback)
}

/// Returns the usage of the account that would run the next job.
pub(super) fn assess_usage(handle: &RunHandle, budget: &RunBudget) -> Result<BrakeStatus> {
    select_profile(handle, budget).map(|selection| selection.usage)
}
