//! Creates the state branch, on first arming or from the legacy shell loop's state.

use chrono::TimeDelta;
use tracing::{info, warn};

use super::{
    TickError,
    state_store::{StateStore, VersionedState},
};
use crate::{
    domain::{
        issues::state::{Arming, RepoState},
        model::{
            Oid,
            repo_snapshot::{BACKLOG, NEEDS_HUMAN},
        },
    },
    github::{RepoMetadata, StateResponse},
};

/// Returns the state in `response`. Without a state branch, creates one from the legacy state, or else armed for
/// `duration`.
pub(super) fn load_or_create_state(
    store: StateStore,
    response: StateResponse,
    duration: TimeDelta,
) -> Result<VersionedState, TickError> {
    let repo_metadata = response.metadata.clone();
    if let Some(versioned_state) = store.parse(response)? {
        return Ok(versioned_state);
    }
    let context = store.context();
    let new_state = || RepoState::new(repo_metadata.id.clone(), Arming::new(context.now, duration), context);
    let state = load_legacy_state(store, &repo_metadata)?.unwrap_or_else(new_state);
    initialize_repository(store, repo_metadata, state)
}

/// Returns the state in `response`. Without a state branch the loop is not armed, unless this checkout has legacy
/// state to import.
pub(super) fn load_or_import_state(
    store: StateStore,
    response: StateResponse,
    is_dry_run: bool,
) -> Result<VersionedState, TickError> {
    let repo_metadata = response.metadata.clone();
    if let Some(versioned_state) = store.parse(response)? {
        return Ok(versioned_state);
    }
    let state = load_legacy_state(store, &repo_metadata)?.ok_or(TickError::NotArmed)?;
    if is_dry_run {
        return Ok(VersionedState { repo_metadata, oid: Oid::default(), state });
    }
    let versioned_state = initialize_repository(store, repo_metadata, state)?;
    store.host.mark_legacy_state_imported();
    info!("imported the deadline and counters from .claude/state");
    Ok(versioned_state)
}

fn load_legacy_state(store: StateStore, repo_metadata: &RepoMetadata) -> Result<Option<RepoState>, TickError> {
    Ok(store
        .host
        .load_legacy_state()
        .map_err(TickError::LegacyStateUnreadable)?
        .map(|legacy_state| legacy_state.into_state(repo_metadata.id.clone(), store.context())))
}

fn initialize_repository(
    store: StateStore,
    repo_metadata: RepoMetadata,
    state: RepoState,
) -> Result<VersionedState, TickError> {
    let labels = [
        (&*store.config.queue.label, "0e8a16", "Queued for the loop"),
        (&*store.config.queue.plan_label, "5319e7", "The loop posts a plan for approval before it writes code"),
        (NEEDS_HUMAN, "d93f0b", "The loop waits for user action; remove this label to continue"),
        (BACKLOG, "c5def5", "Not for the loop to work on"),
    ];
    for (name, color, description) in labels {
        match store.github.create_label(name, color, description) {
            Err(error) if error.is_fatal() => return Err(error.into()),
            Err(error) => warn!("could not create the label {name}: {error}"),
            Ok(()) => {}
        }
    }
    match store.github.create_state(&repo_metadata.state_repo, &store.config.state.branch, &state.to_json())? {
        Some(oid) => Ok(VersionedState { repo_metadata, oid, state }),
        None => store.fetch(),
    }
}
