//! Records a conversation's cost and usage readings, and applies the brake and the cost limit.

use serde_json::Value;

use super::{
    cost::CostMeter,
    failure::Failure,
    rate_limits::{find_exhausted_reset_time, parse_rate_limits},
};
use crate::{
    agent::brake_monitor::{BLIND_USD_MESSAGE, BrakeMonitor},
    context::AppContext,
    domain::{
        config::TokenPrice,
        model::{Time, Usd},
    },
};

pub struct UsageTracker<'a> {
    app: &'a AppContext,
    pub brake: BrakeMonitor<'a>,
    pub cost: CostMeter,
    cost_limit: Option<Usd>,
    /// The cost of the last response, until it is known whether that response has a usage reading.
    pending_cost: Usd,
    /// The reset time of the last window that was reported as exhausted.
    exhausted_until: Option<Time>,
}

impl<'a> UsageTracker<'a> {
    pub fn new(app: &'a AppContext, brake: BrakeMonitor<'a>, price: TokenPrice, cost_limit: Option<Usd>) -> Self {
        Self { app, brake, cost: CostMeter::new(price), cost_limit, pending_cost: Usd::ZERO, exhausted_until: None }
    }

    /// Handles the `tokenUsage` of a `thread/tokenUsage/updated`.
    pub fn record_tokens(&mut self, thread_id: &str, token_usage: &Value) -> Result<(), Failure> {
        self.record_pending_cost();
        self.pending_cost = self
            .cost
            .record_usage(thread_id, token_usage)
            .map_err(|error| Failure::unavailable(format!("Codex reported invalid token counts: {error}")))?;
        Ok(())
    }

    /// Handles the `rateLimits` of an `account/rateLimits/updated`, which follows the token counts of its response.
    pub fn record_rate_limits(&mut self, rate_limits: &Value) {
        if !self.app.config.meters_usage() {
            return;
        }
        self.exhausted_until = find_exhausted_reset_time(rate_limits).or(self.exhausted_until);
        let report = parse_rate_limits(rate_limits);
        if report.has_reading() {
            self.pending_cost = Usd::ZERO;
            self.brake.record_usage(|account| account.record_report(&report, rate_limits, self.app.clock.now()));
        }
        self.record_pending_cost();
    }

    /// Adds the cost of a response without a reading to the brake's estimate, which `brake.blind_usd` limits.
    pub fn record_pending_cost(&mut self) {
        let cost = std::mem::take(&mut self.pending_cost);
        if self.app.config.meters_usage() && !cost.is_zero() {
            self.brake.record_unmetered_cost(cost);
        }
    }

    /// Handles a `usageLimitExceeded` error. An API key's quota has no reset time, so it is an outage.
    pub fn record_rejection(&mut self, message: String) -> Failure {
        if self.app.config.meters_usage() {
            self.brake.record_usage(|account| account.record_rejection(self.exhausted_until, self.app.clock.now()));
        }
        self.brake.brake_exit().map_or_else(|| Failure::unavailable(message), Failure::from)
    }

    /// Fails if the brake says stop, or the account's record is unusable.
    pub fn check_hard_limit(&mut self) -> Result<(), Failure> {
        self.brake.check_brake_if_due();
        match (self.brake.error(), self.brake.brake_exit()) {
            (Some(error), _) => Err(Failure::unavailable(error)),
            (_, Some(exit)) if self.brake.decision().is_stop() => Err(exit.into()),
            _ => Ok(()),
        }
    }

    /// Fails unless the brake says go.
    pub fn check_before_turn(&mut self) -> Result<(), Failure> {
        self.brake.check_brake();
        self.check_hard_limit()?;
        self.brake.brake_exit().map_or(Ok(()), |exit| Err(exit.into()))
    }

    /// Fails if `brake.blind_usd` or the cost limit is reached, or if `expected_cost` more would exceed the cost limit.
    pub fn check_cost_limit(&self, expected_cost: Usd) -> Result<(), Failure> {
        if let Some(exit) = self.brake.check_blind_usd() {
            return Err(Failure { exit, message: Some(BLIND_USD_MESSAGE.into()) });
        }
        let spent = self.cost.total();
        match self.cost_limit.filter(|limit| spent >= *limit || spent + expected_cost > *limit) {
            Some(limit) => Err(Failure::failed(format!("Codex was stopped at the job's cost limit of {limit}"))),
            None => Ok(()),
        }
    }
}
