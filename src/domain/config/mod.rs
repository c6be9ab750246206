//! Configuration keys, defaults and parsing. The doc comments here become the JSON schema.

mod agent;
mod brake;
mod parse;
mod price;
mod profiles;
mod pull;
mod recover;
mod values;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use agent::*;
pub use brake::*;
pub use parse::{ConfigFormat, ConfigSource, parse};
pub use price::{TokenCounts, TokenPrice};
pub use profiles::ProfileConfig;
pub use pull::{PullConfig, Reviewer};
pub use recover::recover_config;
pub use values::{BranchName, CommandLine, ConfigDuration, Days, Globs, Label};

pub use crate::domain::model::{AccountId, Author, ProfileName};
use crate::domain::model::{RepoName, TimeZone, Usd};

/// Every key with its default, commented out: what `loop init` writes.
pub const COMMENTED_DEFAULTS: &str = include_str!("../../../config/loop.toml");

/// The configuration of loop-tick.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub budget: BudgetConfig,
    pub brake: BrakeConfig,
    pub queue: QueueConfig,
    pub ci: CiConfig,
    pub pull: PullConfig,
    pub agent: AgentConfig,
    pub sandbox: SandboxConfig,
    pub git: GitConfig,
    pub council: CouncilConfig,
    pub merge: MergeConfig,
    pub notify: NotifyConfig,
    pub state: StateLocation,
    pub machine: MachineConfig,
}

/// The ceilings. A ceiling of 0 means none allowed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetConfig {
    /// How long `loop arm` permits the loop to run. Only `loop arm` moves the deadline.
    pub stop_after_days: Days,
    /// Jobs for an issue and its pull request together. Rebases and braked jobs have a second counter with the same limit.
    pub per_issue_attempts: u32,
    /// Jobs started per day.
    pub daily_action_ceiling: u32,
    /// The IANA time zone in which the day ends, and of `brake.keep_free`.
    #[schemars(with = "String")]
    pub timezone: TimeZone,
    /// Dollars per job. With `agent.billing = "api"` the default is 10, otherwise there is none.
    pub per_run_usd: Option<Usd>,
    /// Dollars per issue. With `agent.billing = "api"` the default is 25, otherwise there is none.
    pub per_issue_usd: Option<Usd>,
    /// Dollars per day. With `agent.billing = "api"` the default is 50, otherwise there is none.
    pub daily_usd: Option<Usd>,
}

impl Default for BudgetConfig {
    fn default() -> Self {
        Self {
            stop_after_days: Days::from_integer(7),
            per_issue_attempts: 5,
            daily_action_ceiling: 50,
            timezone: TimeZone::UTC,
            per_run_usd: None,
            per_issue_usd: None,
            daily_usd: None,
        }
    }
}

/// Which issues are worked on, and how many at once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueConfig {
    /// The label that queues an issue, when added by a user with write access.
    pub label: Label,
    /// A queued issue with this label gets a plan, and no code until that is approved.
    pub plan_label: Label,
    /// The branch that work starts from and is merged into. The default is the repository's default branch. A `base:NAME` label overrides it.
    pub base: Option<BranchName>,
    /// The loop's branches are this prefix and the issue's number.
    pub branch_prefix: BranchName,
    /// Maximum concurrent jobs, across all machines.
    pub max_parallel: u32,
    /// No new issue starts while this many of the loop's pull requests are open.
    pub max_open_prs: u32,
    /// Globs of check names that cause no ci-fix, and hold no merge while pending.
    pub ignore_checks: Globs,
    /// Bots whose labels and reviews are treated as those of a user with write access.
    pub trusted_bots: Vec<String>,
    /// A pull request that waits this long on something other than a review gets one notice.
    pub max_wait: ConfigDuration,
}

impl Default for QueueConfig {
    fn default() -> Self {
        Self {
            label: Label("planned".into()),
            plan_label: Label("plan-first".into()),
            base: None,
            branch_prefix: BranchName("loop/issue-".into()),
            max_parallel: 1,
            max_open_prs: 5,
            ignore_checks: Globs::default(),
            trusted_bots: Vec::new(),
            max_wait: ConfigDuration::minutes(24 * 60),
        }
    }
}

/// How failed checks are handled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CiConfig {
    /// Re-runs of failed Actions jobs per head commit, before any ci-fix.
    pub reruns: u32,
}

impl Default for CiConfig {
    fn default() -> Self {
        Self { reruns: 1 }
    }
}

/// The confinement of setup, the agent's commands and gates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    /// Whether jobs are confined. If true, no job starts on a machine that cannot enforce it.
    pub enabled: bool,
    /// Additional readable paths. `~` is your home directory.
    pub read: Vec<String>,
    /// Additional writable paths.
    pub write: Vec<String>,
}

impl Default for SandboxConfig {
    fn default() -> Self {
        Self { enabled: true, read: Vec::new(), write: Vec::new() }
    }
}

/// How the agent's work is committed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GitConfig {
    /// "Name <email>". The default is the token's account.
    pub author: Option<Author>,
    /// Add a Signed-off-by line.
    pub signoff: bool,
    /// Sign commits with the key from your git configuration.
    pub sign: bool,
    /// Work that adds a file of more than this many MB (of 1,048,576 bytes) is held.
    pub max_file_mb: u32,
    /// Work that adds more files than this is held.
    pub max_new_files: u32,
}

impl Default for GitConfig {
    fn default() -> Self {
        Self { author: None, signoff: false, sign: false, max_file_mb: 50, max_new_files: 1000 }
    }
}

/// The adversarial review.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CouncilConfig {
    /// Review each head commit of a pull request before it is marked ready for review.
    pub on_prs: bool,
    /// The profile that runs the reviewers and the judge.
    pub profile: Option<ProfileName>,
}

/// Merging.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MergeConfig {
    /// Merge a head commit once its checks pass and a user with write access has approved it.
    pub enabled: bool,
}

/// Notification channels.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NotifyConfig {
    /// A program and its arguments, run once per event.
    pub command: Option<CommandLine>,
    /// The environment variable that holds a webhook's URL.
    pub webhook_env: Option<String>,
    /// Show a desktop notification. Defaults to true on a desktop if no other channel is set.
    pub desktop: Option<bool>,
}

/// Where the persistent state is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StateLocation {
    /// The orphan branch that holds state.json.
    pub branch: BranchName,
    /// OWNER/NAME of another repository to store it in, such as a private one.
    pub repo: Option<RepoName>,
}

impl Default for StateLocation {
    fn default() -> Self {
        Self { branch: BranchName("loop-state".into()), repo: None }
    }
}

/// Totals over every repository and overnight run of this machine. Valid only in LOOP_HOME/config.toml.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MachineConfig {
    /// Dollars per day. The default is no limit.
    pub daily_usd: Option<Usd>,
    /// Maximum concurrent jobs. The default is no limit.
    pub max_parallel: Option<u32>,
}

impl MachineConfig {
    pub fn has_limits(&self) -> bool {
        *self != Self::default()
    }
}

impl Config {
    /// Returns true if jobs consume subscription usage windows that the controller can measure.
    pub fn meters_usage(&self) -> bool {
        self.agent.meters_usage()
    }

    fn with_default_api_limits(mut self) -> Self {
        if self.agent.has_api_billing() {
            self.budget.per_run_usd.get_or_insert(Usd::dollars(10));
            self.budget.per_issue_usd.get_or_insert(Usd::dollars(25));
            self.budget.daily_usd.get_or_insert(Usd::dollars(50));
        }
        self
    }

    /// Returns the key and error message of the first violated constraint between keys.
    fn find_conflict(&self) -> Option<(&'static str, String)> {
        if self.state.branch.starts_with(&*self.queue.branch_prefix) {
            return Some(("queue.branch_prefix", "state.branch must not start with it".into()));
        }
        if self.queue.base.as_ref() == Some(&self.state.branch) && self.state.repo.is_none() {
            return Some(("queue.base", "it must differ from state.branch".into()));
        }
        self.agent.find_conflict().or_else(|| self.find_profile_conflict()).or_else(|| self.brake.find_conflict())
    }
}
