//! Checks the effect of a git command on a remote or a checkout.

use std::path::{Path, PathBuf};

use super::{
    Denial, GuardPolicy, PolicyResult, RestrictedOperation, SimpleCommand, UNKNOWN_VALUE,
    command::{ParsedArguments, is_in_list, resolve_path},
    path_policy::{FileChange, PathPolicy},
    syntax::complexity_denial,
};

const MAX_DIRECTORY_PATH_BYTES: usize = 1024;
const MUTATING_SUBCOMMANDS: &str = "add am apply checkout cherry-pick clean commit merge mv pull rebase reset restore revert rm stash switch update-ref";

/// The directory and branch of the last `git checkout` or `git switch` in the command line.
#[derive(Default)]
pub(super) struct LastCheckout(Option<(PathBuf, String)>);

impl GuardPolicy {
    /// `main` and `master` always match, because a checkout without `origin/HEAD` does not record the default branch.
    pub(super) fn is_default_branch(&self, name: &str) -> bool {
        [&self.default_branch, "main", "master"].contains(&name)
    }
}

pub(super) fn check_command(
    command: &SimpleCommand,
    path_policy: &PathPolicy,
    last_checkout: &mut LastCheckout,
) -> PolicyResult {
    if command.program_name() != "git" {
        return Ok(());
    }
    let (global_options, remaining) =
        ParsedArguments::parse_leading(command.arguments(), "-C -c --git-dir --work-tree --namespace");
    let Some((subcommand, remaining)) = remaining.split_first() else { return Ok(()) };
    let change_directory = |base_directory: PathBuf, target_directory| {
        Some(resolve_path(&base_directory, target_directory))
            .filter(|path| path.as_os_str().len() <= MAX_DIRECTORY_PATH_BYTES)
    };
    let directory = global_options
        .option_values("-C --work-tree")
        .try_fold(command.directory.clone(), change_directory)
        .ok_or_else(complexity_denial)?;
    let arguments = ParsedArguments::parse(
        remaining,
        "-o --push-option --repo --receive-pack -m -b -B -c -C --create --force-create --orphan -e --source",
    );
    let policy = path_policy.guard_policy;
    let get_current_branch = || match &last_checkout.0 {
        Some((checkout_directory, name))
            if checkout_directory.starts_with(&directory) || directory.starts_with(checkout_directory) =>
        {
            Some(name.clone())
        }
        _ => path_policy.file_system.read_current_branch(&directory),
    };
    if subcommand == "push" {
        return check_push(&arguments, get_current_branch, policy);
    }
    let is_path = |word: &str| path_policy.file_system.exists(&resolve_path(&directory, word));
    let moves_default_branch = || {
        list_overwritten_branches(subcommand, &arguments).any(|name| policy.is_default_branch(name))
            || (moves_current_branch(subcommand, remaining, &arguments, is_path)
                && get_current_branch().is_some_and(|name| policy.is_default_branch(&name)))
    };
    if directory.starts_with(&policy.workspace) && moves_default_branch() {
        policy.check_operation(RestrictedOperation::PushDefaultBranch)?;
    }
    if matches!((subcommand.as_str(), arguments.operand(0)), ("stash", "clear") | ("update-ref", "refs/stash"))
        && !path_policy.is_temporary(&directory)
    {
        policy.check_operation(RestrictedOperation::ClearStash)?;
    }
    if !is_in_list(subcommand, MUTATING_SUBCOMMANDS)
        || (subcommand == "stash" && is_in_list(arguments.operand(0), "list show"))
    {
        return Ok(());
    }
    let discards_changes = is_in_list(subcommand, "clean restore rm checkout") || arguments.has_option("--hard");
    if discards_changes || policy.read_only {
        path_policy.check_change(FileChange::Remove, &directory.join(UNKNOWN_VALUE.to_string()))?;
    }
    if is_in_list(subcommand, "checkout restore") {
        arguments
            .operands
            .iter()
            .try_for_each(|word| path_policy.check_change(FileChange::Write, &resolve_path(&directory, word)))?;
    }
    match subcommand.as_str() {
        "merge" | "pull" | "rebase"
            if merges_other_branch(subcommand, &arguments, policy)
                && get_current_branch().is_some_and(|name| policy.is_default_branch(&name)) =>
        {
            policy.check_operation(RestrictedOperation::Merge)
        }
        "clean" if arguments.has_option("-x -X") && !arguments.has_option("-n --dry-run") => {
            check_clean_ignored(&arguments, &directory, path_policy)
        }
        "rm" | "mv" => arguments
            .operands
            .iter()
            .try_for_each(|word| path_policy.check_change(FileChange::Remove, &resolve_path(&directory, word))),
        "checkout" | "switch" => {
            let is_branch = |name: &&str| subcommand == "switch" || !is_path(name);
            let existing_branch =
                Some(arguments.operand(0)).filter(|_| arguments.operands.len() == 1).filter(is_branch);
            if let Some(name) =
                arguments.option_values("-b -B -c -C --create --force-create --orphan").next().or(existing_branch)
            {
                last_checkout.0 = Some((directory, if name == "-" { UNKNOWN_VALUE.into() } else { name.into() }));
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Returns false if the command only updates from the remote's default branch.
fn merges_other_branch(subcommand: &str, arguments: &ParsedArguments, policy: &GuardPolicy) -> bool {
    let is_upstream = |name: &&str| name.split_once('/').is_some_and(|(_, name)| policy.is_default_branch(name));
    match (subcommand, &arguments.operands[..]) {
        ("pull", [_remote, names @ ..]) => !names.iter().all(|name| policy.is_default_branch(name)),
        // With two operands, git rebases the second operand instead of the current branch.
        ("rebase", [_, _, ..]) => false,
        (_, names) => !arguments.has_option("--abort") && !names.iter().all(is_upstream),
    }
}

/// Returns true if the command points the current branch at another commit. `words` follow the subcommand.
fn moves_current_branch(
    subcommand: &str,
    words: &[String],
    arguments: &ParsedArguments,
    is_path: impl Fn(&str) -> bool,
) -> bool {
    match (subcommand, &arguments.operands[..]) {
        ("update-ref", ["HEAD", ..]) => true,
        ("reset", ["HEAD" | "@"]) => false,
        ("reset", [_]) if arguments.has_option("--hard --soft --mixed --keep --merge") => true,
        // Without a mode, the operand is a commit or a path. The path may be a glob, or a deleted file.
        ("reset", [operand]) => {
            let has_extension = operand.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(char::is_alphabetic));
            let follows_separator = words.iter().rev().skip(1).any(|word| word == "--");
            !(has_extension
                || follows_separator
                || operand.contains(['*', UNKNOWN_VALUE])
                || arguments.has_option("-p --patch")
                || is_path(operand))
        }
        _ => false,
    }
}

/// Returns the local branches that the command deletes or resets.
fn list_overwritten_branches<'a>(subcommand: &str, arguments: &'a ParsedArguments) -> impl Iterator<Item = &'a str> {
    let is_checkout = is_in_list(subcommand, "checkout switch");
    let branch_count = match subcommand {
        "branch" if arguments.has_option("-d -D --delete") => usize::MAX,
        "branch" => arguments.has_option("-f --force").into(),
        _ => (subcommand == "update-ref").into(),
    };
    let reset_branches = arguments.option_values("-B -C --force-create").filter(move |_| is_checkout);
    let is_fetch = subcommand == "fetch";
    let force_fetched_branches = arguments.operands.iter().filter_map(move |refspec| {
        let is_forced = is_fetch && (refspec.starts_with('+') || arguments.has_option("-f --force"));
        refspec.split_once(':').filter(|_| is_forced).map(|(_, destination)| destination)
    });
    // `git branch -M main` is the usual way to name the first branch of a new repository.
    let is_forced_rename = subcommand == "branch" && arguments.has_option("-M");
    let renamed_branch = arguments.operands.get(1).copied().filter(|_| is_forced_rename);
    arguments
        .operands
        .iter()
        .copied()
        .take(branch_count)
        .chain(reset_branches)
        .chain(force_fetched_branches)
        .chain(renamed_branch)
        .map(|name| name.trim_start_matches("refs/heads/"))
}

/// The directory of an overnight run is ignored by git, so `git clean -x` would delete it.
fn check_clean_ignored(arguments: &ParsedArguments, directory: &Path, path_policy: &PathPolicy) -> PolicyResult {
    let roots: Vec<_> = arguments.operands.iter().map(|word| resolve_path(directory, word)).collect();
    let is_cleaned = |path: &Path| {
        path.starts_with(directory) && (roots.is_empty() || roots.iter().any(|root| path.starts_with(root)))
    };
    let deleted_path = path_policy
        .guard_policy
        .protected_paths
        .iter()
        .find(|path| is_cleaned(path) && path_policy.file_system.exists(path));
    deleted_path.map_or(Ok(()), |path| Err(Denial::tampering(path.display())))
}

fn check_push(
    arguments: &ParsedArguments,
    get_current_branch: impl Fn() -> Option<String>,
    policy: &GuardPolicy,
) -> PolicyResult {
    if arguments.has_option("-n --dry-run") {
        return Ok(());
    }
    let option_operations = [
        ("-f --force --force-with-lease -d --delete --mirror --prune", RestrictedOperation::ForcePush),
        ("--all --branches --mirror", RestrictedOperation::PushDefaultBranch),
        ("--tags --follow-tags --mirror", RestrictedOperation::Publish),
    ];
    option_operations
        .into_iter()
        .filter(|(options, _)| arguments.has_option(options))
        .try_for_each(|(_, operation)| policy.check_operation(operation))?;
    let refspecs = match arguments.operands.get(1..).unwrap_or_default() {
        [] if arguments.has_option("--tags") => return Ok(()),
        [] => &["HEAD"],
        ["tag", ..] => return policy.check_operation(RestrictedOperation::Publish),
        refspecs => refspecs,
    };
    refspecs.iter().try_for_each(|refspec| {
        if refspec.starts_with(['+', ':']) {
            policy.check_operation(RestrictedOperation::ForcePush)?;
        }
        match refspec.rsplit([':', '+']).next().unwrap_or_default() {
            "HEAD" | "@" => check_push_target(&get_current_branch().unwrap_or_else(|| UNKNOWN_VALUE.into()), policy),
            target => check_push_target(target, policy),
        }
    })
}

fn check_push_target(target: &str, policy: &GuardPolicy) -> PolicyResult {
    let name = target.trim_start_matches("refs/").trim_start_matches("heads/");
    let is_version =
        name.trim_start_matches('v').split('.').take(2).filter(|part| part.parse::<u32>().is_ok()).count() == 2;
    if name == policy.state_branch {
        Err(Denial::tampering(format_args!("the branch {name}")))
    } else if policy.is_default_branch(name) || name.starts_with('*') {
        policy.check_operation(RestrictedOperation::PushDefaultBranch)
    } else if name.starts_with(UNKNOWN_VALUE) && !policy.autonomy.push_default_branch {
        Err(Denial::new(
            "The guard cannot tell which branch this pushes to. Name it: git push origin HEAD:BRANCH.".into(),
        ))
    } else if name.starts_with("tags/") || is_version {
        policy.check_operation(RestrictedOperation::Publish)
    } else {
        policy.check_operation(RestrictedOperation::PushBranch)
    }
}
