//! The production implementation of `Host`, `LeaseStore` and `Publisher`.

use std::{cell::OnceCell, collections::BTreeSet, path::PathBuf};

use secrecy::SecretString;
use tracing::warn;

use super::{Host, LeaseStore, Publisher, TickMode};
use crate::{
    agent::AgentRunner,
    context::AppContext,
    domain::{
        brake::BrakePolicy,
        config::{Author, Config, ProfileName},
        issues::{
            outbox::RenderedMessage,
            planner::{AgentAvailability, HostAvailability},
            state::{Lease, legacy_import::LegacyState},
        },
        model::{
            IssueNumber, LeaseId, RepoName, Time,
            job::{JobOrder, JobResult, PushResult},
        },
    },
    git::Git,
    github::{Origin, RepoMetadata},
    issue_job::{IssueJobRunner, JobArtifact},
    ledger::{FileLedgerStore, Ledger},
    notify,
    os::signals,
    sandbox,
    storage::{account::Account, disk, leases, legacy_state, repo_cache::RepoCache},
};

/// How long an unreadable usage record blocks new jobs. Unknown usage is never treated as zero.
const UNREADABLE_USAGE_BACKOFF: chrono::TimeDelta = chrono::TimeDelta::minutes(30);

pub struct LocalHost {
    pub(super) context: AppContext,
    /// The name that the user gave, which does not change when the repository is renamed.
    pub repo: RepoName,
    pub repo_cache: RepoCache,
    pub leases: leases::LeaseFiles,
    /// Directory of a job artifact that was copied from another host.
    pub artifact_directory: Option<PathBuf>,
    pub can_download_artifacts: bool,
    can_notify: OnceCell<bool>,
    ledger_store: FileLedgerStore,
}

impl LocalHost {
    pub fn new(context: AppContext, repo: RepoName) -> Self {
        let repo_cache = RepoCache::new(&context.home, &repo);
        Self {
            leases: leases::LeaseFiles::new(&repo_cache),
            ledger_store: FileLedgerStore::new(&context),
            repo_cache,
            context,
            repo,
            artifact_directory: None,
            can_download_artifacts: false,
            can_notify: OnceCell::new(),
        }
    }

    /// Returns a runner without a remote, for local operations.
    pub fn create_job_runner(&self) -> IssueJobRunner {
        IssueJobRunner::new(self.context.clone(), &self.repo, "")
    }

    /// Returns a runner whose remote is the checkout's origin, or `url` if the origin is a different repository.
    pub fn create_connected_job_runner(&self, url: &str) -> IssueJobRunner {
        let server = url::Url::parse(url).map(|url| url.origin()).ok();
        // The token is sent to HTTP remotes, so reject a mirror with the same name on another server.
        let is_same_repo = |remote: &String| match Origin::parse(remote) {
            _ if self.context.checkout_root.join(remote.trim_start_matches("file://")).is_dir() => true,
            Some(Origin { repo, server: remote_server }) => {
                repo.to_string().eq_ignore_ascii_case(&self.repo.to_string())
                    && Some(remote_server.origin()) == server
                    && (remote.contains("://") || remote.contains('@'))
            }
            None => false,
        };
        let origin = Git::new(&self.context.variables).get_origin_url(&self.context.checkout_root).filter(is_same_repo);
        IssueJobRunner::new(self.context.clone(), &self.repo, &origin.unwrap_or_else(|| format!("{url}.git")))
    }

    pub fn account(&self) -> Account {
        self.context.account()
    }

    fn load_artifact(&self, lease: &Lease) -> Option<JobArtifact> {
        let read_result = match &self.artifact_directory {
            Some(directory) => JobArtifact::read(directory).inspect_err(|error| warn!("{error:#}")),
            None => self.create_job_runner().find_artifact(lease.issue, &lease.id),
        };
        read_result.ok().filter(|artifact| artifact.order.lease == lease.id)
    }
}

fn ok_or_warn<T>(result: anyhow::Result<T>) -> Option<T> {
    result.inspect_err(|error| warn!("{error:#}")).ok()
}

impl Host for LocalHost {
    fn pinned_time(&self) -> Option<Time> {
        self.context.clock.is_overridden().then(|| self.context.clock.now())
    }

    fn generate_random_id(&self) -> String {
        uuid::Uuid::new_v4().simple().to_string()[20..].to_owned()
    }

    fn workflow_run_id(&self) -> Option<u64> {
        self.context.variables.get("GITHUB_RUN_ID")?.parse().ok()
    }

    fn open_ledger<'a>(&'a self, config: &'a Config) -> Ledger<'a> {
        Ledger::new(&self.ledger_store, (&self.repo).into(), config)
    }

    fn check_usage_brake(&self, profile: &ProfileName, mode: TickMode, now: Time) -> Option<(Time, String)> {
        let load_status = |context: AppContext| {
            let policy = BrakePolicy::from_config(&context.config);
            let policy = if mode == TickMode::ReserveOnly { policy.with_recorded_only() } else { policy };
            context.account().load_brake_status(&policy, now)
        };
        match self.context.with_profile(profile).and_then(load_status) {
            Ok(usage) => usage.decision.until().map(|until| (until, usage.to_string())),
            Err(error) => Some((now + UNREADABLE_USAGE_BACKOFF, format!("{error:#}"))),
        }
    }

    fn check_host_availability(&self) -> HostAvailability {
        // Storage is checked first, because the sandbox's check writes a file.
        let result = self.create_job_runner().check_storage().map_err(|error| (error, disk::STORAGE_REMEDY));
        match result
            .and_then(|()| sandbox::check_support(&self.context).map_err(|error| (error, sandbox::UNSUPPORTED_REMEDY)))
        {
            Ok(()) => HostAvailability::Available,
            Err((error, remedy)) => {
                HostAvailability::Unavailable { cause: format!("{error:#}"), remedy: remedy.into() }
            }
        }
    }

    fn check_agent_availability(&self, profile: &ProfileName, now: Time) -> AgentAvailability {
        let context = match self.context.with_profile(profile) {
            Ok(context) => context,
            Err(error) => return AgentAvailability::Unavailable(error.to_string()),
        };
        let usage = context.account().load_brake_status(&BrakePolicy::from_config(&context.config), now);
        let check_result = match usage.is_ok_and(|usage| usage.needs_probe) {
            true => AgentRunner::new(&context).probe_usage(&signals::create_shutdown_token()),
            false => AgentRunner::new(&context).find_agent_binary().map(drop),
        };
        check_result
            .map_or_else(|unavailable| AgentAvailability::Unavailable(unavailable.0), |()| AgentAvailability::Available)
    }

    fn load_legacy_state(&self) -> Result<Option<LegacyState>, String> {
        legacy_state::read_legacy_state(&self.context.checkout_root).map_err(|error| error.message)
    }

    fn mark_legacy_state_imported(&self) {
        ok_or_warn(legacy_state::mark_imported(&self.context.checkout_root));
    }

    fn can_notify(&self) -> bool {
        *self.can_notify.get_or_init(|| notify::is_configured(&self.context.config.notify, &self.context.variables))
    }

    fn notify(&self, event: &str, rendered: &RenderedMessage, url: &str) -> Result<(), String> {
        let AppContext { config, variables, redactor, .. } = &self.context;
        let (title, body) = (redactor.redact(&rendered.title), redactor.redact(&rendered.body));
        let message = notify::Notification {
            event: event.into(),
            title,
            body,
            url: Some(url.to_owned()).filter(|url| !url.is_empty()),
        };
        // The error may contain a path or host name, which must not be stored in the state.
        ok_or_warn(notify::send_notification(&config.notify, variables, &message))
            .ok_or_else(|| "a [notify] channel failed".into())
    }
}

impl LeaseStore for LocalHost {
    fn lock_lease(&self, lease: &LeaseId) {
        // Install the signal handlers, so that a signal stops the job gracefully and costs no attempt.
        signals::install_shutdown_handlers();
        ok_or_warn(self.leases.try_lock(lease));
    }

    fn release_lease(&self, lease: &LeaseId) {
        self.leases.close(lease);
    }

    fn recover_orphaned_lease(&self, lease: &LeaseId) -> bool {
        self.leases.try_lock_orphaned(lease)
    }

    fn save_summary(&self, lease: &LeaseId, summary: &str) {
        ok_or_warn(self.leases.write_summary(lease, summary));
    }

    fn load_summary(&self, lease: &LeaseId) -> Option<String> {
        self.leases.read_summary(lease)
    }
}

impl Publisher for LocalHost {
    fn list_unpublished_issues(&self) -> BTreeSet<IssueNumber> {
        self.create_job_runner().list_unpublished_workspaces().into_iter().map(|(issue, _)| issue).collect()
    }

    fn can_retry_push(&self, lease: &Lease) -> bool {
        self.create_job_runner().is_publishable(lease.issue, &lease.id)
    }

    fn can_download_artifacts(&self) -> bool {
        self.can_download_artifacts
    }

    fn load_job_result(&self, lease: &Lease) -> Option<(String, JobResult)> {
        let JobArtifact { order, result: mut job_result, .. } = self.load_artifact(lease)?;
        for text in job_result.gates.iter_mut().map(|gate| &mut gate.output_tail).chain([&mut job_result.summary]) {
            *text = self.context.redactor.redact(text);
        }
        job_result.report.sanitize(&|text| self.context.redactor.redact(text));
        Some((order.title, job_result))
    }

    fn push_job(
        &self,
        lease: &Lease,
        repo_metadata: &RepoMetadata,
        author: Author,
        token: &SecretString,
        may_push: &mut dyn FnMut() -> Result<(), String>,
    ) -> PushResult {
        let Some(mut artifact) = self.load_artifact(lease) else {
            return PushResult::Deferred { reason: "the job artifact (parcel.json) was not found".into() };
        };
        // The push target comes from the lease and the author from the caller, not from the untrusted artifact.
        let Lease { action, issue, pr, branch, head, base, .. } = lease.clone();
        artifact.order = JobOrder { action, issue, pr, branch, head, base, base_head: None, author, ..artifact.order };
        self.create_connected_job_runner(&repo_metadata.url).publish(&artifact, token, may_push)
    }
}
