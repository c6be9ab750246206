//! The issue queue: its stored state, its outbox, and the planner that picks the next action.

pub mod closing_keywords;
mod context;
pub mod outbox;
mod outcome;
pub mod plan_comment;
pub mod planner;
pub mod pull_body;
pub mod state;
