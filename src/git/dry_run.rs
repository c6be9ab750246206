//! Dry runs of a job's commit and push.

use anyhow::Result;
use tempfile::TempDir;

use super::{Git, Identity, ObjectCache, Remote, command::Repository, object_cache::TempBareRepo};
use crate::domain::model::Oid;

impl Git {
    /// Creates and discards a commit, signed if `identity` requires it.
    pub fn dry_run_commit(&self, identity: &Identity) -> Result<()> {
        self.with_temporary_commit(identity, |_, _| Ok(()))
    }

    /// Runs `git push --dry-run` for `branch`, which makes the server check push permission.
    pub fn dry_run_push(&self, identity: &Identity, remote: Remote, branch: &str) -> Result<()> {
        self.with_temporary_commit(identity, |repository, commit| {
            remote
                .build_command(repository, &["push", "--dry-run", "--quiet"])
                .arg(format!("{commit}:refs/heads/{branch}"))
                .run()
        })
    }

    fn with_temporary_commit(
        &self,
        identity: &Identity,
        action: impl FnOnce(&TempBareRepo, &Oid) -> Result<()>,
    ) -> Result<()> {
        let scratch = TempDir::new()?;
        let object_cache =
            ObjectCache::new(self.clone(), scratch.path().join("store"), &scratch.path().join("no-checkout"));
        let repository = object_cache.open_temp_repo()?;
        let tree = repository.git(&["mktree"]).input("").read_oid()?;
        action(&repository, &identity.create_commit(self, &repository, &tree, &[], "Rehearsal")?)
    }
}
