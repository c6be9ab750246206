//! A workspace made from a local repository, for work that needs no remote.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    Git, Identity,
    checkout::Checkout,
    command::Repository,
    content::check_content,
    external::{self, lfs, submodules},
    snapshot::{self, BACKUP_DIRECTORY_NAME, Backup, Baseline, Record},
    work_tree::{self, WorkTree},
};
use crate::{
    domain::{
        content::ContentRules,
        model::{Oid, hold::Hold},
    },
    os::files,
};

const START_REF: &str = "refs/loop/start";
/// The controller's last commit. Tracked separately because the agent may move the branch.
const TIP_REF: &str = "refs/loop/tip";
const FETCH_ARGS: [&str; 5] = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];

pub struct OvernightWorkspace {
    tree: WorkTree,
    checkout: PathBuf,
    branch: String,
    start: Oid,
    object_format: String,
}

/// The workspace's files at one moment.
pub struct OvernightSnapshot {
    tree_id: Oid,
    pub holds: Vec<Hold>,
    pub ignored_new_paths: Vec<String>,
    /// Each names work that is only in the backup repository.
    pub backup_notes: Vec<String>,
}

impl OvernightWorkspace {
    /// Opens the workspace in `directory` unchanged, or creates it: at `branch` if `checkout` has that branch, and
    /// otherwise at the revision `start`.
    pub fn open(git: &Git, checkout: &Path, directory: &Path, branch: &str, start: &str) -> Result<Self> {
        if !directory.join(".git").exists() {
            create_workspace(git, checkout, directory, branch, start)?;
        }
        let tree = WorkTree { git: git.clone(), path: directory.to_owned() };
        let object_format =
            git.command_with_user_config(checkout, &["rev-parse", "--show-object-format"]).read_text()?;
        tree.reinitialize(&object_format)?;
        tree.remove_stale_locks(branch)?;
        let start = tree.resolve(START_REF)?.with_context(|| format!("{} is not a workspace", directory.display()))?;
        tree.copy_ignore_rules(checkout)?;
        tree.configure_committer(&git.resolve_identity(&Default::default(), checkout).author)?;
        snapshot::record_initial_refs(&tree)?;
        external::check_out_from_checkout(&tree, checkout, &start.0, true)?;
        Ok(Self { tree, checkout: checkout.to_owned(), branch: branch.into(), start, object_format })
    }

    pub fn path(&self) -> &Path {
        &self.tree.path
    }

    /// The user's commit, on which the work began.
    pub fn start(&self) -> &Oid {
        &self.start
    }

    pub fn head(&self) -> Result<Oid> {
        self.tree.resolve(TIP_REF)?.context("refs/loop/tip is missing from the workspace")
    }

    /// Runs `setup`. What it changes stays out of the commits, unless an agent changes it too.
    pub fn track_setup<T>(&self, setup: impl FnOnce() -> T) -> Result<T> {
        let run_and_sanitize = || {
            let result = setup();
            self.sanitize().map(|()| result)
        };
        snapshot::track_setup(&self.tree, || submodules::track_setup(&self.tree, run_and_sanitize))
    }

    /// Must precede any other git command after a job has run.
    pub fn sanitize(&self) -> Result<()> {
        self.tree.reinitialize(&self.object_format)
    }

    /// Captures the files that the task left. `is_finished` is true if the agent exited by itself.
    pub fn take_snapshot(&self, is_finished: bool) -> Result<OvernightSnapshot> {
        self.sanitize()?;
        let submodule_holds = submodules::prepare_snapshot(&self.tree)?;
        let (head, branch, base) = (&self.head()?, self.branch.as_str(), &self.start);
        let objects = self.user_checkout().git(&["rev-parse", "--git-path", "objects"]).read_text()?;
        let directory = self.path().with_file_name(BACKUP_DIRECTORY_NAME);
        let backup = Backup { directory, base_objects: self.checkout.join(objects), base, branch };
        let baseline = Baseline { branch, start: head, head, base, has_conflicts: false, is_finished, backup };
        let snapshot::Snapshot { tree_id, holds, ignored_new_paths, backup_notes, .. } =
            snapshot::take_snapshot(&self.tree, &baseline)?;
        let (tree_id, pointer_holds) = external::check_snapshot(&self.tree, tree_id, std::slice::from_ref(head))?;
        let holds = [holds, submodule_holds, pointer_holds].concat();
        Ok(OvernightSnapshot { tree_id, holds, ignored_new_paths, backup_notes })
    }

    pub fn check_content(&self, snapshot: &OvernightSnapshot, rules: &ContentRules) -> Result<Vec<Hold>> {
        check_content(&self.tree, &snapshot.tree_id, &[self.head()?], rules, Some(&self.tree.git_path("lfs")))
    }

    /// Squashes all changes since the last commit, including the agent's own commits, into one commit.
    pub fn commit_snapshot(
        &self,
        snapshot: OvernightSnapshot,
        message: &str,
        identity: &Identity,
    ) -> Result<Option<Oid>> {
        self.sanitize()?;
        let (head, tree_id) = (self.head()?, snapshot.tree_id);
        let is_changed = tree_id != self.tree.get_tree(&head)?;
        let create_commit =
            || identity.create_commit(&self.tree.git, &self.tree, &tree_id, std::slice::from_ref(&head), message);
        let new_commit = is_changed.then(create_commit).transpose()?;
        let tip = new_commit.as_ref().unwrap_or(&head);
        self.tree.git(&["update-ref", TIP_REF, &tip.0]).run()?;
        self.tree.reset_branch(&self.branch, tip)?;
        Record::BackupNotes.write(&self.tree, [])?;
        Ok(new_commit)
    }

    /// Discards all changes since the last commit, except ignored files.
    pub fn discard_changes(&self) -> Result<()> {
        self.sanitize()?;
        self.tree.remove_stale_locks(&self.branch)?;
        self.restore(&self.head()?)?;
        snapshot::record_build_output(&self.tree)
    }

    fn restore(&self, commit: &Oid) -> Result<()> {
        submodules::remove_submodules(&self.tree)?;
        self.tree.restore(&self.branch, commit)?;
        external::check_out_from_checkout(&self.tree, &self.checkout, &self.start.0, true)
    }

    /// Creates or fast-forwards the branch in the user's repository. Fails if the user has it checked out or has
    /// committed to it.
    pub fn export_branch(&self) -> Result<()> {
        if self.get_exported_head()? == Some(self.head()?) { Ok(()) } else { self.export_to(&self.branch) }
    }

    /// Exports to `branch` and continues under that name, leaving the old branch unchanged.
    pub fn export_as(&mut self, branch: &str) -> Result<()> {
        self.export_to(branch).map(|()| self.branch = branch.into())
    }

    fn export_to(&self, branch: &str) -> Result<()> {
        lfs::export_to_checkout(&self.tree, &[&format!("{START_REF}..{TIP_REF}")], &self.checkout)?;
        let fetch = self.tree.git.command_with_user_config(&self.checkout, &FETCH_ARGS).arg(self.path());
        fetch.arg(format!("{TIP_REF}:refs/heads/{branch}")).run()
    }

    fn user_checkout(&self) -> Checkout<'_> {
        Checkout { git: &self.tree.git, path: &self.checkout }
    }

    fn get_exported_head(&self) -> Result<Option<Oid>> {
        self.user_checkout().resolve(&format!("refs/heads/{}", self.branch))
    }

    /// Fast-forwards to commits that the user added on top of the branch. Returns true if it did. The work tree must be
    /// clean.
    pub fn fast_forward_from_checkout(&self) -> Result<bool> {
        let (workspace_head, user_head) = (self.head()?, self.get_exported_head()?);
        // The check fails if `workspace_head` has not been exported to the user's repository.
        let is_descendant =
            |user_head: &Oid| self.user_checkout().is_ancestor(&workspace_head, user_head).unwrap_or(false);
        let Some(user_head) = user_head.filter(|user_head| *user_head != workspace_head && is_descendant(user_head))
        else {
            return Ok(false);
        };
        self.tree.git(&FETCH_ARGS).arg(&self.checkout).arg(&user_head.0).run()?;
        // Update the files before `TIP_REF`: otherwise, after a crash, the next commit would revert the user's changes.
        self.restore(&user_head)?;
        self.tree.git(&["update-ref", TIP_REF, &user_head.0]).run().map(|()| true)
    }

    pub fn remove(self) -> Result<()> {
        work_tree::remove_if_exists(self.path())
    }
}

/// The clone copies its objects: through a hard link, a job could change those of `checkout`.
fn create_workspace(git: &Git, checkout: &Path, directory: &Path, branch: &str, start: &str) -> Result<()> {
    let resolve = |name: &str| {
        git.command_with_user_config(checkout, &["rev-parse", "--quiet", "--verify", "--end-of-options", name])
            .read_optional_oid()
    };
    let head = resolve(&format!("{start}^{{commit}}")).ok().flatten();
    let head =
        head.with_context(|| format!("{} is not a git repository with a commit at {start}", checkout.display()))?;
    let exported_head = resolve(&format!("refs/heads/{branch}"))?;
    let find_merge_base =
        |tip: &Oid| git.command_with_user_config(checkout, &["merge-base", &head.0, &tip.0]).read_optional_oid();
    let start = exported_head.as_ref().map(find_merge_base).transpose()?.flatten().unwrap_or(head);
    let tip = exported_head.as_ref().unwrap_or(&start);

    let parent = directory.parent().context("a workspace needs a parent directory")?;
    files::create_directory(parent)?;
    let staging_directory = TempDir::new_in(parent)?;
    let tree = WorkTree::clone_repository(git, checkout, staging_directory.path(), &["--no-hardlinks"])?;
    tree.restore(branch, tip)?;
    tree.git(&["update-ref", "--stdin"])
        .input(format!("update {START_REF} {start}\nupdate {TIP_REF} {tip}\n"))
        .run()?;
    fs::rename(staging_directory.path(), directory).with_context(|| format!("cannot create {}", directory.display()))
}
