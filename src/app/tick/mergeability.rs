//! Asks GitHub to compute the mergeability of pull requests for which it stays unknown.

use crate::{app::repo_context::RepoContext, domain::model::PrNumber, os::log_error::LogError};

/// After this many consecutive ticks with unknown mergeability, it is requested once.
const TICKS_BEFORE_REQUEST: u32 = 3;
const MAX_REQUESTS_PER_TICK: usize = 5;

pub fn request_unknown_mergeability(repo_context: &RepoContext, unknown_prs: &[PrNumber]) {
    let mut tick_counts = Vec::new();
    repo_context.update_cache(|metadata| {
        let get_previous_count = |pr: PrNumber| {
            metadata.unknown_mergeability.iter().find(|(cached_pr, _)| *cached_pr == pr).map_or(0, |(_, count)| *count)
        };
        tick_counts = unknown_prs.iter().map(|pr| (*pr, get_previous_count(*pr) + 1)).collect();
        // The cap keeps the cache file from being rewritten by every tick.
        metadata.unknown_mergeability =
            tick_counts.iter().map(|(pr, count)| (*pr, TICKS_BEFORE_REQUEST.min(*count))).collect();
    });
    tick_counts
        .into_iter()
        .filter(|(_, count)| *count == TICKS_BEFORE_REQUEST)
        .take(MAX_REQUESTS_PER_TICK)
        .try_for_each(|(pr, _)| repo_context.github.request_mergeability(pr))
        .or_log("request the mergeability of a pull request");
}
