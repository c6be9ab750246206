//! The output of `loop guard`.

use crate::domain::brake::Guard;

pub fn render_enabled(session_id: &str, guard: &Guard) -> String {
    let brake = &guard.brake_policy.brake;
    format!(
        "Session {session_id} is guarded in {}: it winds down at {} and stops at {}.",
        guard.guard_policy.workspace.display(),
        brake.brake_at,
        brake.hard_at
    )
}

pub fn render_disabled(session_id: &str, was_guarded: bool) -> String {
    format!("Session {session_id} {}.", if was_guarded { "is no longer guarded" } else { "was not guarded" })
}
