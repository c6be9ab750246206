//! Local records of a tick: the tick log, the status line text, and the failure that was last notified.

use crate::{
    app::{
        repo_context::RepoContext,
        verdict::{format_explanation, format_for_status_line},
    },
    domain::issues::{
        outbox::RenderedMessage,
        planner::{StopCode, StopReason, TickVerdict},
    },
    os::log_error::LogError,
    storage::account::Account,
    storage::repo_cache::TickLogEntry,
    tick::{Host, Overview, format_verdict_lines},
};

pub fn record_tick(repo_context: &RepoContext, verdict: &TickVerdict, overview: Option<&Overview>) {
    let RepoContext { context, host, .. } = repo_context;
    match verdict.stop_reason().filter(|stop| stop.code.is_failure()) {
        Some(failure) => notify_failure_once(repo_context, failure),
        None => repo_context.update_cache(|metadata| metadata.notified_failure = None),
    }
    super::host_notice::notify_once(host, verdict);
    let statuses = overview.map_or(&[][..], |overview| &overview.item_statuses);
    let log_entry = TickLogEntry {
        timestamp: context.clock.now(),
        verdict: format_verdict_lines(verdict).join(", "),
        explanation: format_explanation(verdict, statuses, context.config.budget.timezone),
        issues: verdict.dispatches().iter().map(|dispatch| dispatch.lease.issue).collect(),
    };
    let status_line = format_for_status_line(verdict, overview, &context.config);
    // Only Claude Code has a status line.
    let account = Account::for_claude(&context.home, &context.variables);
    host.repo_cache
        .append_tick_log(&log_entry)
        .and_then(|()| account.record_loop_state(&status_line, log_entry.timestamp))
        .unwrap_or_else(|error| tracing::warn!("{error:#}"));
}

/// Sends one notification per `failure` code. It is deduplicated in the local cache, because the outbox is in the state
/// that cannot be accessed.
fn notify_failure_once(repo_context: &RepoContext, failure: &StopReason) {
    let host = &repo_context.host;
    let needs_user_action = matches!(failure.code, StopCode::Unauthorized | StopCode::StateUnreadable);
    // An Actions runner has no persistent cache and would notify on every tick. Its failed job notifies instead.
    if !needs_user_action || !host.can_notify() || host.workflow_run_id().is_some() {
        return;
    }
    let mut previous_code = None;
    repo_context.update_cache(|metadata| previous_code = metadata.notified_failure.replace(failure.code));
    // If the cache cannot be written, every tick would notify.
    let is_recorded = || host.repo_cache.load_metadata().notified_failure.is_some();
    if previous_code != Some(failure.code) && is_recorded() {
        let message =
            RenderedMessage { title: format!("{}: the loop cannot work", host.repo), body: failure.message.clone() };
        host.notify(&failure.code.to_string(), &message, "").or_log("send the failure notification");
    }
}
