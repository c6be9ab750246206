//! Token prices, for an agent that reports tokens but no cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::model::Usd;

const TOKENS_PER_PRICE_UNIT: f64 = 1e6;

/// Dollars per million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenPrice {
    pub input: Usd,
    /// Input that is read from the prompt cache. The default is `input`.
    pub cached_input: Option<Usd>,
    /// Input that is written to the prompt cache. The default is `input`.
    pub cache_write: Option<Usd>,
    /// Output, including reasoning.
    pub output: Usd,
}

/// The token counts of a model response.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenCounts {
    /// Includes `cached_input_tokens` and `cache_write_input_tokens`.
    pub input_tokens: u64,
    #[serde(default)]
    pub cached_input_tokens: u64,
    #[serde(default)]
    pub cache_write_input_tokens: u64,
    pub output_tokens: u64,
}

impl TokenPrice {
    /// The default for a subscription, which has no price, so that `brake.blind_usd` and dollar ceilings apply to it.
    pub const NOMINAL: Self = Self {
        input: Usd::dollars(5),
        cached_input: Some(Usd::cents(50)),
        cache_write: None,
        output: Usd::dollars(30),
    };

    pub fn compute_cost(&self, counts: TokenCounts) -> Usd {
        let uncached_tokens = counts
            .input_tokens
            .saturating_sub(counts.cached_input_tokens)
            .saturating_sub(counts.cache_write_input_tokens);
        let terms = [
            (uncached_tokens, self.input),
            (counts.cached_input_tokens, self.cached_input.unwrap_or(self.input)),
            (counts.cache_write_input_tokens, self.cache_write.unwrap_or(self.input)),
            (counts.output_tokens, self.output),
        ];
        let total: f64 = terms.into_iter().map(|(tokens, price)| tokens as f64 * f64::from(price)).sum();
        Usd::try_from(total / TOKENS_PER_PRICE_UNIT).unwrap_or(Usd::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNTS: TokenCounts = TokenCounts {
        input_tokens: 6_000_000,
        cached_input_tokens: 3_000_000,
        cache_write_input_tokens: 2_000_000,
        output_tokens: 100_000,
    };

    fn compute_cost(price: &str) -> Usd {
        toml::from_str::<TokenPrice>(price).unwrap().compute_cost(COUNTS)
    }

    #[test]
    fn each_kind_of_token_is_priced_once() {
        assert_eq!(compute_cost("input = 2\ncached_input = 0.25\ncache_write = 3\noutput = 10"), Usd::cents(975));
    }

    #[test]
    fn cache_prices_default_to_the_input_price() {
        assert_eq!(compute_cost("input = 2\noutput = 10"), Usd::dollars(13));
    }

    #[test]
    fn cost_saturates() {
        assert_eq!(TokenPrice::NOMINAL.compute_cost(TokenCounts { output_tokens: u64::MAX, ..COUNTS }), Usd::MAX);
    }
}
