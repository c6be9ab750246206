//! The events of an overnight run, and the types that they carry.

use std::{fmt, path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize, de::IntoDeserializer};

use super::{PlanTask, PreflightResults, RunLimit, TaskPlan};
use crate::domain::{
    budget::Limit,
    council::verdict::{CouncilVerdict, ReviewerResult},
    model::{Oid, RepoName, Time, Usd},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Phase {
    #[default]
    Intake,
    Plan,
    Preflight,
    Go,
    Work,
    Winddown,
    Council,
    Sleep,
    Resume,
    Done,
    Aborted,
}

impl Phase {
    pub fn can_transition_to(self, next: Self) -> bool {
        use Phase::*;
        match self {
            Intake => matches!(next, Plan | Aborted),
            Plan => matches!(next, Preflight | Aborted),
            Preflight => matches!(next, Plan | Go | Aborted),
            Go | Resume => next == Work,
            Work => next == Winddown,
            Winddown => matches!(next, Council | Sleep | Aborted),
            Council => matches!(next, Work | Winddown | Done),
            Sleep => matches!(next, Resume | Aborted),
            // Only if a limit aborted the run and has since been raised.
            Aborted => next == Resume,
            Done => false,
        }
    }

    pub fn is_before_go(self) -> bool {
        matches!(self, Self::Intake | Self::Plan | Self::Preflight)
    }

    pub fn is_working(self) -> bool {
        matches!(self, Self::Work | Self::Council)
    }

    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Aborted)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Notifies only when nothing can proceed.
    #[default]
    Silent,
    /// Also notifies when a task needs input, and when the objective is met.
    Reachable,
}

impl FromStr for Mode {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.to_lowercase().into_deserializer())
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunMetadata {
    pub id: String,
    /// Unique on the machine; `id` is unique only within the project.
    pub key: String,
    pub project: PathBuf,
    pub config: Option<PathBuf>,
    /// The GitHub repository whose `budget.daily_usd` covers the run. If unset, it is derived from the project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<RepoName>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub objective: String,
    pub constraints: Vec<String>,
    pub deliverable: Option<String>,
    pub success: Vec<String>,
    /// Additional council roles.
    pub roles: Vec<String>,
    pub mode: Mode,
    /// Estimated duration. It is not enforced.
    pub hours: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Driver {
    Headless,
    Session(ClaudeSession),
}

/// A session of Claude Code.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaudeSession {
    pub id: String,
    /// The process id and name. The name detects reuse of the process id.
    pub process: Option<(u32, String)>,
}

impl Driver {
    pub fn session(&self) -> Option<&ClaudeSession> {
        match self {
            Self::Headless => None,
            Self::Session(session) => Some(session),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskOutcome {
    Done,
    Failed,
    /// The task needs user input, or exceeds the autonomy limit.
    #[serde(rename = "parked")]
    NeedsInput,
    /// Interrupted by the brake, a pause or a kill. Does not count as an attempt.
    Interrupted,
    /// The agent was unavailable.
    Outage,
}

/// Why a run is not working.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "reason")]
pub enum StopCause {
    Usage {
        until: Time,
    },
    Outage {
        until: Time,
        #[serde(rename = "why")]
        message: String,
    },
    /// A limit that the run shares with other jobs allows no job. Without `until`, a user must raise it.
    Ceiling {
        limit: Limit,
        #[serde(rename = "why")]
        message: String,
        until: Option<Time>,
    },
    Paused,
    /// Every remaining task needs user input, or depends on one that does.
    #[serde(rename = "parked")]
    NeedsInput,
    Limit {
        limit: RunLimit,
    },
    Aborted,
    Met,
}

impl StopCause {
    pub fn wake_at(&self) -> Option<Time> {
        match self {
            Self::Usage { until } | Self::Outage { until, .. } => Some(*until),
            Self::Ceiling { until, .. } => *until,
            _ => None,
        }
    }

    pub fn phase(&self) -> Phase {
        match self {
            Self::Usage { .. } | Self::Outage { .. } | Self::Ceiling { .. } | Self::Paused | Self::NeedsInput => {
                Phase::Sleep
            }
            Self::Limit { .. } | Self::Aborted => Phase::Aborted,
            Self::Met => Phase::Done,
        }
    }
}

/// Tasks are identified by their index in the plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunEvent {
    Created(RunMetadata),
    #[serde(rename = "briefed")]
    SpecUpdated(RunSpec),
    #[serde(rename = "planned")]
    PlanSet(TaskPlan),
    #[serde(rename = "checked")]
    PreflightCompleted {
        headless: bool,
        checks: PreflightResults,
    },
    #[serde(rename = "waived")]
    CheckWaived(String),
    #[serde(rename = "entered")]
    PhaseEntered(Phase),
    #[serde(rename = "driven")]
    DriverAssigned(Driver),
    /// The work is on this branch from now on. `base` is the commit that the run started from.
    #[serde(rename = "branched")]
    BranchSet {
        branch: String,
        base: Oid,
    },
    #[serde(rename = "started")]
    TaskStarted(usize),
    #[serde(rename = "ended")]
    TaskEnded {
        task: usize,
        #[serde(rename = "end")]
        outcome: TaskOutcome,
        note: String,
    },
    #[serde(rename = "retried")]
    TaskRetried {
        task: usize,
        answer: Option<String>,
    },
    /// A job is about to start with this cost limit, which counts as spent until it is settled.
    #[serde(rename = "reserved")]
    BudgetReserved(Option<Usd>),
    #[serde(rename = "settled")]
    CostSettled(Usd),
    /// A reviewer's result for commit `head`, stored so that the reviewer is not rerun after a brake or a kill.
    #[serde(rename = "heard")]
    ReviewerFinished {
        head: Option<Oid>,
        #[serde(rename = "opinion")]
        result: ReviewerResult,
    },
    #[serde(rename = "judged")]
    ReviewFinished(CouncilVerdict),
    #[serde(rename = "added")]
    TasksAdded(Vec<PlanTask>),
    #[serde(rename = "halted")]
    Stopped(StopCause),
}
