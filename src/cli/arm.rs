//! `loop arm`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::{GlobalOptions, control, repo_context::RepoContext, totals},
    domain::config::Days,
    view::{self, terminal::print_stdout},
};

/// Start the loop, or reset its deadline
///
/// The first time, this creates its state and labels. It prints the worst-case time, actions and cost.
#[derive(clap::Args)]
pub struct ArmArgs {
    /// How long the loop may run; fractions are allowed [default: budget.stop_after_days]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    stop_after_days: Option<Days>,
}

impl ArmArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let repo_context = RepoContext::open(global)?;
        let activation = control::arm_loop(&repo_context, self.stop_after_days, |state| {
            let total = totals::compute_totals(&repo_context.context, &repo_context.host, Some(state)).worst_case;
            print_stdout(view::control::render_armed(
                &repo_context.github.repo(),
                state,
                &total,
                &repo_context.context.config,
            ))
        })?;
        view::control::list_workflow_changes(activation).into_iter().for_each(print_stdout);
        Ok(ExitCode::SUCCESS)
    }
}
