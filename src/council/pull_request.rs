//! Council review of a pull request's head commit: fewer reviewers, one round and one shared cost limit.

use serde_json::Value;

use super::{ReviewRequest, ReviewerLauncher, ReviewerPrompt, ReviewerRunner, run_review};
use crate::{
    agent::select_backend,
    context::AppContext,
    domain::{
        brake::BrakePolicy,
        budget::{CostAccount, Limit, Reservation, ReservationPolicy, Spending},
        council::{
            roles,
            verdict::{CouncilVerdict, ReviewerResult},
        },
        model::{
            Oid, Usd,
            job::{GateResult, JobStatus},
        },
    },
    os::log_error::LogError,
    storage::account::Account,
};

pub struct PullRequestReview {
    /// `Unreviewed` if the review ended early.
    pub verdict: CouncilVerdict,
    /// `None` if any reviewer was charged its reservation for an unknown cost.
    pub cost: Option<Usd>,
    /// Why the review ended early, if it did.
    pub early_exit: Option<JobStatus>,
}

struct ReviewSession<'a> {
    launcher: ReviewerLauncher<'a>,
    account: CostAccount,
    /// The reviewers and the judge.
    member_count: usize,
    results: Vec<ReviewerResult>,
}

impl ReviewSession<'_> {
    /// An agent that may report no cost is charged its whole reservation, so it gets only its share of the remainder.
    fn reserve(&self) -> Option<Reservation> {
        let reservation = ReservationPolicy::UNCAPPED.reserve(&[self.account]).ok()?;
        let reports_cost = select_backend(self.launcher.context.config.agent.kind).capabilities().reports_cost;
        let share_count = if reports_cost { 1 } else { self.member_count - self.results.len() };
        Some(Reservation { cost_limit: reservation.cost_limit.map(|remainder| remainder.divide(share_count)) })
    }
}

impl ReviewerRunner for ReviewSession<'_> {
    type Error = JobStatus;

    fn run_prompt(&mut self, reviewer_prompt: &ReviewerPrompt) -> Result<Option<Value>, JobStatus> {
        let AppContext { config, home, variables, clock, .. } = self.launcher.context;
        let usage = Account::for_agent(home, variables, config.agent.kind)
            .load_brake_status(&BrakePolicy::from_config(config), clock.now())
            .or_log("read the usage record")
            .ok_or(JobStatus::AgentUnavailable)?;
        if let Some(until) = usage.decision.until() {
            return Err(JobStatus::Braked { until });
        }
        let reservation = self.reserve().ok_or(JobStatus::Failed)?;
        let result = self.launcher.run_reviewer(reviewer_prompt, reservation);
        self.account.spending += reservation.settle(result.cost);
        match result.status {
            JobStatus::Braked { .. } | JobStatus::Interrupted | JobStatus::AgentUnavailable | JobStatus::TimedOut => {
                Err(result.status)
            }
            _ => Ok(result.structured_output),
        }
    }

    fn record_result(&mut self, result: &ReviewerResult) -> Result<(), JobStatus> {
        self.results.push(result.clone());
        Ok(())
    }
}

/// Reviews `launcher.work_directory` against `objective`. `cost_limit` is shared by all reviewers.
pub fn review_pull_request(
    launcher: ReviewerLauncher,
    objective: &str,
    base: &Oid,
    gates: &[GateResult],
    cost_limit: Option<Usd>,
) -> PullRequestReview {
    let request =
        ReviewRequest { objective, base: Some(base), gates, panel: roles::for_pull_request(), cached_results: vec![] };
    let account = CostAccount::new(Limit::Review, cost_limit, Spending::default());
    let mut session = ReviewSession { launcher, account, member_count: request.panel.len() + 1, results: vec![] };
    let (verdict, early_exit) = match run_review(&request, &mut session) {
        Ok(verdict) => (verdict, None),
        Err(status) => {
            let unanswered =
                request.panel.iter().filter(|role| session.results.iter().all(|result| result.role != role.name));
            let unanswered: Vec<_> =
                unanswered.map(|role| ReviewerResult { role: role.name.clone(), finding: None }).collect();
            (CouncilVerdict::from_results(gates.to_vec(), [session.results, unanswered].concat(), None), Some(status))
        }
    };
    let Spending { settled, unreported, .. } = session.account.spending;
    PullRequestReview { verdict, cost: unreported.is_zero().then_some(settled), early_exit }
}
