//! The GitHub API client, including access to the state branch.

mod actions;
mod auth;
mod checks;
mod client;
mod collaborators;
mod diagnosis;
mod endpoint;
mod error;
mod graphql;
mod issue_details;
mod issue_states;
mod notices;
mod page_size;
mod pulls;
mod repo_snapshot;
mod retry;
mod state_branch;
mod sub_issues;
mod transport;
mod wire;
mod workflow_history;
mod workflow_runs;

pub use actions::{JOB_PREFIX, WORKFLOW_FILE};
pub use auth::Credentials;
pub use checks::CheckAnnotation;
pub use client::GitHub;
pub use diagnosis::{BranchRule, RepoAccess, RepoSettings, TokenPermissions};
pub use endpoint::{Endpoint, Origin};
pub use error::{Error, RejectionReason, Result};
pub use notices::MarkerLocation;
pub use pulls::{NewPullRequest, OpenPullRequest};
pub use repo_snapshot::SnapshotResponse;
pub use state_branch::{RepoMetadata, StateBlob, StateResponse};
pub use sub_issues::CreatedIssue;
pub use transport::{OctocrabTransport, TailLimit, Transport};
