//! A fake host for in-process ticks, with scripted job results.

use std::{
    cell::{RefCell, RefMut},
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use super::{FakeGitHub, LOOP_LOGIN, MemoryLedgerStore, REPO, capture_log};
use chrono::TimeDelta;
use loop_tick::{
    domain::{
        budget::RepositoryKey,
        config::{self, Author, Config, ConfigFormat, ConfigSource},
        issues::{
            outbox::RenderedMessage,
            planner::{AgentAvailability, HostAvailability},
            state::{HistoryEntry, Lease, legacy_import::LegacyState},
        },
        model::{
            IssueNumber, LeaseId, Oid, ProfileName, Time, Usd,
            job::{GateResult, JobOrder, JobResult, JobStatus, PushResult},
            repo_snapshot::IssueRef,
            report::AgentReport,
        },
    },
    github::RepoMetadata,
    ledger::Ledger,
    tick::{Host, LeaseStore, Publisher, ResultSource, Tick, TickDecision, TickError, TickMode},
};
use secrecy::SecretString;

/// Parses `toml` as the contents of `loop.toml`.
#[track_caller]
pub fn parse_config(toml: &str) -> Config {
    config::parse(&[ConfigSource { name: "loop.toml".into(), format: ConfigFormat::Toml, text: toml.into() }]).unwrap()
}

/// The scripted result of a job.
#[derive(Debug, Clone, PartialEq)]
pub struct FakeJob {
    pub status: JobStatus,
    pub change: WorkspaceChange,
    pub cost: Option<Usd>,
    pub summary: String,
    pub report: AgentReport,
    pub gates: Vec<GateResult>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WorkspaceChange {
    None,
    Commit,
    /// A commit that touches `agent.protected_paths`.
    Protected,
    /// A commit whose push fails.
    Unpushable,
    /// A commit whose first push is refused for a reason other than its content.
    RefusedOnce,
}

impl FakeJob {
    /// A job that commits, passes its gates and costs $0.
    pub fn successful() -> Self {
        Self::with_status(JobStatus::Done).with_change(WorkspaceChange::Commit)
    }

    /// A job that ends with the given status, makes no change and costs $0.
    pub fn with_status(status: JobStatus) -> Self {
        Self {
            status,
            change: WorkspaceChange::None,
            cost: Some(Usd::ZERO),
            summary: String::new(),
            report: AgentReport::default(),
            gates: Vec::new(),
        }
    }

    pub fn with_change(self, change: WorkspaceChange) -> Self {
        Self { change, ..self }
    }

    pub fn with_cost(self, dollars: f64) -> Self {
        Self { cost: Some(serde_json::from_value(dollars.into()).unwrap()), ..self }
    }

    /// `result` is the contents of `LOOP_RESULT_FILE`.
    pub fn with_report(self, result: &serde_json::Value) -> Self {
        Self { report: AgentReport::parse(&result.to_string()), ..self }
    }

    pub fn with_passed_gate(self, command: &str) -> Self {
        Self { gates: vec![GateResult { command: command.into(), passed: true, output_tail: String::new() }], ..self }
    }

    pub fn with_summary(self, summary: &str) -> Self {
        Self { summary: summary.into(), ..self }
    }
}

pub struct FakeHost {
    pub github: FakeGitHub,
    /// The login that the host's token belongs to.
    pub login: String,
    pub ledger_store: MemoryLedgerStore,
    /// Identifies the repository in `ledger_store`, which hosts on one machine share.
    pub repository: RepositoryKey,
    state: Rc<RefCell<FakeHostState>>,
}

/// Host-local state, which tests read and modify directly.
#[derive(Default)]
pub struct FakeHostState {
    /// If set, the host behaves as if `LOOP_NOW` were GitHub's time plus this offset.
    pub clock_skew: Option<TimeDelta>,
    pub workflow_run: Option<u64>,
    /// The time until which the local usage brake of `[agent]` is active.
    pub braked_until: Option<Time>,
    /// The reason that `[agent]` is unavailable, if it is.
    pub agent_error: Option<String>,
    pub probe_count: usize,
    pub legacy_state: Option<LegacyState>,
    pub can_notify: bool,
    /// The event name and title of each notification sent.
    pub notifications: Vec<(String, String)>,
    pub warnings: Vec<String>,
    pub unpublished_issues: BTreeSet<IssueNumber>,
    /// If set, every push has this result.
    pub push_failure: Option<PushResult>,
    pub watched_issues: Vec<IssueRef>,
    pub held_leases: BTreeSet<LeaseId>,
    pub abandoned_leases: BTreeSet<LeaseId>,
    pub artifacts: BTreeMap<LeaseId, (String, FakeJob)>,
    summaries: BTreeMap<LeaseId, String>,
}

impl FakeHost {
    pub fn new(github: &FakeGitHub) -> Self {
        Self {
            github: github.clone(),
            login: LOOP_LOGIN.into(),
            ledger_store: MemoryLedgerStore::new(github),
            repository: RepositoryKey(REPO.into()),
            state: Rc::default(),
        }
    }

    pub fn state(&self) -> RefMut<'_, FakeHostState> {
        self.state.borrow_mut()
    }

    /// Runs `command` as a new process would: `host.with_tick(&config, |tick| tick.arm(duration))`.
    pub fn with_tick<T>(&self, config: &Config, command: impl FnOnce(&Tick) -> T) -> T {
        let state = self.state.clone();
        let record_warning =
            move |level, line| state.borrow_mut().warnings.extend((level == tracing::Level::WARN).then_some(line));
        capture_log(record_warning, || command(&Tick::new(&self.github.create_client(&self.login), config, self)))
    }

    /// Plans and executes one tick. Pass the dispatched job specs to [`Self::execute_job`] and [`Self::finish_job`].
    pub fn run_tick(&self, config: &Config, mode: TickMode) -> Result<TickDecision, TickError> {
        let watched_issues = self.state().watched_issues.clone();
        self.with_tick(config, |tick| {
            let mut decision = tick.decide(mode, &watched_issues)?;
            if !matches!(mode, TickMode::DryRun(_)) {
                tick.apply_decision(&mut decision);
                self.state().watched_issues = decision.plan.watched_refs.clone();
            }
            Ok(decision)
        })
    }

    /// Simulates the agent: stores `job` on this host as the result of `spec`.
    pub fn execute_job(&self, spec: &JobOrder, job: FakeJob) {
        self.state().unpublished_issues.extend((job.change != WorkspaceChange::None).then_some(spec.issue));
        self.state().artifacts.insert(spec.lease.clone(), (spec.title.clone(), job));
    }

    pub fn finish_job(&self, config: &Config, spec: &JobOrder) -> Result<Option<HistoryEntry>, TickError> {
        self.with_tick(config, |tick| tick.finish_job(&spec.lease, ResultSource::Artifact))
    }

    /// Simulates the death of all processes on this host. Its files remain.
    pub fn simulate_crash(&self) {
        let FakeHostState { held_leases: held, abandoned_leases: abandoned, .. } = &mut *self.state();
        abandoned.append(held);
        self.ledger_store.release_locks();
    }
}

impl Host for FakeHost {
    fn pinned_time(&self) -> Option<Time> {
        self.state().clock_skew.map(|clock_skew| self.github.now() + clock_skew)
    }

    fn generate_random_id(&self) -> String {
        format!("{:012x}", self.github.repo().next_id())
    }

    fn workflow_run_id(&self) -> Option<u64> {
        self.state().workflow_run
    }

    fn open_ledger<'a>(&'a self, config: &'a Config) -> Ledger<'a> {
        Ledger::new(&self.ledger_store, self.repository.clone(), config)
    }

    fn check_usage_brake(&self, profile: &ProfileName, _: TickMode, now: Time) -> Option<(Time, String)> {
        let until = self.state().braked_until.filter(|until| profile.is_default() && now < *until)?;
        Some((until, "the five-hour window is past brake.brake_at".into()))
    }

    fn check_host_availability(&self) -> HostAvailability {
        HostAvailability::Available
    }

    fn check_agent_availability(&self, profile: &ProfileName, _: Time) -> AgentAvailability {
        self.state().probe_count += 1;
        self.state()
            .agent_error
            .clone()
            .filter(|_| profile.is_default())
            .map_or(AgentAvailability::Available, AgentAvailability::Unavailable)
    }

    fn load_legacy_state(&self) -> Result<Option<LegacyState>, String> {
        Ok(self.state().legacy_state.clone())
    }

    fn mark_legacy_state_imported(&self) {
        self.state().legacy_state = None;
    }

    fn can_notify(&self) -> bool {
        self.state().can_notify
    }

    fn notify(&self, event: &str, message: &RenderedMessage, _: &str) -> Result<(), String> {
        self.state().notifications.push((event.into(), message.title.clone()));
        Ok(())
    }
}

impl LeaseStore for FakeHost {
    fn lock_lease(&self, lease: &LeaseId) {
        self.state().held_leases.insert(lease.clone());
    }

    fn release_lease(&self, lease: &LeaseId) {
        self.state().held_leases.remove(lease);
        let is_pending = self.github.get_state().find_pending_push(lease).is_some();
        self.state().artifacts.retain(|id, _| id != lease || is_pending);
    }

    fn recover_orphaned_lease(&self, lease: &LeaseId) -> bool {
        let FakeHostState { held_leases: held, abandoned_leases: abandoned, .. } = &mut *self.state();
        abandoned.take(lease).map(|lease| held.insert(lease)).is_some()
    }

    fn save_summary(&self, lease: &LeaseId, summary: &str) {
        self.state().summaries.insert(lease.clone(), summary.into());
    }

    fn load_summary(&self, lease: &LeaseId) -> Option<String> {
        self.state().summaries.get(lease).cloned()
    }
}

impl Publisher for FakeHost {
    fn list_unpublished_issues(&self) -> BTreeSet<IssueNumber> {
        self.state().unpublished_issues.clone()
    }

    fn can_retry_push(&self, lease: &Lease) -> bool {
        self.state().artifacts.contains_key(&lease.id)
    }

    fn can_download_artifacts(&self) -> bool {
        false
    }

    fn load_job_result(&self, lease: &Lease) -> Option<(String, JobResult)> {
        let (title, FakeJob { status, cost, summary, report, gates, .. }) =
            self.state().artifacts.get(&lease.id)?.clone();
        Some((title, JobResult { cost, report, gates, ..JobResult::without_agent(status, summary) }))
    }

    fn push_job(
        &self,
        lease: &Lease,
        _: &RepoMetadata,
        _: Author,
        _: &SecretString,
        may_push: &mut dyn FnMut() -> Result<(), String>,
    ) -> PushResult {
        if let Some(push_failure) = self.state().push_failure.clone() {
            return push_failure;
        }
        let change = self.state().artifacts[&lease.id].1.change;
        let has_unpublished_work = self.state().unpublished_issues.contains(&lease.issue);
        match change {
            WorkspaceChange::Protected => {
                let (path, reason) = (".github/workflows/ci.yml".into(), "matches agent.protected_paths".into());
                PushResult::Held {
                    holds: vec![loop_tick::domain::model::hold::Hold { path, reason, is_fixable_by_agent: false }],
                }
            }
            WorkspaceChange::Unpushable => PushResult::Deferred { reason: "the remote refused the push".into() },
            WorkspaceChange::RefusedOnce => {
                self.state().artifacts.get_mut(&lease.id).unwrap().1.change = WorkspaceChange::Commit;
                PushResult::Refused { reason: "the remote returned 403".into() }
            }
            WorkspaceChange::None if !has_unpublished_work => PushResult::Unchanged,
            // A repeated `finish` finds the commit already pushed.
            WorkspaceChange::Commit if !has_unpublished_work => match self.github.get_branch_head(&lease.branch) {
                Some(head) => PushResult::Pushed { head: Oid(head) },
                None => PushResult::Unchanged,
            },
            WorkspaceChange::Commit | WorkspaceChange::None => match may_push() {
                Err(reason) => PushResult::Deferred { reason },
                Ok(()) => {
                    self.state().unpublished_issues.remove(&lease.issue);
                    PushResult::Pushed { head: Oid(self.github.push_commit(&self.login, &lease.branch)) }
                }
            },
        }
    }
}
