//! Tracks the usage brake during one agent execution.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{log::JobLog, result::AgentExit};
use crate::{
    context::AppContext,
    domain::{
        brake::{BrakeDecision, BrakePolicy, BrakeStatus},
        model::Usd,
    },
    storage::account::Account,
};

/// The brake is re-evaluated periodically, because other sessions consume the same usage windows.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
pub const BLIND_USD_MESSAGE: &str = "The job reached brake.blind_usd without a usage reading.";

pub struct BrakeMonitor<'a> {
    app: &'a AppContext,
    log: &'a JobLog,
    account: Account,
    /// `None` for a usage probe, which ignores the brake.
    policy: Option<&'a BrakePolicy>,
    /// The status with the strictest decision so far. It is never relaxed, because the model may have been told.
    strictest_status: Option<BrakeStatus>,
    checked_at: Instant,
    /// The cost of this job's responses that had no usage reading.
    unmetered_cost: Usd,
    error: Option<String>,
}

impl<'a> BrakeMonitor<'a> {
    pub fn new(app: &'a AppContext, log: &'a JobLog, policy: Option<&'a BrakePolicy>) -> Self {
        let account = app.account();
        Self {
            app,
            log,
            account,
            policy,
            strictest_status: None,
            checked_at: Instant::now(),
            unmetered_cost: Usd::ZERO,
            error: None,
        }
    }

    /// Evaluates the account's record, and logs a stricter decision.
    pub fn check_brake(&mut self) {
        self.checked_at = Instant::now();
        match self.policy.map(|policy| self.account.load_brake_status(policy, self.app.clock.now())) {
            Some(Ok(status)) if status.decision > self.decision() => {
                self.log.write_message(&status.to_string());
                self.strictest_status = Some(status);
            }
            Some(Err(error)) => self.error = Some(format!("usage cannot be read: {error:#}")),
            _ => {}
        }
    }

    pub fn check_brake_if_due(&mut self) {
        if self.checked_at.elapsed() > CHECK_INTERVAL {
            self.check_brake();
        }
    }

    /// Calls `update` to write the account's record, then evaluates it. Returns `None` if `update` fails.
    pub fn record_usage<T>(&mut self, update: impl FnOnce(&Account) -> Result<T>) -> Option<T> {
        let result = update(&self.account);
        self.check_brake();
        result.inspect_err(|error| self.error = Some(format!("usage cannot be recorded: {error:#}"))).ok()
    }

    /// Adds the `cost` of responses without a reading to the job's total and to the account's estimate.
    pub fn record_unmetered_cost(&mut self, cost: Usd) {
        self.unmetered_cost += cost;
        let now = self.app.clock.now();
        self.record_usage(|account| account.record_unmetered_cost(cost, now));
    }

    /// Returns the job's exit once its unmetered cost has reached `brake.blind_usd`. Another process's reading resets
    /// the account's estimate, but not this total.
    pub fn check_blind_usd(&self) -> Option<AgentExit> {
        let is_reached = !self.unmetered_cost.is_zero() && self.unmetered_cost >= self.policy?.brake.blind_usd;
        is_reached.then(|| self.brake_exit().unwrap_or(AgentExit::Failed))
    }

    /// `None` while the decision is `Go`.
    pub fn status(&self) -> Option<&BrakeStatus> {
        self.strictest_status.as_ref()
    }

    pub fn decision(&self) -> BrakeDecision {
        self.status().map_or(BrakeDecision::Go, |status| status.decision)
    }

    /// `AgentExit::Braked`, unless the decision is `Go`.
    pub fn brake_exit(&self) -> Option<AgentExit> {
        self.decision().until().map(|until| AgentExit::Braked { until })
    }

    /// Why the record could not be read or written. The job must then end, because the brake has no data.
    pub fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }
}
