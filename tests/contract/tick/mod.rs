//! Tests the tick against GitHub's published schema, which the integration tests' fake GitHub does not validate.

mod attachments;
mod bad_responses;
mod checks;
mod conventions;
mod conversation;
mod faults;
mod limits;
mod permissions;
mod repo_snapshot;
mod sub_issues;
