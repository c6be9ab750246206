//! Hands the orders of a reserve-only tick to whoever runs them, or refunds their reservations.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tracing::warn;

use crate::{
    app::repo_context::RepoContext,
    domain::model::job::JobOrder,
    os::{
        files::{self, Durability},
        log_error::LogError,
    },
    storage::leases::JobOrderFile,
    tick::TickDecision,
};

fn get_order_path(directory: &Path, order: &JobOrder) -> PathBuf {
    directory.join(format!("{}.json", order.issue))
}

pub(super) fn write_orders(
    repo_context: &RepoContext,
    decision: &TickDecision,
    directory: Option<&Path>,
) -> Result<()> {
    let host = &repo_context.host;
    for order in &decision.orders {
        let file = JobOrderFile::new(host.repo.clone(), decision.repo_metadata().url.clone(), order.clone());
        match directory {
            Some(directory) => files::write_json_atomic(&get_order_path(directory, order), &file, Durability::Cache)?,
            // Only warn: the caller may do the work without the order, and needs the verdict in any case.
            None => host.leases.write_order(&file).unwrap_or_else(|error| warn!("{error:#}")),
        }
    }
    Ok(())
}

/// Removes the orders of `decision` from `directory`, so that none can run, and refunds their reservations. The other
/// effects of `decision` are executed.
pub(super) fn withdraw_orders(repo_context: &RepoContext, decision: &mut TickDecision, directory: Option<&Path>) {
    for path in decision.orders.iter().filter_map(|order| Some(get_order_path(directory?, order))) {
        fs::remove_file(path).or_log("remove an order");
    }
    let result = repo_context.mutate_state(|tick| {
        tick.apply_decision(decision);
        let leases: Vec<_> = decision.plan.verdict.dispatches().iter().map(|dispatch| &dispatch.lease).collect();
        if leases.is_empty() { Ok(()) } else { tick.refund_leases(&leases) }
    });
    result.unwrap_or_else(|error| warn!("the reservations could not be refunded: {error}"));
}
