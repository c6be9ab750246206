//! The usage brake, and the guard that applies it to a Claude Code session.

mod guard;
mod policy;
mod report;
mod status;
mod transcript;
mod usage;

pub use guard::{Guard, GuardDecision, ToolCall};
pub use policy::{BrakePolicy, Metering, Threshold};
pub use report::{LimitKind, UsageLimit, UsageReport, UsageWindow, WindowUsage, parse_window_usage};
pub use status::{BrakeDecision, BrakeStatus, UsageSource, WindowStatus, evaluate_brake};
pub use transcript::{ReplyCost, estimate_reply_costs};
pub use usage::{AccountUsage, RESET_MARGIN, SessionActivity, UsageReading};

#[cfg(test)]
mod tests;
