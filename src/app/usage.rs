//! The account's usage readings.

use anyhow::Result;

use crate::{
    agent::AgentRunner,
    context::AppContext,
    domain::{
        brake::{BrakePolicy, BrakeStatus},
        config::AgentKind,
        model::Time,
    },
    os::signals,
    storage::account::UsageRecord,
};

/// The brake's decision for an interactive session at `now`.
pub struct SessionUsage {
    pub status: BrakeStatus,
    pub policy: BrakePolicy,
    pub now: Time,
    pub agent_kind: AgentKind,
}

/// Returns the usage of each account, starting with that of `[agent]`.
pub fn load_usage(context: &AppContext) -> Result<Vec<SessionUsage>> {
    context.list_account_contexts().iter().map(load_account_usage).collect()
}

fn load_account_usage(context: &AppContext) -> Result<SessionUsage> {
    let (policy, now) = (BrakePolicy::from_config(&context.config).for_session(), context.clock.now());
    Ok(SessionUsage {
        status: context.account().load_brake_status(&policy, now)?,
        policy,
        now,
        agent_kind: context.config.agent.kind,
    })
}

/// Stores new readings if that costs no model request. After a failure, the stored readings remain.
pub fn refresh_usage(context: &AppContext) {
    for context in context.list_account_contexts() {
        if context.config.meters_usage()
            && context.config.agent.kind.has_free_usage_probe()
            && let Err(error) = AgentRunner::new(&context).probe_usage(&signals::create_shutdown_token())
        {
            tracing::warn!("cannot read the current usage: {error}");
        }
    }
}

/// Returns the stored record, which has the raw fields that the agent last reported.
pub fn load_usage_record(context: &AppContext) -> Result<UsageRecord> {
    context.account().read_record()
}

pub fn clear_usage(context: &AppContext) -> Result<()> {
    context.list_account_contexts().iter().try_for_each(|context| context.account().clear_usage(context.clock.now()))
}
