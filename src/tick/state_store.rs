//! Reads the state and updates it by compare-and-swap.

use tracing::debug;

use super::{Host, TickError};
use crate::{
    domain::{
        config::Config,
        issues::state::{RepoState, TickContext},
        model::{Oid, versioned::DecodeError},
    },
    github::{GitHub, RepoMetadata, StateResponse},
};

/// Maximum compare-and-swap attempts per update. Each conflict means that another writer committed.
pub(super) const MAX_CAS_ATTEMPTS: usize = 12;

/// GitHub's GraphQL API truncates file contents at 512 KB, so a larger state could not be read back.
pub(super) const MAX_STATE_BYTES: usize = 500_000;

/// The state at commit `oid`, advanced to the time when it was read.
#[derive(Debug, Clone)]
pub(super) struct VersionedState {
    pub repo_metadata: RepoMetadata,
    pub oid: Oid,
    pub state: RepoState,
}

/// The state branch of one repository.
#[derive(Clone, Copy)]
pub(super) struct StateStore<'a> {
    pub github: &'a GitHub,
    pub config: &'a Config,
    pub host: &'a dyn Host,
}

impl<'a> StateStore<'a> {
    /// Returns the context at the time of GitHub's latest response.
    pub fn context(&self) -> TickContext<'a> {
        let server_now = self.github.server_now();
        let now = self.host.pinned_time().unwrap_or(server_now);
        TickContext { config: self.config, now, server_now, can_notify: self.host.can_notify() }
    }

    /// `None` when there is no state branch.
    pub fn parse(
        &self,
        StateResponse { metadata: repo_metadata, blob: state_blob }: StateResponse,
    ) -> Result<Option<VersionedState>, TickError> {
        let Some(state_blob) = state_blob else { return Ok(None) };
        let text = state_blob.text.ok_or(DecodeError::Corrupt("it is missing, not text, or too large".into()).into());
        let parsed = text.and_then(|text| RepoState::parse(&text, &repo_metadata.id));
        let mut state = parsed.map_err(|source| TickError::StateUnreadable {
            state_repo: repo_metadata.state_repo.clone(),
            branch: self.config.state.branch.to_string(),
            source,
        })?;
        state.advance_to(self.context());
        Ok(Some(VersionedState { repo_metadata, oid: state_blob.oid, state }))
    }

    pub fn fetch(&self) -> Result<VersionedState, TickError> {
        self.parse(self.github.read_state(self.config)?)?.ok_or(TickError::NotArmed)
    }

    /// Returns true and updates `versioned_state` if `next_state` was committed, or false on a write conflict.
    pub fn commit(
        &self,
        versioned_state: &mut VersionedState,
        mut next_state: RepoState,
        commit_message: &str,
    ) -> Result<bool, TickError> {
        let write_id = self.host.generate_random_id();
        next_state.record_write(&write_id);
        let (branch, text) = (&self.config.state.branch, next_state.to_json());
        if text.len() > MAX_STATE_BYTES {
            return Err(TickError::StateTooLarge { queue_label: self.config.queue.label.to_string() });
        }
        let error = match self.github.compare_and_swap_state(
            &versioned_state.repo_metadata.state_repo,
            branch,
            &versioned_state.oid,
            &text,
            commit_message,
        ) {
            Ok(Some(oid)) => {
                (versioned_state.oid, versioned_state.state) = (oid, next_state);
                return Ok(true);
            }
            Ok(None) => {
                debug!(expected_oid = %versioned_state.oid, "lost the compare-and-swap for {commit_message:?}");
                return Ok(false);
            }
            Err(error) => error,
        };
        // The write may have succeeded although its response was lost.
        match self.fetch() {
            Ok(latest) if latest.state.contains_write(&write_id) => {
                *versioned_state = latest;
                Ok(true)
            }
            Ok(latest) if latest.state.sequence > versioned_state.state.sequence => {
                debug!(%error, latest_oid = %latest.oid, "lost the compare-and-swap for {commit_message:?}");
                Ok(false)
            }
            _ => Err(TickError::StateWriteFailed { branch: branch.to_string(), source: error }),
        }
    }

    /// Applies `update` to the latest state and commits it, retrying on write conflicts.
    pub fn update<T>(
        &self,
        versioned_state: &mut VersionedState,
        commit_message: &str,
        mut update: impl FnMut(&mut RepoState, TickContext) -> T,
    ) -> Result<T, TickError> {
        for _ in 0..MAX_CAS_ATTEMPTS {
            let mut next_state = versioned_state.state.clone();
            next_state.advance_to(self.context());
            let result = update(&mut next_state, self.context());
            if self.commit(versioned_state, next_state, commit_message)? {
                return Ok(result);
            }
            *versioned_state = self.fetch()?;
        }
        Err(TickError::Contention)
    }
}
