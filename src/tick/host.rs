//! The interfaces between a tick and the host that it runs on.

use std::collections::BTreeSet;

use secrecy::SecretString;

use crate::{
    domain::{
        config::{Author, Config, ProfileName},
        issues::{
            outbox::RenderedMessage,
            planner::{AgentAvailability, HostAvailability},
            state::{Lease, legacy_import::LegacyState},
        },
        model::{
            IssueNumber, ItemNumber, LeaseId, Time,
            job::{JobResult, PushResult},
        },
    },
    github::RepoMetadata,
    ledger::Ledger,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TickMode {
    /// Writes nothing. Always fetches the details of the given item, regardless of its queue position.
    DryRun(Option<ItemNumber>),
    /// Reserves leases, and leaves execution to another process.
    ReserveOnly,
    Execute,
}

/// The environment, usage record, agent and notification channels of a host.
pub trait Host {
    /// The time from `LOOP_NOW`, which overrides GitHub server time.
    fn pinned_time(&self) -> Option<Time>;
    fn generate_random_id(&self) -> String;
    fn workflow_run_id(&self) -> Option<u64>;
    fn open_ledger<'a>(&'a self, config: &'a Config) -> Ledger<'a>;

    /// Returns the end time and reason of the usage brake of the account of `profile`, if it is active. Never probes usage.
    fn check_usage_brake(&self, profile: &ProfileName, mode: TickMode, now: Time) -> Option<(Time, String)>;
    /// Checks that a job can run here. Called only when one is about to be reserved.
    fn check_host_availability(&self) -> HostAvailability;
    /// Checks the agent, and probes usage if there is no fresh reading.
    fn check_agent_availability(&self, profile: &ProfileName, now: Time) -> AgentAvailability;

    /// Returns the legacy shell loop's state, unless it has been imported.
    fn load_legacy_state(&self) -> Result<Option<LegacyState>, String>;
    fn mark_legacy_state_imported(&self);

    fn can_notify(&self) -> bool;
    fn notify(&self, event: &str, rendered: &RenderedMessage, url: &str) -> Result<(), String>;
}

/// The host-local data of leases.
pub trait LeaseStore {
    /// Marks `lease` as in progress until `release_lease` is called or this process exits.
    fn lock_lease(&self, lease: &LeaseId);
    fn release_lease(&self, lease: &LeaseId);
    /// Returns true, and acquires the lock, if the local process that held `lease` has died.
    fn recover_orphaned_lease(&self, lease: &LeaseId) -> bool;

    /// Stores a job's Markdown summary on this host for use in notices, because the state is public.
    fn save_summary(&self, lease: &LeaseId, summary: &str);
    fn load_summary(&self, lease: &LeaseId) -> Option<String>;
}

/// Access to the work that jobs left on a host.
pub trait Publisher {
    fn list_unpublished_issues(&self) -> BTreeSet<IssueNumber>;
    /// Returns true if the artifact of the settled `lease` is available, and its work has not been discarded.
    fn can_retry_push(&self, lease: &Lease) -> bool;
    /// Returns true if a workflow downloads the artifacts of earlier workflow runs for this tick's jobs and retries.
    fn can_download_artifacts(&self) -> bool;
    /// Returns the issue title from the job's spec, and the job's result. Both are untrusted.
    fn load_job_result(&self, lease: &Lease) -> Option<(String, JobResult)>;
    /// Pushes the job's work. Calls `may_push` immediately before, and defers the push if that fails.
    fn push_job(
        &self,
        lease: &Lease,
        repo_metadata: &RepoMetadata,
        author: Author,
        token: &SecretString,
        may_push: &mut dyn FnMut() -> Result<(), String>,
    ) -> PushResult;
}
