//! The status line: records the usage reading from stdin and prints one line.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{print_line, read_input, user_status_line};
use crate::{
    claude_code::{self, GuardFile},
    domain::{
        brake::{self, BrakePolicy, SessionActivity, UsageReport},
        model::Time,
        text,
    },
    os::{clock::Clock, environment, file_system::find_project_root, log_error::LogError},
    storage::{
        LoopHome,
        account::{Account, RawUsageSample, UsageRecord},
        config_files,
    },
    view,
};

const MAX_SESSION_ID_BYTES: usize = 64;

/// Every field is optional and untyped, so that a schema change in one field does not discard the reading.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusLineInput {
    session_id: Value,
    cwd: Value,
    cost: Value,
    rate_limits: Value,
}

impl StatusLineInput {
    fn session_id(&self) -> &str {
        self.session_id.as_str().unwrap_or_default()
    }

    fn activity(&self) -> SessionActivity {
        SessionActivity {
            api_milliseconds: self.cost["total_api_duration_ms"].as_f64().unwrap_or_default() as u64,
            cost: self.cost["total_cost_usd"].as_f64().and_then(|usd| usd.try_into().ok()).unwrap_or_default(),
        }
    }
}

pub fn run_status_line() -> ExitCode {
    let payload = serde_json::from_slice(&read_input()).unwrap_or_default();
    let line = render_status_line(&payload)
        .unwrap_or_else(|error| format!("loop: {}", text::to_single_line(&error.to_string())));
    print_line(line);
    ExitCode::SUCCESS
}

/// Records the reading, then runs `user_command` to print the line.
pub fn run_chained(user_command: &str) -> ExitCode {
    if let Some(exit_code) = user_status_line::run_if_background_process(user_command) {
        return exit_code;
    }
    let input = read_input();
    let payload: StatusLineInput = serde_json::from_slice(&input).unwrap_or_default();
    // `user_command` runs even if recording fails.
    LoopHome::locate()
        .and_then(|home| record_usage(&payload, &home, Clock::from_environment()?.now()))
        .or_log("record usage");
    let session_id = text::tail_bytes(payload.session_id(), MAX_SESSION_ID_BYTES);
    user_status_line::print_user_status_line(user_command, session_id, &input)
}

fn record_usage(payload: &StatusLineInput, home: &LoopHome, now: Time) -> Result<UsageRecord> {
    let account = Account::for_current_process(home);
    let report = UsageReport::from_status_line(&payload.rate_limits);
    let session_id = text::tail_bytes(payload.session_id(), MAX_SESSION_ID_BYTES);
    let stored_record = account.read_record()?;
    if payload.session_id.is_null() && payload.rate_limits.is_null() {
        return Ok(stored_record);
    }
    if stored_record.usage.is_duplicate_report(session_id, payload.activity(), &report) {
        return Ok(stored_record);
    }
    account.update_record(now, |record| {
        record.usage.record_status_line(session_id, payload.activity(), &report, now);
        if !payload.rate_limits.is_null() || record.status_line.is_none() {
            record.status_line = Some(RawUsageSample::new(&payload.rate_limits, now));
        }
    })
}

fn render_status_line(payload: &StatusLineInput) -> Result<String> {
    let (home, now) = (LoopHome::locate()?, Clock::from_environment()?.now());
    let record = record_usage(payload, &home, now)?;
    let guard_contents =
        GuardFile::for_session(&home, payload.session_id()).ok().map(|file| file.read()).transpose()?.flatten();
    let is_guarded = guard_contents.is_some();
    let policy = match guard_contents {
        Some(mut guard_contents) => {
            super::overnight::apply_run_state(&mut guard_contents.guard)?;
            claude_code::resolve_session_policy(guard_contents.guard.brake_policy, &record.usage, payload.session_id())
        }
        None => {
            let directory = payload.cwd.as_str().map_or_else(std::env::current_dir, |cwd| Ok(PathBuf::from(cwd)))?;
            let config = config_files::load_config(&home, find_project_root(&directory), None)?.config;
            BrakePolicy::from_config(&config).for_session()
        }
    };
    let brake_status = brake::evaluate_brake(&record.usage, &policy, now);
    let line = view::usage::render_status_line(&brake_status, record.loop_state.as_ref(), is_guarded, now);
    // Claude Code renders ANSI colours even though stdout is a pipe.
    Ok(if environment::get_var("NO_COLOR").is_some() { anstream::adapter::strip_str(&line).to_string() } else { line })
}
