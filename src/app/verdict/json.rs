//! The output of `loop-tick --json`. It is defined here and not in `view`, because `loop watch` also parses it.

use serde::{Deserialize, Serialize};

use crate::domain::{
    issues::{
        planner::{ItemStatus, StopCode, StopReason, TickVerdict},
        state::Lease,
    },
    model::{Action, IssueNumber, LeaseId, PrNumber, Time, Usd},
};

#[derive(Debug, Serialize, Deserialize)]
pub struct VerdictJson {
    /// `action`, `issue` and `pr` describe the first dispatch. Without one, `action` is "none".
    pub action: String,
    pub issue: Option<IssueNumber>,
    pub pr: Option<PrNumber>,
    pub reason: Option<StopCode>,
    pub why: Option<String>,
    pub until: Option<Time>,
    pub dispatches: Vec<DispatchJson>,
    pub items: Vec<ItemStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DispatchJson {
    pub action: Action,
    pub issue: IssueNumber,
    pub pr: Option<PrNumber>,
    pub branch: String,
    pub lease: LeaseId,
    pub deadline: Time,
    pub cap_usd: Option<Usd>,
}

impl VerdictJson {
    pub fn new(verdict: &TickVerdict, statuses: &[ItemStatus]) -> Self {
        let dispatches: Vec<_> =
            verdict.dispatches().iter().map(|dispatch| DispatchJson::new(&dispatch.lease)).collect();
        let (first_dispatch, stop) = (dispatches.first(), verdict.stop_reason());
        Self {
            action: first_dispatch.map_or("none".into(), |dispatch| dispatch.action.to_string()),
            issue: first_dispatch.map(|dispatch| dispatch.issue),
            pr: first_dispatch.and_then(|dispatch| dispatch.pr),
            reason: stop.map(|stop| stop.code),
            why: stop.map(|stop| stop.message.clone()),
            until: stop.and_then(|stop| stop.until),
            dispatches,
            items: statuses.to_vec(),
        }
    }

    pub fn to_stop_reason(&self) -> Option<StopReason> {
        Some(StopReason { until: self.until, ..StopReason::new(self.reason?, self.why.clone()?) })
    }
}

impl DispatchJson {
    fn new(lease: &Lease) -> Self {
        let Lease { action, issue, pr, branch, id, deadline, reserved, .. } = lease.clone();
        Self { action, issue, pr, branch, lease: id, deadline, cap_usd: reserved }
    }
}
