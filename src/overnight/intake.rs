//! Creates a run: its directory, specification and plan.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{EventLog, RunDirectory, RunHandle, RunStatusFile, journal};
use crate::{
    context::AppContext,
    domain::{
        guard::{Autonomy, FileSystem},
        model::{RepoName, UserError},
        overnight::{RunBudget, RunEvent, RunMetadata, RunSpec, TaskPlan, checklist},
        text::{self, redact::Redactor},
    },
    os::{
        file_system::OsFileSystem,
        files::{self, Durability},
    },
};

const MAX_SPEC_BYTES: usize = 100_000;
const MAX_EXTRA_ROLES: usize = 10;

pub fn read_plan_file(context: &AppContext, file: &Path) -> Result<TaskPlan> {
    let markdown =
        files::read_text(file)?.ok_or_else(|| UserError::new(format!("{} does not exist", file.display())))?;
    let path = std::path::absolute(file)?;
    parse_plan(context, &path.strip_prefix(&context.checkout_root).unwrap_or(&path).display().to_string(), markdown)
}

/// `name` identifies `stream` in the plan and in errors.
pub fn read_plan_stream(context: &AppContext, name: &str, stream: impl io::Read) -> Result<TaskPlan> {
    let markdown = io::read_to_string(stream.take(checklist::MAX_CHECKLIST_BYTES as u64 + 1));
    parse_plan(context, name, markdown.with_context(|| format!("cannot read {name}"))?)
}

fn parse_plan(context: &AppContext, name: &str, markdown: String) -> Result<TaskPlan> {
    let is_too_large = markdown.len() > checklist::MAX_CHECKLIST_BYTES;
    Ok(checklist::parse(name, &if is_too_large { markdown } else { context.redactor.redact(&markdown) })?)
}

/// Reads Spec Kit's `tasks.md` for `feature` or the current branch, else for the latest feature. Returns `None` if there
/// is no such file, or it has no open task.
pub fn find_spec_kit_plan(context: &AppContext, feature: Option<String>) -> Result<Option<TaskPlan>> {
    let tasks_file = find_spec_kit_tasks(&context.checkout_root, feature);
    let plan = tasks_file.map(|file| read_plan_file(context, &file)).transpose()?;
    Ok(plan.filter(|plan| plan.tasks.iter().any(|task| !task.is_checked)))
}

fn find_spec_kit_tasks(project: &Path, feature: Option<String>) -> Option<PathBuf> {
    let specs = project.join("specs");
    let candidates =
        [feature, OsFileSystem.read_current_branch(project)].into_iter().flatten().map(|name| specs.join(name));
    let latest = fs::read_dir(&specs).ok()?.flatten().map(|entry| entry.path()).filter(|path| path.is_dir()).max();
    candidates
        .chain(latest)
        .find(|feature| feature.is_dir())
        .map(|feature| feature.join("tasks.md"))
        .filter(|file| file.is_file())
}

fn validate_spec(spec: RunSpec, redactor: &Redactor) -> Result<RunSpec, UserError> {
    let lists = [&spec.constraints, &spec.success, &spec.roles].into_iter().flatten();
    if lists.chain([&spec.objective]).chain(&spec.deliverable).map(String::len).sum::<usize>() > MAX_SPEC_BYTES {
        let error = UserError::new(format!("the brief is longer than {MAX_SPEC_BYTES} bytes"));
        return Err(error.with_hint("put the detail in a file of the project, and name that file"));
    }
    let sanitize = |text: &String| text::strip_control_chars(&redactor.redact(text)).trim().to_owned();
    let sanitize_all = |list: &[String]| list.iter().map(sanitize).filter(|item| !item.is_empty()).collect();
    let spec = RunSpec {
        objective: sanitize(&spec.objective),
        deliverable: spec.deliverable.as_ref().map(sanitize),
        constraints: sanitize_all(&spec.constraints),
        success: sanitize_all(&spec.success),
        roles: sanitize_all(&spec.roles),
        ..spec
    };
    match (spec.objective.is_empty(), spec.roles.len() > MAX_EXTRA_ROLES) {
        (true, _) => Err(UserError::new("the objective is empty").with_hint("say what should be true in the morning")),
        (_, true) => Err(UserError::new(format!("a council can have up to {MAX_EXTRA_ROLES} further roles"))),
        _ => Ok(spec),
    }
}

/// Creates a run directory named after `timestamp`. Ids sort by creation time, even within one second.
fn create_run_directory(parent: &Path, timestamp: &str) -> Result<(String, RunDirectory)> {
    files::create_directory(parent)?;
    for id in [timestamp.to_owned()].into_iter().chain((2..1000).map(|number| format!("{timestamp}-{number:03}"))) {
        match fs::create_dir(parent.join(&id)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            result => {
                result.with_context(|| format!("cannot create a run in {}", parent.display()))?;
                return Ok((id.clone(), RunDirectory::new(parent.join(id))));
            }
        }
    }
    anyhow::bail!("too many runs were created at {timestamp}")
}

/// Creates nothing unless `spec` is valid. `config` is an explicitly specified configuration file.
pub fn create_run(
    context: AppContext,
    runs_root: &Path,
    config: Option<PathBuf>,
    repository: Option<RepoName>,
    spec: RunSpec,
    plan: Option<TaskPlan>,
    budget: RunBudget,
) -> Result<RunHandle> {
    let spec = validate_spec(spec, &context.redactor)?;
    let now = context.clock.now();
    let (id, directory) = create_run_directory(runs_root, &now.format("%Y%m%d-%H%M%S").to_string())?;
    files::write_atomic(&directory.file(".gitignore"), b"*\n", Durability::Cache)?;
    let key = format!("{id}-{:08x}", fastrand::u32(..));
    let events = [
        RunEvent::Created(RunMetadata { id, key, project: context.checkout_root.clone(), config, repository }),
        RunEvent::SpecUpdated(spec),
    ];

    let mut handle = RunHandle::new(EventLog::empty(directory.clone()), context);
    // A directory counts as a run once the event log exists, so `STATE.json` is written first.
    directory.write_state(&RunStatusFile::from_run(handle.run(), budget, Autonomy::default()))?;
    journal::append_lesson(&directory, None)?;
    files::open_append(&directory.event_log_path())?;
    handle.append_events(|run| Ok([events.to_vec(), plan.map_or(Ok(vec![]), |plan| run.set_plan(plan))?].concat()))?;
    Ok(handle)
}

pub fn update_spec(handle: &mut RunHandle, spec: RunSpec) -> Result<()> {
    let spec = validate_spec(spec, &handle.context.redactor)?;
    handle.append_events(|run| run.update_spec(spec))
}

pub fn set_plan(handle: &mut RunHandle, plan: TaskPlan) -> Result<()> {
    handle.append_events(|run| run.set_plan(plan))
}
