//! Issue jobs: executes an order through the job pipeline, and publishes its commit. This module does not call the
//! GitHub API.

mod artifact;
mod attachments;
mod change;
mod commit_message;
mod export;
mod import;
mod maintenance;
mod message_parts;
mod plan;
mod prompt;
mod publish;
mod redaction;
mod review;
mod runner;
mod work;
mod workspace_pool;

pub use artifact::JobArtifact;
pub use export::export_setup_failure;
pub use runner::IssueJobRunner;

use crate::{domain::model::job::JobOrder, git::Branches};

fn get_branches(order: &JobOrder) -> Branches<'_> {
    Branches { work_branch: &order.branch, base: &order.base }
}
