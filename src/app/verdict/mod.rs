//! A tick's verdict as plain text and as JSON. The text is stored in the tick log, so it has no styles.

mod json;

pub use json::{DispatchJson, VerdictJson};

use crate::{
    domain::{
        config::Config,
        issues::planner::{Dispatch, ItemStatus, StopReason, TickVerdict},
        model::{IssueNumber, TimeZone, time},
        text,
    },
    tick::Overview,
};

const MAX_TITLE_CHARS: usize = 60;

pub fn format_stop_reason(stop: &StopReason, zone: TimeZone) -> String {
    let message = text::to_single_line(&stop.message);
    // Omit the time if the message already contains it, as the brake's does.
    let until = stop.until.map(|until| time::format_local_time(until, zone)).filter(|until| !message.contains(until));
    until.map_or(message.clone(), |until| format!("until {until}: {message}"))
}

/// `#42 Add a widget: it is first in the queue`
pub fn format_dispatched_item(issue: IssueNumber, status: Option<&ItemStatus>) -> String {
    text::to_single_line(&match status {
        Some(status) => format!("#{issue} {}: {}", text::truncate_chars(&status.title, MAX_TITLE_CHARS), status.reason),
        None => format!("#{issue}"),
    })
}

/// Returns the stop reason, or one line per dispatch.
pub fn format_explanation(verdict: &TickVerdict, statuses: &[ItemStatus], zone: TimeZone) -> String {
    let format_dispatch = |Dispatch { lease, .. }: &Dispatch| {
        let item = format_dispatched_item(lease.issue, statuses.iter().find(|status| status.issue == lease.issue));
        item + &lease.reserved.map(|cost_limit| format!("; up to {cost_limit}")).unwrap_or_default()
    };
    match verdict {
        TickVerdict::Stop(stop) => format_stop_reason(stop, zone),
        TickVerdict::Run(dispatches) => dispatches.iter().map(format_dispatch).collect::<Vec<_>>().join("\n"),
    }
}

/// `3/50 today, idle, 2 for you`
pub fn format_for_status_line(verdict: &TickVerdict, overview: Option<&Overview>, config: &Config) -> String {
    let activity = match verdict {
        TickVerdict::Stop(stop) => stop.code.to_string(),
        TickVerdict::Run(dispatches) => format!("{} #{}", dispatches[0].lease.action, dispatches[0].lease.issue),
    };
    let Some(overview) = overview else { return activity };
    let attention_count = overview.item_statuses.iter().filter(|status| status.status.needs_user_action()).count();
    let attention_suffix = if attention_count > 0 { format!(", {attention_count} for you") } else { String::new() };
    format!(
        "{}/{} today, {activity}{attention_suffix}",
        overview.state.today.actions, config.budget.daily_action_ceiling
    )
}
