//! Computes a conversation's cost from the token counts of its threads.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use crate::domain::{
    config::{TokenCounts, TokenPrice},
    model::Usd,
};

pub struct CostMeter {
    price: TokenPrice,
    total: Usd,
    threads: HashMap<String, ThreadUsage>,
}

#[derive(Default)]
struct ThreadUsage {
    total_counts: TokenCounts,
    last_response_cost: Usd,
}

impl CostMeter {
    pub fn new(price: TokenPrice) -> Self {
        Self { price, total: Usd::ZERO, threads: HashMap::new() }
    }

    /// The cost of all reported responses.
    pub fn total(&self) -> Usd {
        self.total
    }

    /// Records the `tokenUsage` of a `thread/tokenUsage/updated`, and returns the cost that it adds.
    pub fn record_usage(&mut self, thread_id: &str, token_usage: &Value) -> serde_json::Result<Usd> {
        let total_counts = TokenCounts::deserialize(&token_usage["total"])?;
        // A subagent's `total` can include the history that it inherits, so the cost is computed from `last`.
        let last_response_cost = self.price.compute_cost(TokenCounts::deserialize(&token_usage["last"])?);
        let thread = self.threads.entry(thread_id.into()).or_default();
        if thread.total_counts == total_counts {
            return Ok(Usd::ZERO);
        }
        *thread = ThreadUsage { total_counts, last_response_cost };
        self.total += last_response_cost;
        Ok(last_response_cost)
    }

    /// Estimates the cost of one more response in each of `thread_ids`, from its previous response.
    pub fn estimate_next_responses<'a>(&self, thread_ids: impl IntoIterator<Item = &'a String>) -> Usd {
        let maximum = self.threads.values().map(|thread| thread.last_response_cost).max().unwrap_or_default();
        thread_ids.into_iter().map(|id| self.threads.get(id).map_or(maximum, |thread| thread.last_response_cost)).sum()
    }

    pub fn has_usage(&self) -> bool {
        !self.threads.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn record_usage(meter: &mut CostMeter, thread_id: &str, total_millions: u64, last_millions: u64) {
        let build_counts = |millions: u64| json!({"inputTokens": millions * 1_000_000, "outputTokens": 0});
        let usage = json!({"total": build_counts(total_millions), "last": build_counts(last_millions)});
        meter.record_usage(thread_id, &usage).unwrap();
    }

    fn create_meter() -> CostMeter {
        CostMeter::new(TokenPrice { input: Usd::dollars(1), ..TokenPrice::NOMINAL })
    }

    #[test]
    fn threads_are_summed_without_repeated_or_inherited_counts() {
        let mut meter = create_meter();
        for (thread_id, total, last) in [("main", 1, 1), ("main", 3, 2), ("main", 3, 2), ("subagent", 7, 4)] {
            record_usage(&mut meter, thread_id, total, last);
        }
        assert_eq!(meter.total(), Usd::dollars(7));
    }

    #[test]
    fn new_thread_is_estimated_at_the_highest_known_response_cost() {
        let mut meter = create_meter();
        record_usage(&mut meter, "main", 1, 1);
        record_usage(&mut meter, "subagent", 4, 4);
        assert_eq!(meter.estimate_next_responses(&["main".into(), "new".into()]), Usd::dollars(5));
    }

    #[test]
    fn missing_counts_are_an_error_and_not_zero() {
        assert!(create_meter().record_usage("main", &json!({"total": {}, "last": {}})).is_err());
    }
}
