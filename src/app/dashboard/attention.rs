//! Decides what needs user action.

use chrono::TimeDelta;

use super::{
    DashboardData, OvernightRunData,
    missed_ticks::{MissedTicks, find_missed_ticks},
};
use crate::{
    app::notices::describe_failed_notices,
    domain::{
        issues::{
            planner::{ItemStatus, QueueStatus, StopCode, StopReason},
            state::Arming,
        },
        model::Time,
    },
};

const EXPIRY_WARNING_PERIOD: TimeDelta = TimeDelta::days(1);

pub enum AttentionItem<'a> {
    Unauthorized(&'a StopReason),
    StateUnreadable(&'a StopReason),
    Expired(&'a StopReason),
    AgentUnavailable(&'a StopReason),
    PushRefused(&'a StopReason),
    MissedTicks(MissedTicks),
    ExpiresIn(TimeDelta),
    FailedNotice(String),
    UsageUnreadable(&'a str),
    Issue(&'a ItemStatus),
    OvernightRun(&'a OvernightRunData),
}

/// Lists what blocks the whole loop, then blocked issues, overnight runs, and pull requests to review.
pub fn list_attention_items(data: &DashboardData) -> Vec<AttentionItem<'_>> {
    let mut items = Vec::new();
    // Without an overview, a missing token may only mean that the loop is not used here.
    if let Some(overview) = &data.overview {
        let arming = &overview.state.arming;
        items.extend(data.fetch_failure().into_iter().chain(&overview.stop).find_map(classify_stop));
        items.extend(find_missed_ticks(data).map(AttentionItem::MissedTicks));
        items.extend(expires_soon(arming, data.now).then(|| AttentionItem::ExpiresIn(arming.expires_at - data.now)));
        items.extend(describe_failed_notices(&overview.state).into_iter().map(AttentionItem::FailedNotice));
    }
    let usage_errors = data.accounts.iter().filter_map(|account| account.usage.as_ref().err());
    items.extend(usage_errors.map(|reason| AttentionItem::UsageUnreadable(reason)));
    let issues = data.list_idle_issues().into_iter().filter(|issue| issue.status.needs_user_action());
    let (reviewable, blocked): (Vec<_>, Vec<_>) = issues.partition(|issue| issue.status == QueueStatus::Reviewable);
    items.extend(blocked.into_iter().map(AttentionItem::Issue));
    items.extend(data.overnight_runs.iter().filter(|run| run.needs_attention()).map(AttentionItem::OvernightRun));
    items.extend(reviewable.into_iter().map(AttentionItem::Issue));
    items
}

/// Returns true within `EXPIRY_WARNING_PERIOD` of expiry, unless the loop was armed for no longer than that period.
pub fn expires_soon(arming: &Arming, now: Time) -> bool {
    arming.is_armed(now)
        && arming.expires_at - now <= EXPIRY_WARNING_PERIOD
        && arming.expires_at - arming.armed_at > EXPIRY_WARNING_PERIOD
}

/// Returns an item if `stop` does not clear by itself. Disarming is excluded, because the user requested it.
fn classify_stop(stop: &StopReason) -> Option<AttentionItem<'_>> {
    match stop.code {
        StopCode::Unauthorized => Some(AttentionItem::Unauthorized(stop)),
        StopCode::StateUnreadable => Some(AttentionItem::StateUnreadable(stop)),
        StopCode::Expired => Some(AttentionItem::Expired(stop)),
        StopCode::AgentUnavailable => Some(AttentionItem::AgentUnavailable(stop)),
        StopCode::PushRefused => Some(AttentionItem::PushRefused(stop)),
        _ => None,
    }
}
