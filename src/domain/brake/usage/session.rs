//! The usage of a guarded session, whose readings come from its status line, from probes, or from nowhere.

use std::collections::BTreeMap;

use chrono::{DurationRound, TimeDelta};

use super::{AccountUsage, READING_TTL, UnmeteredCost};
use crate::domain::{
    brake::ReplyCost,
    model::{Time, Usd},
};

/// How long a reading covers replies that no status line reports.
const UNREPORTED_READING_TTL: TimeDelta = TimeDelta::minutes(1);
/// A conversation's costs are stored as one sum per interval, which keeps the record small.
const COST_INTERVAL: TimeDelta = TimeDelta::minutes(30);
/// The assumed cost of a tool call in a conversation that has no readable transcript.
const TOOL_CALL_USD: f64 = 0.1;

fn compute_interval_end(time: Time) -> Time {
    time.duration_trunc(COST_INTERVAL).ok().and_then(|start| start.checked_add_signed(COST_INTERVAL)).unwrap_or(time)
}

impl AccountUsage {
    /// Returns true if the status line of `session_id` reports usage, which proves that it draws on a subscription.
    pub fn has_status_line_readings(&self, session_id: &str) -> bool {
        self.sessions.iter().any(|snapshot| snapshot.id == session_id && snapshot.report.five_hour.is_some())
    }

    /// Returns true if the five-hour reading is too old for a tool call in `session_id`. A status line without
    /// `refreshInterval` does not run while a subagent works.
    pub fn is_stale_for_session(&self, session_id: &str, is_subagent: bool, now: Time) -> bool {
        let is_reported = !is_subagent && self.has_status_line_readings(session_id);
        let ttl = if is_reported { READING_TTL } else { UNREPORTED_READING_TTL };
        self.five_hour.is_none_or(|reading| now - reading.seen_at >= ttl || now >= reading.resets_at)
    }

    pub fn has_reading_since(&self, time: Time) -> bool {
        self.five_hour.is_some_and(|reading| reading.seen_at >= time)
    }

    /// Adds the `replies` that no reading covers to the estimate. Idempotent, so `replies` may include earlier ones.
    /// Without any, adds `TOOL_CALL_USD`. `conversation_id` is the id of a session or a subagent.
    pub fn record_conversation_cost(&mut self, conversation_id: &str, replies: &[ReplyCost], now: Time) {
        let mut interval_costs = BTreeMap::<Time, Usd>::new();
        for reply in replies.iter().filter(|reply| !self.has_reading_since(reply.timestamp)) {
            *interval_costs.entry(compute_interval_end(reply.timestamp)).or_default() += reply.usd;
        }
        for (interval_end, usd) in interval_costs {
            let stored_usd = self.get_or_insert_cost(conversation_id, interval_end);
            *stored_usd = usd.max(*stored_usd);
        }
        if replies.is_empty() {
            *self.get_or_insert_cost(conversation_id, compute_interval_end(now)) +=
                Usd::try_from(TOOL_CALL_USD).unwrap_or_default();
        }
        self.unmetered_costs = self.unmetered_costs(now).collect();
    }

    fn get_or_insert_cost(&mut self, conversation_id: &str, recorded_at: Time) -> &mut Usd {
        let is_match = |cost: &UnmeteredCost| {
            cost.recorded_at == recorded_at && cost.conversation_id.as_deref() == Some(conversation_id)
        };
        let index = self.unmetered_costs.iter().position(is_match).unwrap_or_else(|| {
            let conversation_id = Some(conversation_id.into());
            self.unmetered_costs.push(UnmeteredCost { recorded_at, usd: Usd::ZERO, conversation_id });
            self.unmetered_costs.len() - 1
        });
        &mut self.unmetered_costs[index].usd
    }
}
