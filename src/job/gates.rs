//! Runs the gates without the ignored files that the agent created, because those are not published.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    agent::{AgentRunner, CommandResults, ExecutionContext},
    domain::{
        model::job::{GateResult, JobResult, JobStatus},
        text::template,
    },
    git::HIDDEN_FILES_DIRECTORY,
    os::files,
};

/// Gates that fail without `result.ignored_new_paths` run again with them, since they may be installed dependencies.
/// The result then says that the gates need them. If `needs_setup`, setup runs first, and its failure is a gate's.
pub(super) fn run_gates(
    runner: AgentRunner,
    execution: &ExecutionContext,
    needs_setup: bool,
    result: &mut JobResult,
) -> Result<()> {
    if needs_setup {
        execution.log.write_message("running agent.setup again, because the agent changed the installed packages");
        let setup = runner.run_setup(execution);
        if !setup.all_passed() {
            record_gates(result, setup);
            return Ok(());
        }
    }
    let workspace = execution.directory;
    restore_hidden_files(workspace)?;
    let gates = hide_files(workspace, &result.ignored_new_paths).map(|()| runner.run_gates(execution));
    // What the gates create again is their build output.
    let is_build_output = |path: &String| workspace.join(path).symlink_metadata().is_ok();
    let build_output: Vec<_> = result.ignored_new_paths.iter().filter(|path| is_build_output(path)).cloned().collect();
    restore_hidden_files(workspace)?;
    let mut gates = gates?;
    if gates.all_passed() {
        result.ignored_new_paths.retain(|path| !build_output.contains(path));
    } else if gates.termination_reason.is_none() && !result.ignored_new_paths.is_empty() {
        execution.log.write_message("running the gates again, with the ignored files that the agent created");
        gates = runner.run_gates(execution);
        result.gates_need_ignored_paths = gates.all_passed();
    }
    record_gates(result, gates);
    Ok(())
}

pub(super) fn build_retry_prompt(failed_gate: &GateResult, is_last_retry: bool) -> String {
    let values =
        json!({ "command": failed_gate.command, "output": failed_gate.output_tail, "is_last_retry": is_last_retry });
    template::render_built_in("gates.md", include_str!("gates.md"), values)
}

fn record_gates(result: &mut JobResult, gates: CommandResults) {
    result.status = match gates.termination_reason {
        Some(reason) => reason.into(),
        None if gates.all_passed() => JobStatus::Done,
        None => JobStatus::GatesFailed,
    };
    result.gates = gates.results;
}

/// The path is relative to the workspace.
fn get_hidden_directory() -> PathBuf {
    Path::new(".git").join(HIDDEN_FILES_DIRECTORY)
}

/// Returns true if a directory between `workspace` and `relative_path` is a symlink. The job can create one, and the
/// controller's moves are not confined.
fn has_symlink_parent(workspace: &Path, relative_path: &Path) -> bool {
    let mut parents = relative_path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty());
    parents.any(|parent| workspace.join(parent).is_symlink())
}

fn hide_files(workspace: &Path, paths: &[String]) -> Result<()> {
    for path in paths.iter().map(|path| path.trim_end_matches('/')) {
        let hidden_path = get_hidden_directory().join(path);
        let (source, target) = (workspace.join(path), workspace.join(&hidden_path));
        if source.symlink_metadata().is_ok() && !has_symlink_parent(workspace, Path::new(path)) {
            ensure!(!has_symlink_parent(workspace, &hidden_path), "a parent of {} is a symlink", hidden_path.display());
            target.parent().map_or(Ok(()), files::create_directory)?;
            fs::rename(source, target).with_context(|| format!("cannot move the ignored path {path}"))?;
        }
    }
    Ok(())
}

/// Moves back the files that were hidden from the gates, also after a kill. A file that a gate wrote takes precedence.
pub fn restore_hidden_files(workspace: &Path) -> Result<()> {
    let directory = workspace.join(get_hidden_directory());
    if has_symlink_parent(workspace, &get_hidden_directory()) {
        return Ok(());
    }
    if !directory.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        return files::remove_if_present(&directory).map(drop);
    }
    move_missing_entries(&directory, workspace)
        .and_then(|()| fs::remove_dir_all(&directory))
        .context("cannot restore the ignored files after the gates")
}

/// Follows no symlink.
fn move_missing_entries(source_directory: &Path, target_directory: &Path) -> std::io::Result<()> {
    for entry in fs::read_dir(source_directory)? {
        let entry = entry?;
        let target = target_directory.join(entry.file_name());
        match target.symlink_metadata() {
            Err(_) => fs::rename(entry.path(), target)?,
            Ok(metadata) if metadata.is_dir() && entry.file_type()?.is_dir() => {
                move_missing_entries(&entry.path(), &target)?
            }
            Ok(_) => {}
        }
    }
    Ok(())
}
