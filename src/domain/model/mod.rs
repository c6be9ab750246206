//! Value types shared by all other modules.

pub mod action;
pub mod attachment;
mod author;
pub mod check;
pub mod diagnostic;
pub mod hold;
pub mod ids;
pub mod job;
pub mod money;
pub mod percent;
pub mod plan;
mod profile;
pub mod repo_snapshot;
pub mod report;
pub mod time;
pub mod time_zone;
pub mod timeline;
pub mod user_error;
pub(super) mod validated_string;
pub mod versioned;

pub use action::Action;
pub use author::Author;
pub use ids::{IssueNumber, ItemNumber, LeaseId, NodeId, Oid, PrNumber, RepoName};
pub use money::Usd;
pub use percent::Percent;
pub use profile::{AccountId, ProfileName};
pub use time::Time;
pub use time_zone::TimeZone;
pub use user_error::UserError;
