//! Creates a run, and prepares it to be started.

use std::{
    io,
    path::{self, Path, PathBuf},
};

use anyhow::Result;

use super::{RunSelector, control::update_run, preflight, status::RunStatus};
use crate::{
    app::GlobalOptions,
    context::AppContext,
    domain::{
        config::Days,
        model::Usd,
        overnight::{Mode, RunBudget, RunSpec, TaskPlan},
    },
    os::environment,
    overnight::{self, Caller, RunDirectory, intake},
    storage::config_files::REPOSITORY_CONFIG_FILE,
};

/// Changes to a [`RunSpec`]. `None` and an empty list keep the current value.
pub struct SpecUpdate {
    pub objective: Option<String>,
    pub constraints: Vec<String>,
    pub deliverable: Option<String>,
    pub success_criteria: Vec<String>,
    pub roles: Vec<String>,
    pub mode: Option<Mode>,
    pub hours: Option<f64>,
}

impl SpecUpdate {
    fn apply_to(self, current: RunSpec) -> RunSpec {
        let non_empty_or =
            |new_values: Vec<String>, current_values| if new_values.is_empty() { current_values } else { new_values };
        RunSpec {
            objective: self.objective.unwrap_or(current.objective),
            constraints: non_empty_or(self.constraints, current.constraints),
            deliverable: self.deliverable.or(current.deliverable),
            success: non_empty_or(self.success_criteria, current.success),
            roles: non_empty_or(self.roles, current.roles),
            mode: self.mode.unwrap_or(current.mode),
            hours: self.hours.or(current.hours),
        }
    }
}

pub struct NewRun {
    pub spec: SpecUpdate,
    pub tasks_file: Option<PathBuf>,
    /// Overrides the configured cost limit.
    pub usd: Option<Usd>,
    /// Overrides `budget.stop_after_days`.
    pub stop_after_days: Option<Days>,
}

pub fn create_run(global: &GlobalOptions, new_run: NewRun) -> Result<RunStatus> {
    let context = global.load_context()?;
    let repository = context.resolve_endpoint(global)?.map(|endpoint| endpoint.repo);
    let default_config_path = context.checkout_root.join(REPOSITORY_CONFIG_FILE);
    let explicit_config_path =
        context.config_file.as_ref().map(path::absolute).transpose()?.filter(|file| *file != default_config_path);
    let defaults = RunBudget::from_config(&context.config);
    let budget = RunBudget {
        usd: new_run.usd.or(defaults.usd),
        stop_after_days: new_run.stop_after_days.unwrap_or(defaults.stop_after_days),
        ..defaults
    };
    let plan = match &new_run.tasks_file {
        Some(tasks_file) => Some(read_plan(&context, tasks_file)?),
        None => intake::find_spec_kit_plan(&context, environment::get_var("SPECIFY_FEATURE"))?,
    };
    let (spec, runs_root) =
        (new_run.spec.apply_to(RunSpec::default()), RunDirectory::locate_runs_root(&context.checkout_root)?);
    RunStatus::load(&intake::create_run(context, &runs_root, explicit_config_path, repository, spec, plan, budget)?)
}

/// Reads standard input if `tasks_file` is `-`.
fn read_plan(context: &AppContext, tasks_file: &Path) -> Result<TaskPlan> {
    if tasks_file == Path::new("-") {
        intake::read_plan_stream(context, "standard input", io::stdin())
    } else {
        intake::read_plan_file(context, tasks_file)
    }
}

pub fn update_spec(selector: RunSelector, update: SpecUpdate) -> Result<RunStatus> {
    update_run(selector, |handle| intake::update_spec(handle, update.apply_to(handle.run().spec.clone())))
}

pub fn set_plan(selector: RunSelector, tasks_file: &Path) -> Result<RunStatus> {
    update_run(selector, |handle| intake::set_plan(handle, read_plan(handle.context(), tasks_file)?))
}

/// Checks for the calling session, unless there is none or `headless` is true.
pub fn run_preflight(selector: RunSelector, headless: bool, waived_checks: &[String]) -> Result<RunStatus> {
    update_run(selector, |handle| {
        preflight::run_preflight(handle, Caller::from_environment().session_id.filter(|_| !headless).as_deref())?;
        overnight::preflight::waive_checks(handle, waived_checks)
    })
}
