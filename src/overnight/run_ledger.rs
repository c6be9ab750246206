//! Selects where a run's jobs count toward `budget.daily_usd`: in the repository's loop state if it has one, and
//! otherwise in this machine's ledger alone.

use anyhow::{Result, anyhow};
use tracing::warn;

use crate::{
    context::AppContext,
    domain::{
        budget::{JobRequest, Refusal, RepositoryKey},
        config::Config,
        issues::{
            planner::StopCode,
            state::{RepoState, TickContext},
        },
        model::{LeaseId, RepoName, Usd},
        overnight::{LEDGER_CHECK, OvernightRun},
    },
    git::Git,
    github::GitHub,
    ledger::{FileLedgerStore, Ledger},
    os::{file_system::find_common_git_directory, log_error::LogError},
    storage::{config_files, repo_cache::RepoCache},
    tick::{self, Host, LocalHost, OVERVIEW_FILE, Overview, ReservedJob, Tick, TickError},
};

/// In the repository's cache: whether the last answer from GitHub had a loop state.
const HAS_STATE_FILE: &str = "has-state.json";

enum Backend {
    Local { store: FileLedgerStore, repository: RepositoryKey },
    Connected { github: Box<GitHub>, host: Box<LocalHost> },
}

pub(super) struct RunLedger {
    context: AppContext,
    backend: Backend,
    /// The user accepts that only this machine counts a job while the loop state is unavailable.
    is_state_optional: bool,
}

/// Returns the run's configuration with the current `[machine]` limits, which must also bind a run that has started.
pub(super) fn reload_machine_limits(context: &AppContext) -> Config {
    let machine_config = config_files::load_machine_config(&context.home).or_log("reload the machine's limits");
    let machine = machine_config.map_or_else(|| context.config.machine.clone(), |config| config.machine);
    Config { machine, ..context.config.clone() }
}

/// Returns the ledger's key for a checkout that has no GitHub repository. All worktrees of a repository share it.
pub(super) fn get_local_key(context: &AppContext) -> RepositoryKey {
    let git_directory = find_common_git_directory(&context.checkout_root);
    RepositoryKey(git_directory.canonicalize().unwrap_or(git_directory).display().to_string())
}

impl RunLedger {
    /// Sends no request. Without `budget.daily_usd`, no later call does either.
    pub fn open(context: &AppContext, run: &OvernightRun) -> Result<Self> {
        let context = AppContext { config: reload_machine_limits(context), ..context.clone() };
        let backend = match tick::resolve_endpoint(&context, run.metadata.repository.as_ref())? {
            Some(endpoint) if context.config.budget.daily_usd.is_some() => Backend::Connected {
                host: LocalHost::new(context.clone(), endpoint.repo.clone()).into(),
                github: tick::create_client(&context, endpoint)?.into(),
            },
            endpoint => Backend::Local {
                store: FileLedgerStore::new(&context),
                repository: endpoint.map_or_else(|| get_local_key(&context), |endpoint| (&endpoint.repo).into()),
            },
        };
        Ok(Self { context, backend, is_state_optional: run.has_waived(LEDGER_CHECK) })
    }

    pub fn config(&self) -> &Config {
        &self.context.config
    }

    pub fn ledger(&self) -> Ledger<'_> {
        match &self.backend {
            Backend::Local { store, repository } => Ledger::new(store, repository.clone(), self.config()),
            Backend::Connected { host, .. } => host.open_ledger(self.config()),
        }
    }

    /// The outer error means that a limit cannot be checked.
    pub fn reserve(&self, request: &JobRequest) -> Result<Result<ReservedJob, Refusal>> {
        match self.use_loop_state(|tick| tick.reserve_run_job(request)) {
            Ok(Some(result)) => return Ok(result),
            Ok(None) => {}
            Err(error) if self.is_state_optional => warn!("{error:#}"),
            Err(error) => return Err(error),
        }
        let reservation = self.ledger().reserve(request)?;
        Ok(reservation.map(|reservation| ReservedJob { id: request.id.clone(), reservation }))
    }

    /// If GitHub is unavailable, the next reservation or tick on this machine writes the cost to the loop state.
    pub fn settle(&self, id: &LeaseId, cost: Option<Usd>) -> Result<()> {
        self.ledger().settle(id, cost)?;
        if self.ledger().list_pending_settlements()?.iter().any(|settlement| settlement.id == *id) {
            self.use_loop_state(|tick| tick.publish_settlements()).or_log("settle the job in the loop state");
        }
        Ok(())
    }

    /// Returns `None` if the run does not count in a loop state.
    pub fn fetch_loop_state(&self) -> Result<Option<RepoState>> {
        self.use_loop_state(|tick| tick.fetch_state())
    }

    /// Returns the loop state that the last tick on this machine saw, if the run does not contact GitHub.
    pub fn load_cached_state(&self, repo: Option<&RepoName>) -> Option<RepoState> {
        let repo = repo.filter(|_| matches!(self.backend, Backend::Local { .. }))?;
        let mut state = RepoCache::new(&self.context.home, repo).load::<Overview>(OVERVIEW_FILE)?.state;
        let now = self.context.clock.now();
        state.advance_to(TickContext { config: self.config(), now, server_now: now, can_notify: false });
        Some(state)
    }

    /// Returns `None` if the run does not count in a loop state. Fails if it may have one that is unavailable.
    fn use_loop_state<T>(&self, operation: impl FnOnce(&Tick) -> Result<T, TickError>) -> Result<Option<T>> {
        let Backend::Connected { github, host } = &self.backend else { return Ok(None) };
        let had_state = host.repo_cache.load::<bool>(HAS_STATE_FILE);
        let value = match operation(&Tick::new(github, self.config(), &**host)) {
            Ok(value) => Some(value),
            Err(TickError::NotArmed) => None,
            Err(error @ TickError::GitHub(_)) if !self.may_have_state(host, had_state, &error) => return Ok(None),
            Err(error @ TickError::LedgerUnavailable(_)) => return Err(error.into()),
            Err(error) => {
                return Err(anyhow!("budget.daily_usd needs the loop state of {}: {}", host.repo, error.cause()));
            }
        };
        if had_state != Some(value.is_some()) {
            host.repo_cache.store(HAS_STATE_FILE, &value.is_some()).or_log("cache whether there is a loop state");
        }
        Ok(value)
    }

    /// A run needs no token, so a repository that this machine cannot read and has never seen armed has no state.
    fn may_have_state(&self, host: &LocalHost, had_state: Option<bool>, error: &TickError) -> bool {
        let state_ref = format!("refs/remotes/origin/{}", self.config().state.branch);
        had_state.unwrap_or(error.code() != StopCode::Unauthorized)
            || host.repo_cache.path().join(OVERVIEW_FILE).exists()
            || Git::new(&self.context.variables).has_ref(&self.context.checkout_root, &state_ref)
    }
}
