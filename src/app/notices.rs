//! The notices that have not reached the user.

use crate::domain::issues::state::RepoState;

/// Describes the outbox entries whose delivery has failed, temporarily or permanently.
pub fn describe_failed_notices(state: &RepoState) -> Vec<String> {
    let pending_messages = state
        .outbox
        .pending
        .iter()
        .filter_map(|entry| Some(format!("{} is still to be sent: {}", entry.effect, entry.last_error.as_ref()?)));
    let undeliverable =
        state.outbox.undeliverable.iter().filter(|undeliverable| undeliverable.failed_at >= state.arming.armed_at);
    pending_messages
        .chain(undeliverable.map(|entry| format!("{} was undeliverable: {}", entry.description, entry.reason)))
        .collect()
}
