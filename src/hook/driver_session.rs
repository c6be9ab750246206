//! `SessionStart`, `Stop` and `StopFailure` in the session that drives an overnight run.

use anyhow::Result;

use super::{HookEvent, HookEventKind, HookResponse};
use crate::{
    domain::{
        brake::Guard,
        overnight::{Driver, Phase},
        text::{self, template},
    },
    overnight::{Caller, RunDirectory, RunHandle, RunStatusFile, SessionDriver, session},
    storage::LoopHome,
};

const WORK_REFERENCE: &str = include_str!("../../skill/skills/aperture/references/work.md");

pub(super) struct DriverEvent<'a> {
    pub event: &'a HookEvent,
    /// The JSON that `event` was parsed from.
    pub input: &'a [u8],
    guard: &'a Guard,
    directory: RunDirectory,
    state: RunStatusFile,
}

impl<'a> DriverEvent<'a> {
    /// Returns `None` unless the session of `event` drives an active run.
    pub fn match_active_run(event: &'a HookEvent, input: &'a [u8], guard: &'a Guard) -> Result<Option<Self>> {
        let Some(directory) = guard.run_directory.as_ref().map(RunDirectory::new) else { return Ok(None) };
        let state = directory.read_state()?;
        let driver_session_id = state.driver.as_ref().and_then(Driver::session).map(|session| &session.id);
        let is_driver = state.is_active() && driver_session_id == event.session_id.as_ref();
        Ok(is_driver.then_some(Self { event, input, guard, directory, state }))
    }
}

pub(super) fn handle_event(DriverEvent { event, guard, directory, state, .. }: &DriverEvent) -> Result<HookResponse> {
    let open_run = || RunHandle::open(&LoopHome::new(&guard.guard_policy.loop_home), directory.clone(), None);
    let caller = Caller::from_environment();
    let instruction = session::format_instruction(state, directory, &caller);
    Ok(match event.hook_event_name {
        HookEventKind::SessionStart => {
            SessionDriver::new(&mut open_run()?, &caller).update_session_process()?;
            let values = serde_json::json!({ "state": state, "reference": WORK_REFERENCE, "instruction": instruction });
            HookResponse::AddContext(
                HookEventKind::SessionStart,
                template::render_built_in("cursor.md", include_str!("cursor.md"), values),
            )
        }
        HookEventKind::StopFailure => {
            let reason = format!(
                "The session was interrupted: {}.",
                text::truncate_chars(event.error.as_str().unwrap_or("an error"), 100)
            );
            session::handle_session_failure(&mut open_run()?, &reason)?;
            HookResponse::None
        }
        // A new turn starts when the process or the subagent finishes.
        _ if directory.is_driver_running() || (state.phase == Phase::Work && event.has_background_subagent()) => {
            HookResponse::None
        }
        _ => HookResponse::BlockStop(format!("Run {} is not finished, and the user is away. {instruction}", state.id)),
    })
}
