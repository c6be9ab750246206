//! The planner's output, shared by the tick, `status`, `why` and the cockpit.

use std::{cmp::Ordering, fmt};

use serde::{Deserialize, Serialize};

use super::MaintenanceAction;
use crate::domain::{
    config::Config,
    issues::state::{Lease, RepoState},
    model::{
        Action, IssueNumber, Oid, PrNumber, Time,
        job::Comment,
        plan::PlanContext,
        repo_snapshot::{CheckRun, IssueRef},
    },
    text,
};

#[derive(Debug, Clone)]
pub struct TickPlan {
    pub verdict: TickVerdict,
    /// The status of every item, in scheduling order.
    pub item_statuses: Vec<ItemStatus>,
    pub maintenance_actions: Vec<MaintenanceAction>,
    /// The leases of the pending pushes that are due.
    pub push_retries: Vec<Lease>,
    /// Must be committed before any side effect.
    pub state: RepoState,
    /// Items to include in the next snapshot query, so that it remains a single request.
    pub watched_refs: Vec<IssueRef>,
}

#[derive(Debug, Clone)]
pub enum TickVerdict {
    Run(Vec<Dispatch>),
    Stop(StopReason),
}

#[derive(Debug, Clone)]
pub struct Dispatch {
    pub lease: Lease,
    pub base_head: Option<Oid>,
    pub title: String,
    pub body: String,
    pub discussion: Vec<Comment>,
    pub feedback: Vec<Comment>,
    pub omissions: Vec<String>,
    pub failures: Vec<CheckRun>,
    pub plan_context: PlanContext,
}

/// Why no job starts, until when, and how to resolve it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StopReason {
    #[serde(rename = "reason")]
    pub code: StopCode,
    #[serde(rename = "why")]
    pub message: String,
    pub until: Option<Time>,
    /// The final clause of `message`, if that tells the user what to do. It is not stored separately.
    #[serde(skip)]
    pub remedy: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopCode {
    GithubUnavailable,
    RateLimited,
    StateUnreadable,
    Unauthorized,
    NotArmed,
    Disarmed,
    Expired,
    DailyCeiling,
    DailyUsd,
    MachineLimit,
    UsageBrake,
    HostUnavailable,
    AgentUnavailable,
    PushRefused,
    InFlight,
    AttemptBudget,
    Waiting,
    Idle,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ItemStatus {
    pub issue: IssueNumber,
    pub pr: Option<PrNumber>,
    /// Untrusted user input.
    pub title: String,
    #[serde(rename = "standing")]
    pub status: QueueStatus,
    /// The action of the item's next job, if it needs one.
    pub action: Option<Action>,
    #[serde(rename = "why")]
    pub reason: String,
}

/// Ordered by urgency, the most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum QueueStatus {
    OverBudget,
    NeedsHuman,
    /// A pull request that needs only a user's review or merge, or a plan that awaits approval.
    Reviewable,
    Running,
    Starting,
    Queued,
    Waiting,
    /// Has the queue label, but was rejected by the queue rules.
    Ignored,
    /// Not queued and without an open pull request. Omitted from the plan's item statuses.
    #[serde(rename = "gone")]
    Inactive,
}

impl TickPlan {
    /// Updates the explanations after the loop has merged `pr`.
    pub fn record_merge(&mut self, pr: PrNumber) {
        let Some(item_status) = self.item_statuses.iter_mut().find(|item_status| item_status.pr == Some(pr)) else {
            return;
        };
        let outdated_text = format!("#{}: {}", item_status.issue, item_status.reason);
        item_status.reason = format!("merged #{pr}");
        let text = format!("#{}: {}", item_status.issue, item_status.reason);
        match &mut self.verdict {
            TickVerdict::Stop(stop) if stop.message.contains(&outdated_text) => {
                stop.message = stop.message.replacen(&outdated_text, &text, 1)
            }
            TickVerdict::Stop(stop) => stop.message.insert_str(0, &format!("{text}; ")),
            TickVerdict::Run(_) => {}
        }
    }
}

impl TickVerdict {
    pub fn stop_reason(&self) -> Option<&StopReason> {
        match self {
            Self::Stop(stop_reason) => Some(stop_reason),
            Self::Run(_) => None,
        }
    }

    pub fn dispatches(&self) -> &[Dispatch] {
        match self {
            Self::Run(dispatches) => dispatches,
            Self::Stop(_) => &[],
        }
    }
}

impl StopCode {
    /// Returns true if the tick failed, which results in exit status 1.
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::GithubUnavailable
                | Self::RateLimited
                | Self::StateUnreadable
                | Self::Unauthorized
                | Self::HostUnavailable
        )
    }

    /// Returns true if the loop does nothing until `loop arm` is run.
    pub fn requires_arming(self) -> bool {
        matches!(self, Self::NotArmed | Self::Disarmed | Self::Expired)
    }

    /// Returns true if no job can start for any item, whatever the queue holds and however many jobs are running.
    pub fn is_loop_wide(self) -> bool {
        self != Self::InFlight && !self.is_caused_by_queue()
    }

    /// Returns true if a job could start, but no item is ready for one.
    pub fn is_caused_by_queue(self) -> bool {
        matches!(self, Self::AttemptBudget | Self::Waiting | Self::Idle)
    }
}

impl QueueStatus {
    pub fn needs_user_action(self) -> bool {
        matches!(self, Self::OverBudget | Self::NeedsHuman | Self::Reviewable)
    }

    /// A status with a lower value is listed first, and explains a tick that starts no job.
    fn priority(self) -> u8 {
        match self {
            Self::OverBudget => 0,
            Self::NeedsHuman => 1,
            Self::Reviewable => 2,
            Self::Running => 3,
            Self::Starting => 4,
            Self::Queued => 5,
            Self::Waiting => 6,
            Self::Ignored => 7,
            Self::Inactive => 8,
        }
    }
}

impl Ord for QueueStatus {
    fn cmp(&self, other: &Self) -> Ordering {
        self.priority().cmp(&other.priority())
    }
}

impl PartialOrd for QueueStatus {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for StopCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for QueueStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl StopReason {
    pub fn new(code: StopCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), until: None, remedy: None }
    }

    pub fn with_until(self, until: Time) -> Self {
        Self { until: Some(until), ..self }
    }

    /// Appends `remedy` to the message.
    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        let remedy = remedy.into();
        Self { message: format!("{}; {remedy}", self.message), remedy: Some(remedy), ..self }
    }

    /// Returns the message without its remedy.
    pub fn cause(&self) -> &str {
        &self.message[..self.message.len() - self.remedy.as_ref().map_or(0, |remedy| "; ".len() + remedy.len())]
    }
}

/// Returns the stop reason for a tick that dispatches nothing although no loop-wide limit applies.
pub(super) fn explain_no_dispatch(item_statuses: &[ItemStatus], state: &RepoState, config: &Config) -> StopReason {
    if let Some(deadline) = state.leases.iter().map(|lease| lease.deadline).min() {
        let (job_count, max_parallel) = (text::pluralize(state.leases.len(), "job"), config.queue.max_parallel);
        let message = format!("{job_count} in flight (queue.max_parallel is {max_parallel})");
        return StopReason::new(StopCode::InFlight, message).with_until(deadline);
    }
    let Some(item_status) = item_statuses.iter().min_by_key(|item_status| item_status.status) else {
        return StopReason::new(StopCode::Idle, format!("nothing is queued; label an issue `{}`", config.queue.label));
    };
    let code = match item_status.status {
        QueueStatus::OverBudget => StopCode::AttemptBudget,
        QueueStatus::Ignored => StopCode::Idle,
        _ => StopCode::Waiting,
    };
    let suffix = if item_statuses.len() > 1 {
        format!(" (`loop status` lists {} more)", item_statuses.len() - 1)
    } else {
        String::new()
    };
    StopReason::new(code, format!("#{}: {}{suffix}", item_status.issue, item_status.reason))
}
