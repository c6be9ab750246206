//! The limits of a run: `budget` in `STATE.json`.

use serde::{Deserialize, Serialize};

use crate::domain::{
    config::{self, Config, Days},
    model::{Percent, Usd},
};

const DEFAULT_COUNCIL_ROUNDS: u32 = 3;
/// Interruptions allowed per task, as a multiple of `attempts_per_task`.
const INTERRUPTIONS_PER_ATTEMPT: u32 = 4;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunBudget {
    pub brake_at: Percent,
    pub hard_at: Percent,
    pub attempts_per_task: u32,
    pub council_rounds: u32,
    /// Cost limit for the whole run. The key is required, even if null, so that deleting the line cannot remove the
    /// limit.
    #[serde(deserialize_with = "Option::deserialize")]
    pub usd: Option<Usd>,
    /// Measured from `loop run go`.
    pub stop_after_days: Days,
}

impl RunBudget {
    pub fn from_config(config: &Config) -> Self {
        Self {
            brake_at: config.brake.brake_at,
            hard_at: config.brake.hard_at,
            attempts_per_task: config.budget.per_issue_attempts,
            council_rounds: DEFAULT_COUNCIL_ROUNDS,
            usd: [config.budget.per_issue_usd, config.budget.daily_usd].into_iter().flatten().min(),
            stop_after_days: config.budget.stop_after_days,
        }
    }

    /// Returns `configured` with this run's thresholds. `brake_at` is clamped to `hard_at`.
    pub fn override_thresholds(&self, configured: &config::BrakeConfig) -> config::BrakeConfig {
        config::BrakeConfig { brake_at: self.brake_at.min(self.hard_at), hard_at: self.hard_at, ..configured.clone() }
    }

    pub(super) fn max_interruptions_per_task(&self) -> u32 {
        self.attempts_per_task.saturating_mul(INTERRUPTIONS_PER_ATTEMPT)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunLimit {
    Attempts,
    Rounds,
    #[serde(rename = "dollars")]
    Cost,
    Deadline,
}

impl RunLimit {
    pub fn key(self) -> &'static str {
        match self {
            Self::Attempts => "budget.attempts_per_task",
            Self::Rounds => "budget.council_rounds",
            Self::Cost => "budget.usd",
            Self::Deadline => "budget.stop_after_days",
        }
    }

    pub fn exceeded_message(self) -> &'static str {
        match self {
            Self::Attempts => "a task is out of attempts",
            Self::Rounds => "the council round limit was reached",
            Self::Cost => "the cost limit was reached",
            Self::Deadline => "it cannot resume before its deadline",
        }
    }
}
