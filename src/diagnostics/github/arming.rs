//! Checks that the loop is armed, and that its state is readable.

use crate::{
    context::AppContext,
    domain::{
        issues::planner::{StopCode, StopReason},
        model::{diagnostic::Diagnostic, time},
    },
    tick::Overview,
};

const CHECK_NAME: &str = "loop";

pub(super) fn check_arming(context: &AppContext, overview: &Result<Overview, StopReason>) -> Diagnostic {
    let overview = match overview {
        Ok(overview) => overview,
        Err(stop) => return diagnose_stop(stop),
    };
    let needs_user_action = |code: StopCode| {
        code.is_failure()
            || code.requires_arming()
            || matches!(code, StopCode::AgentUnavailable | StopCode::PushRefused)
    };
    if let Some(stop) = overview.stop.as_ref().filter(|stop| needs_user_action(stop.code)) {
        return diagnose_stop(stop);
    }
    let until = time::format_local_time(overview.state.arming.expires_at, context.config.budget.timezone);
    Diagnostic::pass(CHECK_NAME, format!("armed until {until}; a tick now: {}", overview.verdict.join(", ")))
}

fn diagnose_stop(stop: &StopReason) -> Diagnostic {
    let (message, remedy) = match stop.code {
        StopCode::NotArmed => ("not armed", "`loop arm`"),
        _ => (stop.cause(), stop.remedy.as_deref().unwrap_or("see `loop status`")),
    };
    match stop.code.is_failure() {
        true => Diagnostic::needs_human(CHECK_NAME, message, remedy),
        false => Diagnostic::warn(CHECK_NAME, message, remedy),
    }
}
