//! The wording of the items that need user action.

use serde::Serialize;

use super::{Badge, Severity, format_age, items::IssueView, overnight_runs::OvernightRunView};
use crate::{
    app::{
        dashboard::{DashboardData, attention::AttentionItem, missed_ticks::MissedTicks},
        verdict,
    },
    domain::{model::time, text},
};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub(super) enum AttentionView {
    Loop {
        badge: Badge,
        title: String,
        #[serde(rename = "why")]
        reason: String,
    },
    Issue(IssueView),
    Overnight(OvernightRunView),
}

impl AttentionView {
    pub fn new(item: AttentionItem, data: &DashboardData) -> Self {
        let for_stop = |title, stop| {
            Self::for_loop(Severity::Error, "stopped", title, &verdict::format_stop_reason(stop, data.timezone()))
        };
        match item {
            AttentionItem::Unauthorized(stop) => for_stop("GitHub refuses the loop's token", stop),
            AttentionItem::StateUnreadable(stop) => for_stop("The loop's state cannot be read", stop),
            AttentionItem::Expired(stop) => for_stop("The loop has expired", stop),
            AttentionItem::AgentUnavailable(stop) => for_stop("The agent cannot work", stop),
            AttentionItem::PushRefused(stop) => for_stop("A push was refused", stop),
            AttentionItem::MissedTicks(evidence) => {
                let reason = format!("{}; `loop doctor` checks the scheduler", format_missed_ticks(evidence));
                Self::for_loop(Severity::Warn, "quiet", "The scheduler seems to have stopped", &reason)
            }
            AttentionItem::ExpiresIn(remaining) => {
                let title = format!("The loop expires in {}", time::format_duration(remaining));
                let reason = "`loop arm` restarts its clock (budget.stop_after_days)";
                Self::for_loop(Severity::Warn, "expiring", &title, reason)
            }
            AttentionItem::FailedNotice(reason) => {
                Self::for_loop(Severity::Warn, "notice", "A notice was not delivered", &reason)
            }
            AttentionItem::UsageUnreadable(reason) => {
                Self::for_loop(Severity::Error, "usage", "The usage record cannot be read", reason)
            }
            AttentionItem::Issue(status) => Self::Issue(IssueView::new(status, data)),
            AttentionItem::OvernightRun(run) => Self::Overnight(OvernightRunView::new(run, data)),
        }
    }

    fn for_loop(severity: Severity, label: &str, title: &str, reason: &str) -> Self {
        Self::Loop { badge: Badge::new(severity, label), title: title.into(), reason: text::to_single_line(reason) }
    }
}

fn format_missed_ticks(evidence: MissedTicks) -> String {
    match evidence {
        MissedTicks::Overdue { interval, last_tick_age } => format!(
            "this machine ticked about every {}, and last did {}",
            time::format_duration(interval),
            format_age(last_tick_age)
        ),
        MissedTicks::WorkNotStarted { last_activity_age } => {
            format!("work is ready to start, and the last sign of a tick was {}", format_age(last_activity_age))
        }
    }
}
