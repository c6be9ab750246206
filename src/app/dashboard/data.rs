//! The state of the loop, the account and the overnight runs at one point in time.

use chrono::TimeDelta;

use crate::{
    app::totals::SpendingTotals,
    context::AppContext,
    domain::{
        brake::{BrakePolicy, BrakeStatus, UsageWindow},
        config::Config,
        issues::planner::{ItemStatus, StopCode, StopReason},
        model::{RepoName, Time, TimeZone},
        overnight::OvernightRun,
    },
    os::log_error::LogError,
    overnight::{EventLog, RunListing},
    storage::{account::UsageSample, repo_cache::TickLogEntry},
    tick::Overview,
};

pub struct DashboardData {
    /// GitHub's time, which the shared state uses.
    pub now: Time,
    /// The local time, which the tick log, usage records and overnight runs use.
    pub machine_now: Time,
    /// The period of the recent activity section.
    pub report_period: TimeDelta,
    pub config: Config,
    pub repo: Option<RepoName>,
    pub overview: Option<Overview>,
    pub totals: Option<SpendingTotals>,
    /// The reason why `overview` is missing or stale.
    pub fetch_error: Option<StopReason>,
    /// This machine's tick log, oldest first.
    pub ticks: Vec<TickLogEntry>,
    pub accounts: Vec<AccountData>,
    pub overnight_runs: Vec<OvernightRunData>,
}

impl DashboardData {
    pub fn timezone(&self) -> TimeZone {
        self.config.budget.timezone
    }

    pub fn is_unarmed(&self) -> bool {
        self.fetch_error.as_ref().is_some_and(|stop| stop.code == StopCode::NotArmed)
    }

    pub fn fetch_failure(&self) -> Option<&StopReason> {
        self.fetch_error.as_ref().filter(|stop| stop.code.is_failure())
    }

    /// Returns the issues that have no running job, most urgent first.
    pub fn list_idle_issues(&self) -> Vec<&ItemStatus> {
        let Some(Overview { item_statuses, state, .. }) = &self.overview else { return Vec::new() };
        let mut statuses: Vec<_> =
            item_statuses.iter().filter(|status| state.find_lease_by_issue(status.issue).is_none()).collect();
        statuses.sort_by_key(|status| status.status);
        statuses
    }
}

pub struct AccountData {
    pub name: &'static str,
    pub meters_usage: bool,
    pub usage: Result<BrakeStatus, String>,
    pub samples: Vec<UsageSample>,
}

impl AccountData {
    pub(super) fn load(context: &AppContext, now: Time) -> Self {
        let (account, config) = (context.account(), &context.config);
        let samples = account.read_history(now - UsageWindow::SevenDay.duration());
        Self {
            name: config.agent.kind.account_name(),
            meters_usage: config.meters_usage(),
            usage: account
                .load_brake_status(&BrakePolicy::from_config(config), now)
                .map_err(|error| format!("{error:#}")),
            samples: samples.or_log("read the usage history").unwrap_or_default(),
        }
    }
}

pub struct OvernightRunData {
    pub listing: RunListing,
    /// `None` if the event log is unreadable.
    pub run: Option<OvernightRun>,
    /// True if the run should be working, but its process or session has ended.
    pub is_orphaned: bool,
}

impl OvernightRunData {
    pub(super) fn load(listing: RunListing, now: Time) -> Self {
        let event_log = EventLog::open(listing.directory.clone()).or_log("read the event log of an overnight run");
        let is_orphaned = listing.state.stop_cause.is_none() && listing.is_due(now);
        Self { run: event_log.map(|event_log| event_log.run().clone()), listing, is_orphaned }
    }

    pub fn needs_attention(&self) -> bool {
        self.listing.state.needs_attention() || self.is_orphaned || self.run.is_none()
    }
}
