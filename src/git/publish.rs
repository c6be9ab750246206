//! Pushes the changes in a bundle. Only its tree and message are used: the commit is recreated here, without a
//! checkout.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{
    Branches, Identity, ObjectCache, Remote, RemoteErrorKind, command::Repository, content::check_content,
    external::lfs, object_cache::TempBareRepo, rebase::RebaseOptions, remote::is_object_id,
};
use crate::domain::{
    content::ContentRules,
    model::{Oid, hold::Hold, job::PushResult},
};

/// A push is retried after a concurrent push, a lost response or a workflow change on the base.
const MAX_PUSH_ATTEMPTS: usize = 3;

/// The destination of a push, and the restrictions on its content.
pub struct PushOptions<'a> {
    pub remote: Remote<'a>,
    pub branches: Branches<'a>,
    /// True if the work branch did not exist when the job started.
    pub is_new_branch: bool,
    pub identity: &'a Identity,
    /// The files of the LFS objects to upload first.
    pub lfs_objects: &'a [PathBuf],
    pub content_rules: &'a ContentRules,
    /// Makes the bundle's commit message safe to publish.
    pub sanitize_message: &'a dyn Fn(&str) -> String,
}

impl ObjectCache {
    /// Returns the bundle's commit and the push result. `check_push_allowed` is called just before each push.
    pub fn publish(
        &self,
        bundle: &Path,
        options: &PushOptions,
        check_push_allowed: &mut dyn FnMut() -> Result<(), String>,
    ) -> Result<(Oid, PushResult)> {
        let PushOptions { remote, branches, .. } = *options;
        branches.validate()?;
        let repository = self.open_temp_repo()?;
        let mut heads = remote.fetch(&repository, branches)?;
        let commit = repository.unbundle(bundle)?;
        let message = (options.sanitize_message)(&repository.get_message(&commit)?);
        let mut attempt_count = 0;
        let mut rebase_options = RebaseOptions { is_new_branch: options.is_new_branch, updates_base: false };
        loop {
            let (tree_id, parents) = repository.rebase_onto_head(&commit, &heads, rebase_options)?;
            if parents.len() == 1 && tree_id == repository.get_tree(&parents[0])? {
                // If the branch has moved, an earlier push of this commit succeeded.
                let head = heads.head.filter(|head| {
                    repository.get_parents(&commit).is_ok_and(|commit_parents| commit_parents[0] != *head)
                });
                let push_result = match head {
                    Some(head) if tree_id != repository.get_tree(&commit)? => PushResult::PushedOnNewBase { head },
                    Some(head) => PushResult::Pushed { head },
                    None => PushResult::Unchanged,
                };
                return Ok((commit, push_result));
            }
            let holds = check_content(&repository, &tree_id, &parents, options.content_rules, None)?;
            if !holds.is_empty() {
                return Ok((commit, PushResult::Held { holds }));
            }
            let head = options
                .identity
                .create_commit(&self.git, &repository, &tree_id, &parents, &message)
                .map_err(|error| RemoteErrorKind::Configuration.wrap_error(&error))?;
            lfs::upload_objects(self, remote, &heads.base, options.lfs_objects)?;
            check_push_allowed().map_err(anyhow::Error::msg)?;
            let pushed = match tree_id != repository.get_tree(&commit)? {
                true => PushResult::PushedOnNewBase { head: head.clone() },
                false => PushResult::Pushed { head: head.clone() },
            };
            let Err(push_error) = remote.push(&repository, &head, branches.work_branch) else {
                return Ok((commit, pushed));
            };
            attempt_count += 1;
            let Ok(latest_heads) = remote.fetch(&repository, branches) else { return Err(push_error) };
            if latest_heads.head.as_ref() == Some(&head) {
                return Ok((commit, pushed));
            }
            let can_retry = match RemoteErrorKind::from_error(&push_error) {
                Some(RemoteErrorKind::Transient) => true,
                Some(RemoteErrorKind::WorkflowPermission) => {
                    rebase_options.updates_base = true;
                    !parents.contains(&latest_heads.base)
                }
                _ => latest_heads.head != heads.head,
            };
            if !can_retry || attempt_count == MAX_PUSH_ATTEMPTS {
                return Err(push_error);
            }
            heads = latest_heads;
        }
    }

    /// Applies `rules` to the commit in `bundle`, which was created on this machine.
    pub fn check_bundle(&self, bundle: &Path, lfs_storage: &Path, rules: &ContentRules) -> Result<Vec<Hold>> {
        let repository = self.open_temp_repo()?;
        let commit = repository.unbundle(bundle)?;
        check_content(&repository, &commit, &repository.get_parents(&commit)?, rules, Some(lfs_storage))
    }
}

impl TempBareRepo<'_> {
    pub(super) fn unbundle(&self, bundle: &Path) -> Result<Oid> {
        let output = self.git(&["bundle", "unbundle"]).arg(bundle).read_text()?;
        let commit = output.split(' ').next().filter(|id| is_object_id(id) && output.lines().count() == 1);
        let commit = Oid(commit.context("the bundle must hold exactly one branch")?.into());
        // `read-tree` rejects paths such as `.git/config` and `../x`.
        self.git(&["read-tree", &format!("{commit}^{{commit}}")]).run()?;
        Ok(commit)
    }
}
