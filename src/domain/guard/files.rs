//! Determines which files a command searches or modifies, and checks them.

use std::path::{Path, PathBuf};

use super::{
    PolicyResult, RestrictedOperation, SimpleCommand, UNKNOWN_VALUE,
    command::{ParsedArguments, is_in_list},
    path_policy::{FileChange, PathPolicy},
};

pub(super) fn check_command(command: &SimpleCommand, path_policy: &PathPolicy) -> PolicyResult {
    let name = command.program_name();
    if name.starts_with("mkfs") || is_in_list(name, "wipefs fdisk parted shutdown reboot poweroff halt") {
        path_policy.guard_policy.check_operation(RestrictedOperation::DestroyOutsideWorkspace)?;
    }
    if is_in_list(name, "python python3 node perl ruby") {
        let arguments = ParsedArguments::parse(command.arguments(), "-c -e --eval");
        arguments
            .option_values("-c -e --eval")
            .chain([&*command.stdin])
            .try_for_each(|text| path_policy.check_inline_script(text))?;
    }
    let mut secret_file_candidates = command.arguments().iter().filter(|word| word.ends_with("env"));
    secret_file_candidates.try_for_each(|word| path_policy.check_read(&command.resolve_path(word)))?;
    list_search_roots(command)
        .into_iter()
        .try_for_each(|root| path_policy.check_search(&command.resolve_path(root)))?;
    list_output_files(command).try_for_each(|path| path_policy.check_change(FileChange::Write, &path))?;
    list_file_changes(command, path_policy)
        .into_iter()
        .try_for_each(|(change, path)| path_policy.check_change(change, &path))
}

/// Returns the paths that a recursive `grep` or `rg` searches.
fn list_search_roots(command: &SimpleCommand) -> Vec<&str> {
    if !is_in_list(command.program_name(), "grep egrep rg") {
        return Vec::new();
    }
    let arguments =
        ParsedArguments::parse(command.arguments(), "-e --regexp -f --file -g --glob -t --type -A -B -C -m");
    if command.program_name() != "rg" && !arguments.has_option("-r -R --recursive") {
        return Vec::new();
    }
    let pattern_count = usize::from(!arguments.has_option("-e --regexp -f --file"));
    match arguments.operands.get(pattern_count..) {
        None | Some([]) => vec!["."],
        Some(roots) => roots.to_vec(),
    }
}

/// Returns the files that `command` writes its output to.
pub(super) fn list_output_files(command: &SimpleCommand) -> impl Iterator<Item = PathBuf> {
    let tee_files = if command.program_name() == "tee" {
        ParsedArguments::parse(command.arguments(), "").operands
    } else {
        Vec::new()
    };
    command.output_files.iter().map(String::as_str).chain(tee_files).map(|word| command.resolve_path(word))
}

fn list_file_changes(command: &SimpleCommand, path_policy: &PathPolicy) -> Vec<(FileChange, PathBuf)> {
    let parse_arguments = |value_options| ParsedArguments::parse(command.arguments(), value_options);
    let to_changes = |change, words: &[&str]| {
        // With a trailing slash, a symbolic link is followed.
        let resolve_path = |word: &str| {
            if word.ends_with('/') {
                path_policy.resolve_symlinks(&command.resolve_path(word))
            } else {
                command.resolve_path(word)
            }
        };
        words.iter().map(|word| (change, resolve_path(word))).collect::<Vec<_>>()
    };
    match command.program_name() {
        "rm" | "rmdir" | "unlink" | "shred" => {
            let arguments = parse_arguments("-n -s");
            to_changes(
                if arguments.has_option("-r -R --recursive") { FileChange::RemoveTree } else { FileChange::Remove },
                &arguments.operands,
            )
        }
        "truncate" | "touch" | "sponge" => {
            to_changes(FileChange::Write, &parse_arguments("-s --size -r --reference -d -t").operands)
        }
        "chmod" | "chown" | "chgrp" => {
            let arguments = parse_arguments("");
            // In `chmod -x FILE`, the mode is parsed as an option.
            let first_file_index = usize::from(!arguments.has_option("-x -w -r"));
            to_changes(FileChange::Write, arguments.operands.get(first_file_index..).unwrap_or_default())
        }
        "sed" | "perl" => {
            let arguments = parse_arguments("-e --expression -f --file");
            // macOS takes the backup suffix as a separate argument: `-i ''`.
            let first_file_index = usize::from(!arguments.has_option("-e --expression -f --file"))
                + usize::from(arguments.operand(0).is_empty());
            to_changes(
                FileChange::Write,
                arguments
                    .operands
                    .get(first_file_index..)
                    .filter(|_| arguments.has_option("-i --in-place"))
                    .unwrap_or_default(),
            )
        }
        "dd" => to_changes(
            FileChange::Write,
            &command.arguments().iter().filter_map(|word| word.strip_prefix("of=")).collect::<Vec<_>>(),
        ),
        "curl" => to_changes(
            FileChange::Write,
            &parse_arguments("-o --output").option_values("-o --output").collect::<Vec<_>>(),
        ),
        "wget" => to_changes(
            FileChange::Write,
            &parse_arguments("-O --output-document").option_values("-O --output-document").collect::<Vec<_>>(),
        ),
        "cp" | "mv" | "ln" | "install" | "rsync" => {
            let value_options = if command.program_name() == "rsync" {
                "-e --exclude --include"
            } else {
                "-t --target-directory -m -o -g"
            };
            let arguments = parse_arguments(value_options);
            let mut sources = arguments.operands.clone();
            let Some(target) = arguments.option_values("-t --target-directory").next().or_else(|| sources.pop()) else {
                return Vec::new();
            };
            let mut changes = list_copy_changes(&sources, &command.resolve_path(target), path_policy);
            if command.program_name() == "mv" {
                // Renaming a file whose name is known only at run time loses no data.
                sources.retain(|source| !source.starts_with(UNKNOWN_VALUE));
                changes.extend(to_changes(FileChange::RemoveTree, &sources));
            }
            if arguments.has_option("--delete") {
                changes.extend(to_changes(FileChange::RemoveTree, &[target]));
            }
            changes
        }
        _ => Vec::new(),
    }
}

fn list_copy_changes(sources: &[&str], target: &Path, path_policy: &PathPolicy) -> Vec<(FileChange, PathBuf)> {
    if !path_policy.file_system.is_directory(target) {
        return vec![(FileChange::Write, target.to_owned())];
    }
    sources
        .iter()
        .filter_map(|source| Path::new(source).file_name())
        .map(|name| (FileChange::Write, target.join(name)))
        .collect()
}
