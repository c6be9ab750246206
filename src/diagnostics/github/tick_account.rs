//! The account that runs the ticks, which on GitHub Actions is not the one that runs `loop doctor`.

use std::collections::BTreeSet;

use super::rules::BranchRules;
use crate::domain::{config::Config, credentials::APP_PRIVATE_KEY_VAR, model::diagnostic::Diagnostic};

pub(super) const ACTIONS_BOT_LOGIN: &str = "github-actions[bot]";
pub(super) const ADD_TOKEN_REMEDY: &str = "add the secrets LOOP_APP_ID and LOOP_APP_PRIVATE_KEY, or LOOP_GITHUB_TOKEN";
/// What the events of `GITHUB_TOKEN` do not trigger.
pub(super) const WORKFLOW_TOKEN_LIMITS: &str = "CI on its pull requests waits until a user approves it, a merge queue \
    starts no CI for them, and its merges start no workflow on the base branch, such as a deployment";
const GITHUB_CREDENTIAL_SECRETS: [&str; 2] = [APP_PRIVATE_KEY_VAR, "LOOP_GITHUB_TOKEN"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TickAccount {
    /// The account of this process's token.
    Current,
    /// The workflow's `GITHUB_TOKEN`, which no ruleset can list as a bypass actor.
    WorkflowToken,
    /// An App or a token in the repository's secrets. GitHub does not tell other accounts what it may bypass.
    Secret,
}

impl TickAccount {
    /// Returns the account of a workflow. `secret_names` is `None` if they cannot be listed.
    pub(super) fn for_workflow(secret_names: Option<&BTreeSet<String>>) -> Self {
        let has_credential = |names: &BTreeSet<_>| GITHUB_CREDENTIAL_SECRETS.iter().any(|name| names.contains(*name));
        if secret_names.is_some_and(has_credential) { Self::Secret } else { Self::WorkflowToken }
    }

    /// Returns the remedy for a ruleset that covers the branches `pattern`.
    pub(super) fn format_ruleset_remedy(self, pattern: &str) -> String {
        let alternative = match self {
            Self::Current => "or let the loop's account bypass it",
            Self::WorkflowToken => "or give the workflow an App that may bypass it, which GITHUB_TOKEN never may",
            Self::Secret => "unless the App or token in the workflow's secrets may bypass it",
        };
        format!("exclude {pattern} from the ruleset, {alternative}")
    }

    pub(super) fn check_merge_queue(self, base: &BranchRules, config: &Config) -> Option<Diagnostic> {
        (self == Self::WorkflowToken && config.merge.enabled && base.has_rule("merge_queue")).then(|| {
            let message = "the merge queue starts no CI for a pull request that GITHUB_TOKEN adds, so none would merge";
            Diagnostic::needs_human("merge", message, format!("unless you have, {ADD_TOKEN_REMEDY}"))
        })
    }
}
