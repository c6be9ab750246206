//! Repeats the idempotent steps of `loop finish`. On a runner there is no later tick to do so.

use std::time::Duration;

use super::repo_context::RepoContext;
use crate::{
    domain::model::Time,
    tick::{Host, TickError},
};

const LOCAL_RETRY_DELAYS_SECONDS: &[u64] = &[2, 8, 20];
/// Together less than the five minutes that a lease reserves for publishing.
const WORKFLOW_RETRY_DELAYS_SECONDS: &[u64] = &[2, 8, 20, 60, 120];
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(120);

/// Calls `operation` with the previous call's error until it succeeds, fails permanently, or the delays are used up.
pub(super) fn retry_transient_errors<T>(
    repo_context: &RepoContext,
    mut operation: impl FnMut(Option<TickError>) -> Result<T, TickError>,
) -> Result<T, TickError> {
    let is_in_workflow = repo_context.host.workflow_run_id().is_some();
    let mut result = operation(None);
    for seconds in if is_in_workflow { WORKFLOW_RETRY_DELAYS_SECONDS } else { LOCAL_RETRY_DELAYS_SECONDS } {
        let Err(error) = result else { break };
        let now = repo_context.context.clock.now();
        let Some(delay) = select_delay(&error, Duration::from_secs(*seconds), now) else { return Err(error) };
        tracing::warn!("{}; retrying in {}s", error.cause(), delay.as_secs());
        repo_context.github.sleep(delay);
        result = operation(Some(error));
    }
    result
}

/// Returns `None` if `error` will not pass soon.
fn select_delay(error: &TickError, default_delay: Duration, now: Time) -> Option<Duration> {
    match error {
        TickError::RateLimited { until, .. } => {
            // `until` is truncated to seconds.
            let wait = (*until - now).to_std().unwrap_or_default();
            (wait <= MAX_RATE_LIMIT_WAIT).then(|| wait + Duration::from_secs(1))
        }
        TickError::GitHub(source) | TickError::StateWriteFailed { source, .. } => {
            source.is_transient().then_some(default_delay)
        }
        TickError::PushUnreachable { .. } | TickError::Contention => Some(default_delay),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn short_rate_limit_is_awaited_and_long_one_is_not() {
        let now = Time::default();
        let delays = [1, 120, 121].map(|seconds| {
            let error = TickError::rate_limited(now, now + TimeDelta::seconds(seconds));
            select_delay(&error, Duration::ZERO, now).map(|delay| delay.as_secs())
        });
        assert_eq!(delays, [Some(2), Some(121), None]);
    }
}
