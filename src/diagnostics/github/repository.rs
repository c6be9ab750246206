//! Checks of the repository's settings, labels and push access.

use secrecy::SecretString;

use super::rules::BranchRules;
use crate::{
    context::AppContext,
    domain::model::{RepoName, diagnostic::Diagnostic, repo_snapshot::NEEDS_HUMAN},
    git::{self, Git, Identity},
    github::{self, GitHub, RepoMetadata, RepoSettings},
    os::{files, log_error::LogError},
    tick::LocalHost,
};

pub(super) fn check_repository(
    requested_repo: &RepoName,
    settings: &RepoSettings,
    metadata: &RepoMetadata,
    base: &BranchRules,
) -> Diagnostic {
    const CHECK_NAME: &str = "repository";
    let name = &settings.full_name;
    if settings.archived {
        Diagnostic::needs_human(CHECK_NAME, format!("{name} is archived"), "unarchive it in its settings")
    } else if !settings.has_issues {
        Diagnostic::needs_human(CHECK_NAME, format!("{name} has issues turned off"), "turn them on in its settings")
    } else if base.is_protected.is_none() {
        let message = format!("{name} shows no branch {}", settings.default_branch);
        Diagnostic::needs_human(CHECK_NAME, message, "push a first commit; or let the token read Contents")
    } else if !name.to_string().eq_ignore_ascii_case(&requested_repo.to_string()) {
        let message =
            format!("{} was renamed to {name}; the redirect works until the old name is reused", requested_repo);
        Diagnostic::warn(CHECK_NAME, message, "remove the schedule, correct origin, and install it again")
    } else if metadata.is_private || metadata.state_repo != *name {
        Diagnostic::pass(CHECK_NAME, name.to_string())
    } else {
        Diagnostic::pass(CHECK_NAME, format!("{name} is public, and so are the loop's counts and costs (state.repo)"))
    }
}

pub(super) fn check_push_access(
    context: &AppContext,
    host: &LocalHost,
    metadata: &RepoMetadata,
    token: &SecretString,
    branch: &str,
) -> Diagnostic {
    const CHECK_NAME: &str = "push";
    let url = host.create_connected_job_runner(&metadata.url).remote_url().to_owned();
    let identity = Identity { author: metadata.author(), signoff: false, signing_checkout: None };
    let push_target = git::Remote { url: &url, token: Some(token) };
    let Err(error) = Git::new(&context.variables).dry_run_push(&identity, push_target, branch) else {
        return Diagnostic::pass(CHECK_NAME, "git may push (tried as a dry run)");
    };
    let remedy = match url.starts_with("http") {
        true => "give the token write access to Contents",
        false => "use a key that needs no ssh-agent, or give origin its https address, which takes the token",
    };
    Diagnostic::needs_human(CHECK_NAME, format!("{error:#}"), remedy)
}

pub(super) fn check_labels(context: &AppContext, github: &GitHub, has_state: bool) -> github::Result<Diagnostic> {
    const CHECK_NAME: &str = "labels";
    let (required_labels, mut missing) = ([&*context.config.queue.label, NEEDS_HUMAN], Vec::new());
    for label in required_labels {
        missing.extend((!github.has_label(label)?).then_some(label));
    }
    Ok(match missing.join(" and ") {
        missing_names if missing_names.is_empty() => {
            Diagnostic::pass(CHECK_NAME, format!("{} exist", required_labels.join(" and ")))
        }
        missing_names if !has_state => Diagnostic::pass(CHECK_NAME, format!("`loop arm` will create {missing_names}")),
        missing_names => Diagnostic::warn(
            CHECK_NAME,
            format!("missing: {missing_names}"),
            "create that on the repository's Labels page",
        ),
    })
}

/// Returns the file or setting, other than a ruleset, that requires a sign-off.
pub(super) fn find_signoff_requirement(context: &AppContext, settings: &RepoSettings) -> Option<&'static str> {
    let read_file =
        |file: &str| files::read_text(&context.checkout_root.join(file)).or_log("read a contribution guide").flatten();
    let guides = ["CONTRIBUTING.md", ".github/CONTRIBUTING.md"];
    let mentions_signoff =
        |file: &&str| read_file(file).is_some_and(|text| text.to_lowercase().contains("signed-off-by"));
    let find_in_files = || {
        read_file(".github/dco.yml").map(|_| ".github/dco.yml").or_else(|| guides.into_iter().find(mentions_signoff))
    };
    settings.web_commit_signoff_required.then_some("a setting of the repository").or_else(find_in_files)
}
