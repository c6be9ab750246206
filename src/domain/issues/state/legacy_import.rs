//! Imports the state that the legacy shell loop stored in `.claude/state/`.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use serde::Deserialize;

use super::{Arming, Escalation, EscalationReason, RepoState, TickContext};
use crate::domain::{
    issues::outbox::TrackingIssueKind,
    model::{IssueNumber, NodeId, Time},
};

/// Contents of the legacy state files. Each file was created lazily, so any may be missing.
#[derive(Debug, Clone, Default)]
pub struct LegacyState {
    pub arming: LegacyArming,
    pub attempts: BTreeMap<IssueNumber, LegacyAttempts>,
    pub day: LegacyDailyUsage,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct LegacyArming {
    armed_at: Option<Time>,
    expires_at: Option<Time>,
    notified_expired: Option<bool>,
    notice_issue: Option<IssueNumber>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct LegacyAttempts {
    attempts: u32,
    escalated: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct LegacyDailyUsage {
    date: Option<NaiveDate>,
    count: u32,
    halted: bool,
    issue_number: Option<IssueNumber>,
}

impl LegacyState {
    pub fn into_state(self, repository: NodeId, context: TickContext) -> RepoState {
        let budget = &context.config.budget;
        let mut arming = Arming::new(context.now, budget.stop_after_days.to_time_delta());
        if let Some(expires_at) = self.arming.expires_at {
            arming.armed_at = self.arming.armed_at.unwrap_or(context.now);
            arming.expires_at = expires_at;
            arming.expired = self.arming.notified_expired == Some(true) && arming.has_expired(context.now);
        }
        let mut state = RepoState::new(repository, arming, context);
        // The legacy date may be UTC or local. Accept both, because over-counting is the safe error.
        let current_dates = [context.now.date_naive(), context.now.with_timezone(&budget.timezone).date_naive()];
        if self.day.date.is_some_and(|date| current_dates.iter().any(|today| date >= *today)) {
            state.today.actions = self.day.count;
            state.today.announced.extend(self.day.halted.then_some(TrackingIssueKind::DailyActions));
        }
        let tracking_issues = [
            (TrackingIssueKind::Expired, self.arming.notice_issue),
            (TrackingIssueKind::DailyActions, self.day.issue_number),
        ];
        let tracking_issues = tracking_issues
            .into_iter()
            .filter_map(|(tracker, issue)| Some((tracker, issue.filter(|number| number.0 > 0)?)));
        state.outbox.tracking_issues.extend(tracking_issues);
        for (issue, LegacyAttempts { attempts, escalated }) in self.attempts {
            let issue_state = state.get_or_insert_item(issue, context.now);
            issue_state.attempts = attempts;
            issue_state.escalation = escalated.then(|| Escalation {
                cause: EscalationReason::Attempts,
                item_number: issue.into(),
                since: context.server_now,
            });
        }
        state
    }
}
