//! A Claude or Codex account on this machine: its usage record and its guarded sessions.

mod history;
mod record;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

pub use history::UsageSample;
pub use record::{LoopState, RawUsageSample, UsageRecord};

use super::{LoopHome, claude_login::uses_api_credential};
use crate::{
    domain::{
        brake::{self, AccountUsage, BrakePolicy, BrakeStatus, Metering, UsageReport},
        config::AgentKind,
        model::{Time, Usd},
        text,
    },
    os::environment::{self, Environment},
};

const CONFIG_DIR_ENV_VAR: &str = "CLAUDE_CONFIG_DIR";
const CODEX_HOME_ENV_VAR: &str = "CODEX_HOME";
const MAX_LOOP_STATE_CHARS: usize = 60;

/// Claude Code's configuration directory: `CLAUDE_CONFIG_DIR`, else `~/.claude`.
pub fn claude_directory() -> PathBuf {
    environment::get_path_var(CONFIG_DIR_ENV_VAR).unwrap_or_else(default_claude_directory)
}

fn default_claude_directory() -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".claude")
}

/// `config_directory` is the agent's configuration directory, unless that is the default one.
fn build_record_directory(home: &LoopHome, prefix: &str, config_directory: Option<&Path>) -> PathBuf {
    let path = config_directory.map(Path::to_string_lossy).unwrap_or_default();
    let suffix = path.trim_end_matches('/').replace(|c: char| !c.is_alphanumeric(), "-");
    home.path().join(format!("{prefix}{}", text::tail_bytes(&suffix, 200)))
}

/// Claude Code and Codex store one login per configuration directory, so each directory has a separate usage record.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Account {
    directory: PathBuf,
    /// Without an API key, Claude Code uses the subscription regardless of `agent.billing`.
    has_api_key: bool,
}

impl Account {
    /// The account that an agent of `kind` uses when it is started with `env_vars`. A `command` agent has Claude's,
    /// because it may wrap Claude Code.
    pub fn for_agent(home: &LoopHome, env_vars: &Environment, kind: AgentKind) -> Self {
        match kind {
            AgentKind::Claude | AgentKind::Command => Self::for_claude(home, env_vars),
            AgentKind::Codex => Self::for_codex(home, env_vars),
        }
    }

    fn for_codex(home: &LoopHome, env_vars: &Environment) -> Self {
        let default_directory = std::env::home_dir().unwrap_or_default().join(".codex");
        let codex_home = env_vars.get(CODEX_HOME_ENV_VAR).map(Path::new).filter(|path| *path != default_directory);
        // Under API billing, the Codex backend refuses a subscription login.
        Self { directory: build_record_directory(home, "codex-account", codex_home), has_api_key: true }
    }

    pub fn for_claude(home: &LoopHome, env_vars: &Environment) -> Self {
        let directory = Self::resolve_directory(home, env_vars.get(CONFIG_DIR_ENV_VAR).map(Path::new));
        Self { directory, has_api_key: uses_api_credential(env_vars) }
    }

    /// The account of the Claude Code process that started this process.
    pub fn for_current_process(home: &LoopHome) -> Self {
        Self {
            directory: Self::resolve_directory(home, environment::get_path_var(CONFIG_DIR_ENV_VAR).as_deref()),
            has_api_key: false,
        }
    }

    fn resolve_directory(home: &LoopHome, claude_config_directory: Option<&Path>) -> PathBuf {
        let custom_directory = claude_config_directory.filter(|path| *path != default_claude_directory());
        build_record_directory(home, "account", custom_directory)
    }

    /// A corrupt record is treated as empty. Fails only if the record cannot be opened or has a newer version.
    pub fn load_brake_status(&self, policy: &BrakePolicy, now: Time) -> Result<BrakeStatus> {
        Ok(self.evaluate_record(self.read_record()?, policy, now))
    }

    pub fn evaluate_record(&self, record: UsageRecord, policy: &BrakePolicy, now: Time) -> BrakeStatus {
        let has_windows = policy.metering != Metering::ApiBilling || !self.has_api_key;
        brake::evaluate_brake(&if has_windows { record.usage } else { AccountUsage::default() }, policy, now)
    }

    /// Records the `rate_limit_info` of a `rate_limit_event`, and returns the parsed report.
    pub fn record_stream_event(&self, info: &Value, now: Time) -> Result<UsageReport> {
        let report = UsageReport::from_stream(info);
        self.record_report(&report, info, now).map(|()| report)
    }

    /// Records a `report` from an API response, and the `raw_fields` that it was parsed from.
    pub fn record_report(&self, report: &UsageReport, raw_fields: &Value, now: Time) -> Result<()> {
        self.update_record(now, |record| {
            record.usage.record_report(report, now);
            record.stream = Some(RawUsageSample::new(raw_fields, now));
        })
        .map(drop)
    }

    /// Records a job that ended with `usage_limit_reached`. If `resets_at` is `None`, an existing limit is kept.
    pub fn record_rejection(&self, resets_at: Option<Time>, now: Time) -> Result<()> {
        self.update_usage(now, |usage| usage.record_report(&UsageReport::from_rejection(resets_at), now))
    }

    /// Records the `cost` of a response that is known to have no reading.
    pub fn record_unmetered_cost(&self, cost: Usd, now: Time) -> Result<()> {
        self.update_usage(now, |usage| usage.record_unmetered_cost(cost, now))
    }

    /// Records a probe that returned no five-hour reading.
    pub fn record_failed_probe(&self, now: Time) -> Result<()> {
        self.update_usage(now, |usage| usage.record_failed_probe(now))
    }

    /// Clears the readings and limits, for example after a change of plan or login.
    pub fn clear_usage(&self, now: Time) -> Result<()> {
        self.update_usage(now, |usage| *usage = AccountUsage::default())
    }

    /// Sets the loop summary shown in the status line, such as `3/50 today, idle`.
    pub fn record_loop_state(&self, line: &str, now: Time) -> Result<()> {
        let line = text::truncate_chars(&text::to_single_line(line), MAX_LOOP_STATE_CHARS);
        self.update_record(now, |record| record.loop_state = Some(LoopState { line, timestamp: now })).map(drop)
    }

    fn update_usage(&self, now: Time, update: impl FnOnce(&mut AccountUsage)) -> Result<()> {
        self.update_record(now, |record| update(&mut record.usage)).map(drop)
    }
}
