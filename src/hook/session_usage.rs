//! The brake for a tool call of a guarded session. A stale reading is refreshed by a probe, or else the session's cost
//! is added to the estimate.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::Result;
use chrono::TimeDelta;

use super::{HookEvent, child_process};
use crate::{
    claude_code::{self, GuardFile, GuardFileContents},
    domain::{
        brake::{self, AccountUsage, BrakeStatus, Metering},
        model::Time,
    },
    os::{
        files::{self, Durability, Lock},
        log_error::LogError,
    },
};

/// With the time to terminate the probe, this is below the hook's timeout, after which Claude Code allows the call.
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);
const PROBE_RETRY_INTERVAL: TimeDelta = TimeDelta::minutes(5);
/// Earlier replies have been counted at earlier tool calls.
const TRANSCRIPT_TAIL_BYTES: u64 = 16 << 20;

pub(super) fn evaluate_session_brake(
    event: &HookEvent,
    guard_file: &GuardFile,
    contents: &GuardFileContents,
) -> Result<BrakeStatus> {
    let (account, now) = (&contents.account, contents.now()?);
    let (session_id, usage) = (event.session_id.as_deref().unwrap_or_default(), account.read_record_strict()?.usage);
    let policy = claude_code::resolve_session_policy(contents.guard.brake_policy.clone(), &usage, session_id);
    let is_api_billed = policy.metering == Metering::Exempt;
    let is_stale = |usage: &AccountUsage| usage.is_stale_for_session(session_id, event.agent_id.is_some(), now);
    let status = brake::evaluate_brake(&usage, &policy, now);
    // A measured stop lasts until the reset, but a reading would replace an estimated one.
    if is_api_billed || !is_stale(&usage) || (status.decision.is_stop() && status.unmetered_cost.is_zero()) {
        return Ok(status);
    }

    // Parallel tool calls wait for one probe.
    let _lock = Lock::acquire(&guard_file.path().with_extension("lock"))?;
    let mut usage = account.read_record_strict()?.usage;
    if is_stale(&usage) && try_mark_probe_started(guard_file, &usage, now)? {
        run_probe().or_log("probe usage");
        usage = account.read_record_strict()?.usage;
    }
    if is_stale(&usage) {
        let read_transcript =
            |path: PathBuf| files::read_tail(&path, TRANSCRIPT_TAIL_BYTES).or_log("read a transcript");
        let replies =
            brake::estimate_reply_costs(&event.get_transcript_path().and_then(read_transcript).unwrap_or_default());
        let conversation_id = event.agent_id.as_deref().unwrap_or(session_id);
        usage = account
            .update_record(now, |record| record.usage.record_conversation_cost(conversation_id, &replies, now))?
            .usage;
    }
    Ok(brake::evaluate_brake(&usage, &policy, now))
}

/// Returns false within `PROBE_RETRY_INTERVAL` of a probe that brought no reading. The time is stored per session,
/// because a tick may have credentials that the session's hook lacks.
fn try_mark_probe_started(guard_file: &GuardFile, usage: &AccountUsage, now: Time) -> Result<bool> {
    let path = guard_file.path().with_extension("probed");
    let probed_at = files::read_text(&path)?.and_then(|text| Time::from_timestamp(text.parse().ok()?, 0));
    if probed_at.is_some_and(|time| !usage.has_reading_since(time) && (now - time).abs() < PROBE_RETRY_INTERVAL) {
        return Ok(false);
    }
    files::write_atomic(&path, now.timestamp().to_string().as_bytes(), Durability::Cache).map(|()| true)
}

fn run_probe() -> Result<()> {
    let mut command = Command::new(child_process::find_loop_binary()?);
    child_process::run_with_input(
        command.arg("probe").stdout(Stdio::null()).stderr(Stdio::null()),
        &[],
        PROBE_TIMEOUT,
    )?;
    Ok(())
}
