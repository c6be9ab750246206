//! The workspace of a headless run, and the run's branch in the user's repository.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::RunHandle;
use crate::{
    agent::CommandResults,
    domain::{
        content::ContentRules,
        model::{
            hold,
            job::{JobResult, JobStatus},
        },
        overnight::{DIRECTORY_CHECK, OvernightRun, RunEvent, TaskStatus},
        text,
    },
    git::{Identity, OvernightSnapshot, OvernightWorkspace},
    job::{JobWorkspace, SnapshotStatus},
    os::log_error::LogError,
    process::reaper,
};

pub(super) struct RunWorkspace {
    pub repository: OvernightWorkspace,
    pub is_set_up: bool,
    content_rules: ContentRules,
    /// The files that the last task left, until they are committed.
    snapshot: Option<OvernightSnapshot>,
}

impl RunWorkspace {
    /// The holds of the returned snapshot include those of the content check.
    fn take_checked_snapshot(&self, is_finished: bool) -> Result<OvernightSnapshot> {
        let mut snapshot = self.repository.take_snapshot(is_finished)?;
        snapshot.holds.extend(self.repository.check_content(&snapshot, &self.content_rules)?);
        Ok(snapshot)
    }
}

impl JobWorkspace for RunWorkspace {
    fn path(&self) -> &Path {
        self.repository.path()
    }

    fn track_setup(&self, setup: &dyn Fn() -> CommandResults) -> Result<CommandResults> {
        self.repository.track_setup(setup)
    }

    fn sanitize(&self) -> Result<()> {
        self.repository.sanitize()
    }

    /// An error must not cost the task an attempt. The commit takes the snapshot again, and reports the error.
    fn take_snapshot(&mut self, result: &JobResult) -> Result<SnapshotStatus> {
        let is_finished = matches!(result.status, JobStatus::Done | JobStatus::NeedsHuman);
        self.snapshot = self.take_checked_snapshot(is_finished).or_log("take the task's snapshot");
        Ok(self.snapshot.as_ref().map_or_else(SnapshotStatus::default, |snapshot| SnapshotStatus {
            holds: snapshot.holds.clone(),
            ignored_new_paths: snapshot.ignored_new_paths.clone(),
            backup_notes: snapshot.backup_notes.clone(),
            ..SnapshotStatus::default()
        }))
    }
}

pub(super) fn open_workspace(handle: &mut RunHandle) -> Result<RunWorkspace> {
    let mut workspace = open_or_create_workspace(handle)?;
    if handle.run().previous_task.is_none() {
        workspace.repository.discard_changes()?;
    }
    commit_and_export(handle, &mut workspace)?;
    Ok(workspace)
}

fn open_or_create_workspace(handle: &mut RunHandle) -> Result<RunWorkspace> {
    let (git, run) = (handle.git(), handle.run());
    let (project, run_branch) = (&run.metadata.project, format_branch_name(run));
    // A session's branch may be checked out, and a headless run never changes the checkout.
    let initial_branch = if run.has_had_session { format!("{run_branch}-headless") } else { run_branch.clone() };
    let branch = run.branch.clone().filter(|branch| branch.starts_with(&initial_branch)).unwrap_or(initial_branch);
    let start_point = match &run.branch {
        Some(current) if run.has_had_session && *current == run_branch && !run.has_waived(DIRECTORY_CHECK) => {
            git.snapshot_branch(project, current, &resolve_commit_identity(handle))?.0
        }
        Some(current) => current.clone(),
        None => "HEAD".into(),
    };
    ensure!(reaper::wait_for_reapers(&handle.workspace_path()), "an earlier agent is still running in the workspace");
    let repository = OvernightWorkspace::open(&git, project, &handle.workspace_path(), &branch, &start_point)?;
    if run.branch.as_ref() != Some(&branch) {
        let base = run.base.clone().unwrap_or_else(|| repository.start().clone());
        repository.export_branch()?;
        handle.append_event(RunEvent::BranchSet { branch, base })?;
    }
    let content_rules = ContentRules::new(&handle.context.config, &handle.context.redactor)?;
    Ok(RunWorkspace {
        repository,
        is_set_up: handle.context.config.agent.setup.is_empty(),
        content_rules,
        snapshot: None,
    })
}

/// Returns the directory to which the next held work is moved.
pub(super) fn find_held_directory(handle: &RunHandle) -> PathBuf {
    let mut candidates = (1..).map(|number| handle.workspace_path().with_file_name(format!("held-{number}")));
    candidates.find(|directory| !directory.exists()).expect("the range is unbounded")
}

/// Moves the whole workspace, because a commit cannot store every kind of held work. Later tasks get a new one.
fn move_held_workspace(handle: &mut RunHandle, workspace: &mut RunWorkspace, hold_list: &str) -> Result<()> {
    export_branch(handle, workspace)?;
    let directory = find_held_directory(handle);
    let entry = format!("Held, and moved to {}: {}", directory.display(), hold_list.replace('\n', ". "));
    handle.write_journal(vec![handle.context.redactor.redact(&entry)])?;
    fs::rename(workspace.path(), &directory).with_context(|| format!("cannot create {}", directory.display()))?;
    open_or_create_workspace(handle).map(|new_workspace| *workspace = new_workspace)
}

pub(super) fn resolve_commit_identity(handle: &RunHandle) -> Identity {
    handle.git().resolve_identity(&handle.context.config.git, &handle.run().metadata.project)
}

/// Commits the previous task's changes and exports the branch to the user's repository.
pub(super) fn commit_and_export(handle: &mut RunHandle, workspace: &mut RunWorkspace) -> Result<()> {
    let run = handle.run();
    if let Some(index) = run.previous_task {
        let (task, progress) = (&run.plan.tasks[index], &run.progress[index]);
        let unfinished_suffix = if progress.status == TaskStatus::Done { "" } else { " (unfinished)" };
        let message = format!("{}{unfinished_suffix}: {}\n\n{}", task.id, task.short_title(), progress.note);
        let snapshot = workspace.snapshot.take().map_or_else(|| workspace.take_checked_snapshot(false), Ok)?;
        if !snapshot.holds.is_empty() {
            return move_held_workspace(handle, workspace, &hold::format_holds(&snapshot.holds));
        }
        let message = text::escape_github_references(&handle.context.redactor.redact(&message));
        workspace.repository.commit_snapshot(snapshot, &message, &resolve_commit_identity(handle))?;
    }
    if workspace.repository.fast_forward_from_checkout()? {
        workspace.is_set_up = handle.context.config.agent.setup.is_empty();
    }
    export_branch(handle, workspace)
}

/// Continues under a new name if the run's branch cannot be fast-forwarded.
fn export_branch(handle: &mut RunHandle, workspace: &mut RunWorkspace) -> Result<()> {
    if workspace.repository.export_branch().is_ok() {
        return Ok(());
    }
    let run = handle.run();
    let (Some(old_branch), Some(base)) = (&run.branch, run.base.clone()) else {
        unreachable!("an open workspace has a branch")
    };
    let branch = format!("{old_branch}-continued");
    workspace.repository.export_as(&branch)?;
    handle
        .write_journal(vec![format!("{old_branch} was not updated: it is checked out, or has commits of its own")])?;
    handle.append_event(RunEvent::BranchSet { branch, base })
}

pub(super) fn format_branch_name(run: &OvernightRun) -> String {
    format!("aperture/{}", run.metadata.id)
}
