//! The inputs that every state transition shares.

use crate::domain::{config::Config, model::Time};

/// Configuration and time inputs of a state transition.
#[derive(Debug, Clone, Copy)]
pub struct TickContext<'a> {
    pub config: &'a Config,
    /// The time used for deadlines and daily limits.
    pub now: Time,
    /// GitHub server time, the only time that is compared with event timestamps. Differs from `now` when `LOOP_NOW` is
    /// set.
    pub server_now: Time,
    /// Whether this host has a `[notify]` channel.
    pub can_notify: bool,
}
