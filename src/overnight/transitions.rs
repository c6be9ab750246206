//! State transitions that both drivers make.

use anyhow::Result;

use super::{
    RunHandle, brake, journal,
    profiles::{self, ProfileSelection},
    reservations,
};
use crate::{
    agent::AgentRunner,
    domain::{
        brake::UsageSource,
        config::Billing,
        overnight::{Driver, NextAction, TaskOutcome, TaskSummary, USAGE_CHECK},
        text,
    },
    os::signals,
};

/// Checks the limits and the brake, probing usage if the reading is stale, then starts the next action or winds
/// down.
pub(super) fn advance(handle: &mut RunHandle) -> Result<()> {
    handle.refresh()?;
    let (run, budget) = (handle.run(), handle.load_state()?.budget);
    let is_due = run.phase.is_working()
        && run.current_task.is_none()
        && !matches!(run.next_action(&budget, handle.now()), NextAction::Stop(_));
    let is_session_task = profiles::find_working_session(handle, &budget).is_some();
    let mut probed_profiles = Vec::new();
    // A probe may brake its account, so that a fallback needs one too.
    let (usage, wake_at) = loop {
        let ProfileSelection { profile, usage, wake_at } = profiles::select_profile(handle, &budget)?;
        handle.profile = profile.clone();
        if !is_due || !usage.needs_probe || probed_profiles.contains(&profile) {
            break (usage, wake_at);
        }
        let mut context = handle.context.with_profile(&profile)?;
        // A session that needs a probe is Claude Code on a subscription, whatever `[agent]` says.
        if is_session_task && context.account() != brake::get_session_account(handle) {
            context.config.agent = Default::default();
        } else if is_session_task {
            context.config.agent.billing = Billing::Subscription;
        }
        probed_profiles.push(profile);
        match AgentRunner::new(&context).probe_usage(&signals::create_shutdown_token()) {
            _ if signals::is_shutdown_requested() => return Ok(()),
            Err(error) if !is_session_task => {
                fall_back_or_back_off(handle, &error.0)?;
                if !handle.run().phase.is_working() {
                    return Ok(());
                }
            }
            _ => {}
        }
    };
    let run = handle.run();
    // A session's cost is only a rough estimate, so it needs a reading unless the user waived that.
    let is_unmetered = is_session_task && handle.context.config.meters_usage() && usage.source != UsageSource::Measured;
    if is_due && is_unmetered && !run.has_waived(USAGE_CHECK) {
        return back_off(handle, "there is no usage signal; `loop usage --discover` shows what was last seen");
    }
    let now = handle.now();
    handle.append_events(|run| Ok(run.advance(&budget, wake_at, now)))?;
    if is_due && handle.run().session().is_some() && handle.run().current_task.is_some() {
        reservations::reserve_session_task(handle)?;
    }
    Ok(())
}

/// Handles the unavailability of the current profile.
pub(super) fn fall_back_or_back_off(handle: &mut RunHandle, reason: &str) -> Result<()> {
    if !profiles::fall_back(handle, &handle.load_state()?.budget)? {
        return back_off(handle, reason);
    }
    let entry = format!("[{}] is unavailable, so its fallback continues: {reason}", handle.profile);
    handle.write_journal(vec![text::to_single_line(&handle.redact(&entry))])
}

pub(super) fn back_off(handle: &mut RunHandle, reason: &str) -> Result<()> {
    let (reason, budget, now) = (handle.redact(reason), handle.load_state()?.budget, handle.now());
    handle.append_events(|run| Ok(run.back_off(&reason, &budget, now)))
}

pub(super) fn end_task(handle: &mut RunHandle, task: usize, outcome: TaskOutcome, summary: &TaskSummary) -> Result<()> {
    let is_current_task = handle.run().current_task == Some(task);
    let result = handle.append_events(|run| run.end_task(task, outcome, &summary.note));
    if is_current_task && summary.lesson.is_some() {
        journal::append_lesson(handle.directory(), summary.lesson.as_deref())?;
    }
    result
}

pub(super) fn wake(handle: &mut RunHandle, driver: Driver) -> Result<()> {
    let (budget, now) = (handle.load_state()?.budget, handle.now());
    handle.append_events(|run| run.resume(driver, &budget, now))
}

/// Does nothing if the run was paused after the wait ended.
pub(super) fn wake_if_asleep(handle: &mut RunHandle, driver: Driver) -> Result<()> {
    let (budget, now) = (handle.load_state()?.budget, handle.now());
    handle.append_events(|run| if run.wake_at().is_some() { run.resume(driver, &budget, now) } else { Ok(vec![]) })
}
