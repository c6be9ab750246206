//! One issue's workspace. Its unpushed work is a single commit on top of the remote branch.

mod conventions;
mod git_dir;
mod merge;
mod progress;
mod progress_repair;
mod resume;
mod reuse;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{
    BranchHeads, Branches, ObjectCache, Remote,
    command::Repository,
    content::check_content,
    external::{self, lfs, submodules},
    snapshot::{self, BACKUP_DIRECTORY_NAME, Backup, Baseline},
    work_tree::{self, WorkTree},
};
use crate::{
    domain::{
        config::Author,
        content::ContentRules,
        model::{
            Oid,
            hold::{self, Hold},
        },
    },
    os::log_error::LogError,
};
pub use conventions::Conventions;
use progress::{ActiveJob, WorkspaceProgress};

/// The trailer that identifies the loop's commits, whose messages are the handoff.
pub const JOB_TRAILER: &str = "Loop-Run:";
const MAX_MESSAGES_ARG: &str = "--max-count=50";

pub struct IssueWorkspace {
    object_cache: ObjectCache,
    directory: PathBuf,
    tree: WorkTree,
}

/// The state of the workspace at the start of a job.
#[derive(Debug, Clone, Default)]
pub struct PreparedWorkspace {
    /// The files in which a merge has left conflicts.
    pub conflicts: Vec<String>,
    /// True if the conflicts are between unpushed work and newer commits, rather than with the base branch.
    pub conflicts_are_local: bool,
    /// The message of the previous job's commit.
    pub handoff: Option<String>,
    /// Why the previous job's commit was not pushed, if known.
    pub push_failure: Option<String>,
    pub conventions: Conventions,
}

/// The workspace's files at one moment.
#[derive(Debug, Clone)]
pub struct IssueSnapshot {
    job: ActiveJob,
    tree_id: Oid,
    /// Has the workspace's files on top of the agent's own commits.
    commit: Oid,
    parents: Vec<Oid>,
    /// True if the snapshot differs from the remote branch.
    pub has_work: bool,
    /// True if the snapshot differs from the job's initial tree.
    pub is_changed: bool,
    /// The messages of the agent's commits, oldest first.
    pub messages: Vec<String>,
    /// Paths with unresolved conflicts. Such a snapshot stays in the work tree, and is never committed.
    pub unresolved_conflicts: Vec<String>,
    pub holds: Vec<Hold>,
    /// False if the workspace has a file that cannot be read.
    pub is_complete: bool,
    pub ignored_new_paths: Vec<String>,
    /// Each names work that is only in the backup repository.
    pub backup_notes: Vec<String>,
}

impl IssueWorkspace {
    pub fn new(object_cache: &ObjectCache, directory: PathBuf) -> Self {
        Self {
            tree: WorkTree { git: object_cache.git.clone(), path: directory.join("tree") },
            object_cache: object_cache.clone(),
            directory,
        }
    }

    pub fn path(&self) -> &Path {
        &self.tree.path
    }

    /// The directory of the workspace's LFS objects.
    pub fn lfs_path(&self) -> PathBuf {
        self.tree.git_path("lfs")
    }

    /// Starts no process. An unreadable progress.json counts as unpublished work.
    pub fn has_unpublished_work(&self) -> bool {
        let has_work =
            |progress: WorkspaceProgress| progress.unpushed_commit.is_some() || progress.active_job.is_some();
        self.path().is_dir() && WorkspaceProgress::read(&self.directory).map_or(true, has_work)
    }

    /// Returns true if a job's files have not been committed, as after a kill.
    pub fn has_unsaved_job(&self) -> Result<bool> {
        Ok(WorkspaceProgress::read(&self.directory)?.active_job.is_some() && self.path().is_dir())
    }

    /// Checks out the remote branch head, without unpushed work.
    pub fn check_out(&self, branches: Branches, heads: &BranchHeads, author: &Author) -> Result<()> {
        git_dir::reset_git_dir(&self.tree, &self.object_cache, branches.base, &heads.base)?;
        self.tree.configure_committer(author)?;
        submodules::remove_submodules(&self.tree).or_log("remove the submodules");
        self.tree.restore(branches.work_branch, heads.start())
    }

    /// Completes `check_out` or `prepare` with submodules and LFS files. Returns a warning for each that is unavailable.
    pub fn check_out_external_content(&self, remote: Remote, heads: &BranchHeads) -> Result<Vec<String>> {
        external::check_out_from_remote(&self.tree, &self.object_cache, remote, &heads.base)
            .context("cannot fetch submodules or Git LFS objects")
    }

    /// The last commit that the branch shares with its base.
    pub fn find_merge_base(&self, heads: &BranchHeads) -> Result<Oid> {
        self.tree.git(&["merge-base", &heads.base.0, &heads.start().0]).read_oid()
    }

    /// Checks out the branch with any unpublished work on top, and merges the base in if `merges_base`.
    pub fn prepare(
        &self,
        branches: Branches,
        heads: &BranchHeads,
        author: &Author,
        merges_base: bool,
    ) -> Result<PreparedWorkspace> {
        let mut progress = WorkspaceProgress::read(&self.directory)?;
        let start = heads.start();
        let had_job = progress.active_job.is_some();
        let job = match progress.active_job.take().filter(|_| self.path().is_dir()) {
            Some(merge_in_progress) if merge_in_progress.start == *start => {
                self.tree.configure_committer(author).map(|()| merge_in_progress)?
            }
            outdated => {
                let outdated = outdated.and_then(|_| self.take_snapshot(false).or_log("read the outdated merge"));
                progress.unpushed_commit = progress.unpushed_commit.filter(|_| self.tree.git_path("objects").is_dir());
                if had_job {
                    progress.write(&self.directory)?;
                }
                let has_earlier_files = self.tree.git_path("index").exists();
                self.check_out(branches, heads, author)?;
                if has_earlier_files {
                    snapshot::record_build_output(&self.tree)?;
                }
                let job = merge::begin_job(
                    &self.tree,
                    branches.work_branch,
                    heads,
                    progress.unpushed_commit.as_ref(),
                    merges_base,
                )?;
                // A conflict makes it uncertain how much of the earlier work the next snapshot will have.
                let at_risk = progress.unpushed_commit.iter().filter(|_| job.conflicts_are_local).cloned();
                let at_risk: Vec<Oid> =
                    at_risk.chain(outdated.iter().map(|outdated| outdated.commit.clone())).collect();
                self.open_backup(&job).save_commits(&self.tree, &at_risk)?;
                outdated.map_or(Ok(()), |outdated| merge::restore_resolutions(&self.tree, &outdated, &job))?;
                job
            }
        };
        let handoff = match (&progress.unpushed_commit, &heads.head) {
            (Some(unpushed_commit), _) => Some(self.tree.get_message(unpushed_commit)?),
            (None, Some(head)) => {
                let (grep_arg, range) = (format!("--grep=^{JOB_TRAILER} "), format!("{}..{head}", heads.base));
                let log_command = self.tree.git(&[
                    "rev-list",
                    "-1",
                    "--no-merges",
                    "--no-commit-header",
                    "--format=%B",
                    &grep_arg,
                    &range,
                ]);
                Some(log_command.read_text()?).filter(|message| !message.is_empty())
            }
            (None, None) => None,
        };
        let holds = (!progress.holds.is_empty()).then(|| hold::format_holds(&progress.holds));
        let push_failure = progress.push_failure.take().or(holds).filter(|_| progress.unpushed_commit.is_some());
        let prepared = PreparedWorkspace {
            conflicts: job.conflicts.clone(),
            conflicts_are_local: job.conflicts_are_local,
            handoff,
            push_failure,
            conventions: self.read_conventions(heads),
        };
        WorkspaceProgress { active_job: Some(job), ..progress }.write(&self.directory)?;
        Ok(prepared)
    }

    /// Runs `setup`. What it changes stays out of the commit, unless the agent changes it too.
    pub fn track_setup<T>(&self, setup: impl FnOnce() -> T) -> Result<T> {
        let run_and_sanitize = || {
            let result = setup();
            git_dir::init_git_dir(&self.tree, &self.object_cache).map(|()| result)
        };
        snapshot::track_setup(&self.tree, || submodules::track_setup(&self.tree, run_and_sanitize))
    }

    /// Captures the files that the job left. `is_finished` is true if the agent exited by itself.
    pub fn take_snapshot(&self, is_finished: bool) -> Result<IssueSnapshot> {
        let job = WorkspaceProgress::read(&self.directory)?.active_job.context("the workspace has no active job")?;
        ensure!(self.path().is_dir(), "the workspace was deleted during the job");
        git_dir::sanitize_git_dir(&self.tree, &self.object_cache, &job.branch)?;
        let submodule_holds = submodules::prepare_snapshot(&self.tree)?;
        let baseline = Baseline {
            branch: &job.branch,
            start: &job.start,
            head: &job.head,
            base: &job.base,
            has_conflicts: !job.conflicts.is_empty(),
            is_finished,
            backup: self.open_backup(&job),
        };
        let snapshot::Snapshot { tree_id, commit, mut holds, is_complete, ignored_new_paths, backup_notes } =
            snapshot::take_snapshot(&self.tree, &baseline)?;
        let unresolved_conflicts = merge::find_unresolved_conflicts(&self.tree, &job, &tree_id, is_finished)?;
        holds.retain(|hold| !unresolved_conflicts.contains(&hold.path));
        // The newest base commit that has been merged in, by either the controller or the agent.
        let merged = self.tree.git(&["merge-base", &job.base.0, &commit.0]).read_optional_oid()?;
        let mut parents = vec![job.start.clone()];
        if let Some(merged) = merged
            && !self.tree.is_ancestor(&merged, &job.start)?
        {
            parents.push(merged);
        }
        let (tree_id, pointer_holds) = external::check_snapshot(&self.tree, tree_id, &parents)?;
        let rev_list_args =
            ["rev-list", "--reverse", "--no-merges", "--no-commit-header", "--format=%B%x00", MAX_MESSAGES_ARG];
        let agent_commit_range = [&commit.0, "--ignore-missing", "--not", &job.head.0, &job.base.0];
        let messages = self
            .tree
            .git(&[&rev_list_args[..], &agent_commit_range].concat())
            .read_text()?
            .split('\0')
            .map(str::trim)
            .filter(|message| !message.is_empty())
            .map(String::from)
            .collect();
        Ok(IssueSnapshot {
            has_work: parents.len() > 1 || !submodule_holds.is_empty() || tree_id != self.tree.get_tree(&job.start)?,
            is_changed: tree_id != job.initial_tree,
            unresolved_conflicts,
            commit,
            holds: [holds, submodule_holds, pointer_holds].concat(),
            is_complete,
            ignored_new_paths,
            backup_notes,
            job,
            tree_id,
            parents,
            messages,
        })
    }

    /// Adds the holds of the content check to `snapshot`.
    pub fn check_content(&self, mut snapshot: IssueSnapshot, rules: &ContentRules) -> Result<IssueSnapshot> {
        let IssueSnapshot { tree_id, parents, holds, .. } = &mut snapshot;
        holds.extend(check_content(&self.tree, tree_id, parents, rules, Some(&self.lfs_path()))?);
        Ok(snapshot)
    }

    fn open_backup<'a>(&self, job: &'a ActiveJob) -> Backup<'a> {
        let base_objects = self.object_cache.objects_directory();
        let directory = self.object_cache.directory.with_file_name(BACKUP_DIRECTORY_NAME);
        Backup { directory, base_objects, base: &job.base, branch: &job.branch }
    }

    /// Commits `snapshot` as the unpushed work. A second call replaces the commit message.
    pub fn commit_snapshot(&self, snapshot: &IssueSnapshot, message: &str, author: &Author) -> Result<()> {
        let mut progress = WorkspaceProgress::read(&self.directory)?;
        if !snapshot.unresolved_conflicts.is_empty() {
            progress.active_job = progress.active_job.filter(|_| snapshot.is_changed);
            return progress.write(&self.directory);
        }
        let ActiveJob { branch, start, .. } = &snapshot.job;
        // Gates may have modified `.git` since the snapshot.
        git_dir::sanitize_git_dir(&self.tree, &self.object_cache, branch)?;
        let commit =
            || self.tree.commit_tree(&snapshot.tree_id, &snapshot.parents, message).with_author(author).read_oid();
        let unpushed_commit = snapshot.has_work.then(commit).transpose()?;
        let holds = if snapshot.has_work { snapshot.holds.clone() } else { Vec::new() };
        // The job stays active until every file has been captured, because a reset would delete the others.
        let active_job = progress.active_job.clone().filter(|_| !snapshot.is_complete);
        WorkspaceProgress { unpushed_commit: unpushed_commit.clone(), holds, active_job, ..progress }
            .write(&self.directory)?;
        if snapshot.is_complete {
            self.tree.reset_branch(branch, unpushed_commit.as_ref().unwrap_or(start))?;
        }
        Ok(())
    }

    /// Writes the unpushed commit to the bundle `file` and its new LFS objects to `lfs_directory`, unless there is no
    /// such commit or a merge in progress will replace it. Returns the holds of that commit.
    pub fn write_bundle(&self, file: &Path, lfs_directory: &Path) -> Result<Vec<Hold>> {
        const BUNDLE_REF: &str = "refs/loop/parcel";
        let WorkspaceProgress { unpushed_commit, holds, active_job, .. } = WorkspaceProgress::read(&self.directory)?;
        let Some(unpushed_commit) = unpushed_commit.filter(|_| active_job.is_none() || !holds.is_empty()) else {
            return Ok(Vec::new());
        };
        lfs::export_to_directory(&self.tree, &[&format!("{unpushed_commit}^!")], lfs_directory)?;
        self.tree.git(&["update-ref", BUNDLE_REF, &unpushed_commit.0]).run()?;
        let create = self.tree.git(&["bundle", "create", "--quiet"]).arg(file).arg(BUNDLE_REF);
        create.arg("--not").arg(format!("{unpushed_commit}^@")).run().map(|()| holds)
    }

    /// Makes the commit in the bundle `file` the unpushed work, with its `lfs_objects` and `holds`. Call `check_out` first.
    pub fn import_bundle(&self, file: &Path, lfs_objects: &[PathBuf], holds: Vec<Hold>) -> Result<()> {
        let commit = self.object_cache.open_temp_repo()?.unbundle(file)?;
        let parent_count = self.tree.get_parents(&commit)?.len();
        ensure!(matches!(parent_count, 1 | 2), "the bundle's commit has {parent_count} parents, expected 1 or 2");
        lfs::import_files(&self.tree, lfs_objects)?;
        let progress = WorkspaceProgress::read(&self.directory)?;
        WorkspaceProgress { unpushed_commit: Some(commit), holds, ..progress }.write(&self.directory)
    }

    /// Records that the changes of `pushed_commit` have been pushed.
    pub fn mark_pushed(&self, pushed_commit: &Oid) -> Result<()> {
        let progress = WorkspaceProgress::read(&self.directory)?;
        if progress.unpushed_commit.as_ref() == Some(pushed_commit) {
            WorkspaceProgress { unpushed_commit: None, ..progress }.write(&self.directory)?;
        }
        Ok(())
    }

    /// Records why the unpushed commit could not be pushed, so that the next job can fix it.
    pub fn record_push_failure(&self, reason: &str) -> Result<()> {
        let progress = WorkspaceProgress::read(&self.directory)?;
        if progress.unpushed_commit.is_some() {
            WorkspaceProgress { push_failure: Some(reason.into()), ..progress }.write(&self.directory)?;
        }
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        work_tree::remove_if_exists(&self.directory)
    }
}
