//! Converts a dispatch into a `JobOrder`, which holds all GitHub data that the job needs.

use super::{failed_checks::fetch_failed_checks, pull_request::fetch_pull_text};
use crate::{
    domain::{
        config::{Author, Config},
        issues::planner::Dispatch,
        model::job::JobOrder,
    },
    github::{self, GitHub, RepoMetadata},
};

pub(super) fn resolve_author(config: &Config, repo_metadata: &RepoMetadata) -> Author {
    config.git.author.clone().unwrap_or_else(|| repo_metadata.author())
}

pub(super) fn build_order(
    github: &GitHub,
    dispatch: &Dispatch,
    author: Author,
    login: &str,
) -> github::Result<JobOrder> {
    let Dispatch { lease, base_head, title, body, discussion, feedback, omissions, failures, plan_context } =
        dispatch.clone();
    Ok(JobOrder {
        pull_text: fetch_pull_text(github, &lease, login)?,
        deadline: lease.job_deadline(),
        lease: lease.id,
        profile: lease.profile,
        action: lease.action,
        issue: lease.issue,
        pr: lease.pr,
        branch: lease.branch,
        head: lease.head,
        base: lease.base,
        base_head,
        cost_limit: lease.reserved,
        author,
        title,
        body,
        discussion,
        feedback,
        plan_context,
        attachments: Vec::new(),
        omissions,
        failures: fetch_failed_checks(github, failures)?,
    })
}
