//! How the Claude Code session that started this process is billed.

use crate::{
    domain::brake::{AccountUsage, BrakePolicy, Metering},
    os::environment::Environment,
    storage::claude_login,
};

/// Returns the policy that the hook, the status line and an overnight run apply to the guarded session `session_id`.
///
/// `agent.billing = "api"` exempts it only if it has an API credential and its status line reports no usage, because
/// Claude Code lets the user decline such a credential.
pub fn resolve_session_policy(policy: BrakePolicy, usage: &AccountUsage, session_id: &str) -> BrakePolicy {
    let is_exempt = matches!(policy.metering, Metering::ApiBilling | Metering::Exempt)
        && !usage.has_status_line_readings(session_id)
        // A session does not read `LOOP_HOME/env`.
        && claude_login::uses_api_credential(&Environment::inherit(Default::default()));
    BrakePolicy { metering: if is_exempt { Metering::Exempt } else { Metering::Full }, ..policy }
}
