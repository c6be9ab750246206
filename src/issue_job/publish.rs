//! The `loop finish` stage of a job: pushes the commit in an artifact.

use std::time::Duration;

use anyhow::{Result, ensure};
use secrecy::{ExposeSecret, SecretString};

use super::{IssueJobRunner, JobArtifact, commit_message, get_branches, redaction::redact_for_publication};
use crate::{
    domain::{
        config::Config,
        content::ContentRules,
        model::{
            Oid, hold,
            job::{JobOrder, PushResult},
        },
    },
    git::{Identity, PushOptions, Remote, RemoteErrorKind},
    os::log_error::LogError,
    process::CancellationToken,
};

/// Another tick may hold a workspace lock briefly to test whether the workspace is in use.
const WORKSPACE_LOCK_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn publish_artifact(
    runner: &IssueJobRunner,
    artifact: &JobArtifact,
    token: &SecretString,
    check_push_allowed: &mut dyn FnMut() -> Result<(), String>,
) -> PushResult {
    if !artifact.result.holds.is_empty() {
        let push_result = PushResult::Held { holds: artifact.result.holds.clone() };
        record_push_result(runner, &artifact.order, None, &push_result).or_log("record the holds in the workspace");
        return push_result;
    }
    let Some(bundle) = &artifact.bundle else { return PushResult::Unchanged };
    let (order, config) = (&artifact.order, &runner.context.config);
    let redactor = runner.context.redactor.clone().with_secret(token.expose_secret());
    let content_rules = match ContentRules::new(config, &redactor) {
        Ok(content_rules) => content_rules,
        Err(error) => return PushResult::Deferred { reason: format!("{error:#}") },
    };
    let options = PushOptions {
        remote: Remote { url: &runner.remote_url, token: Some(token) },
        branches: get_branches(order),
        is_new_branch: order.head.is_none(),
        identity: &Identity::new(&config.git, order.author.clone(), &runner.context.checkout_root),
        content_rules: &content_rules,
        lfs_objects: &artifact.lfs_objects,
        sanitize_message: &|text| commit_message::sanitize_commit_message(text, &redactor),
    };
    let result =
        validate_branch(config, order).and_then(|()| runner.object_cache.publish(bundle, &options, check_push_allowed));
    let (commit, push_result) = match result {
        // The job reported no hold, so another job would not remove these.
        Ok((commit, PushResult::Held { mut holds })) => {
            hold::escalate_holds(&mut holds);
            holds.iter_mut().for_each(|hold| hold.path = redactor.redact(&hold.path));
            (Some(commit), PushResult::Held { holds })
        }
        Ok((commit, push_result)) => (Some(commit), push_result),
        Err(error) => {
            let reason = redact_for_publication(&runner.context, &redactor.redact(&format!("{error:#}")));
            let push_result = match RemoteErrorKind::from_error(&error) {
                Some(RemoteErrorKind::Transient) => PushResult::Unreachable { reason },
                Some(RemoteErrorKind::Configuration) => PushResult::Refused { reason },
                Some(RemoteErrorKind::MissingBase) => PushResult::BaseMissing { reason },
                Some(RemoteErrorKind::Content | RemoteErrorKind::WorkflowPermission) | None => {
                    PushResult::Deferred { reason }
                }
            };
            (None, push_result)
        }
    };
    // On failure, the next job detects the push itself.
    record_push_result(runner, order, commit.as_ref(), &push_result).or_log("record the push result in the workspace");
    push_result
}

/// Records `push_result` in the workspace, if it is on this machine and no later job has locked it.
fn record_push_result(
    runner: &IssueJobRunner,
    order: &JobOrder,
    commit: Option<&Oid>,
    push_result: &PushResult,
) -> Result<()> {
    let (_lock, workspace) = (
        runner.lock_workspace(order.issue, WORKSPACE_LOCK_TIMEOUT, &CancellationToken::new())?,
        runner.workspace(order.issue),
    );
    match push_result {
        PushResult::Deferred { reason } => workspace.record_push_failure(reason),
        PushResult::Held { holds } => workspace.record_push_failure(&hold::format_holds(holds)),
        _ => commit.map_or(Ok(()), |commit| workspace.mark_pushed(commit)),
    }
}

fn validate_branch(config: &Config, order: &JobOrder) -> Result<()> {
    let expected_prefix = format!("{}{}", config.queue.branch_prefix, order.issue);
    let is_loop_branch =
        order.branch.strip_prefix(&expected_prefix).is_some_and(|slug| slug.is_empty() || slug.starts_with('-'));
    ensure!(is_loop_branch, "{:?} is not the loop's branch for issue {}", order.branch, order.issue);
    Ok(())
}
