//! Estimates the cost of the replies in a Claude Code transcript, which has token counts but no prices.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::domain::model::{Time, Usd};

/// The prices of a large model, in dollars per million tokens, so that the estimate errs on the high side.
const INPUT_PRICE: f64 = 5.0;
const CACHE_WRITE_PRICE: f64 = 2.0 * INPUT_PRICE;
const CACHE_READ_PRICE: f64 = 0.1 * INPUT_PRICE;
const OUTPUT_PRICE: f64 = 5.0 * INPUT_PRICE;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ReplyCost {
    pub timestamp: Time,
    pub usd: Usd,
}

#[derive(Deserialize)]
struct TranscriptEntry {
    timestamp: Time,
    message: Message,
}

#[derive(Deserialize)]
struct Message {
    id: String,
    usage: TokenCounts,
}

#[derive(Deserialize)]
struct TokenCounts {
    input_tokens: Option<f64>,
    cache_creation_input_tokens: Option<f64>,
    cache_read_input_tokens: Option<f64>,
    output_tokens: f64,
}

impl TokenCounts {
    fn estimate_cost(&self) -> Usd {
        let microdollars = self.input_tokens.unwrap_or_default() * INPUT_PRICE
            + self.cache_creation_input_tokens.unwrap_or_default() * CACHE_WRITE_PRICE
            + self.cache_read_input_tokens.unwrap_or_default() * CACHE_READ_PRICE
            + self.output_tokens * OUTPUT_PRICE;
        Usd::try_from(microdollars / 1e6).unwrap_or_default()
    }
}

/// Ignores the lines of `transcript` that are not replies. A reply has a line per content block, and the last counts.
pub fn estimate_reply_costs(transcript: &str) -> Vec<ReplyCost> {
    let entries = transcript.lines().filter(|line| line.contains("\"output_tokens\""));
    let costs_by_id: BTreeMap<_, _> = entries
        .filter_map(|line| serde_json::from_slice(line.as_bytes()).ok())
        .map(|TranscriptEntry { timestamp, message }| {
            (message.id, ReplyCost { timestamp, usd: message.usage.estimate_cost() })
        })
        .collect();
    costs_by_id.into_values().collect()
}
