//! Generates and writes the workflows that run the loop on GitHub Actions.

use std::{fs, path::Path};

use anyhow::{Context as _, Result, bail};
use chrono::TimeDelta;

use crate::{
    app::GlobalOptions,
    context::AppContext,
    domain::model::{RepoName, UserError},
    git::Git,
    github::Origin,
    os::files,
    scheduler::actions::{
        interval::CronInterval,
        workflows::{BinarySource, WorkflowAgent, Workflows},
    },
    storage::config_files::REPOSITORY_CONFIG_FILE,
};

const RUNNER_USD_PER_MINUTE: f64 = 0.006;
const ESTIMATE_PERIOD_DAYS: u64 = 30;
/// A hosted runner kills a job after six hours, and the job needs some time in addition to `agent.timeout`.
const MAX_AGENT_TIMEOUT: TimeDelta = TimeDelta::minutes(345);

pub struct WorkflowOptions {
    pub interval: CronInterval,
    pub runner_label: String,
    /// The repository that provides the action and the released binaries.
    pub action_repo: Option<RepoName>,
    /// The git repository to build the binaries from. Takes precedence over `action_repo`.
    pub build_url: Option<url::Url>,
}

pub struct GeneratedFile {
    /// Relative to the checkout's root.
    pub path: String,
    pub text: String,
}

pub struct GeneratedWorkflows {
    /// The tick workflow is first.
    pub files: Vec<GeneratedFile>,
    pub setup: RemainingSetup,
    pub warnings: Vec<String>,
}

/// What the user must still set up, and the cost of the scheduled ticks.
pub struct RemainingSetup {
    pub needs_upload: bool,
    pub agents: Vec<WorkflowAgent>,
    /// The secrets that the configuration names.
    pub other_secret_names: Vec<String>,
    pub interval: CronInterval,
    pub monthly_tick_count: u64,
    pub monthly_usd: f64,
}

pub struct FileUpdate {
    pub path: String,
    pub is_changed: bool,
}

/// Fails if the repository is on GitHub Enterprise Server, where the workflows cannot run.
pub fn reject_enterprise_server(context: &AppContext, global: &GlobalOptions) -> Result<()> {
    match context.resolve_endpoint(global)?.filter(|endpoint| endpoint.is_enterprise_server()) {
        Some(endpoint) => bail!(
            UserError::new(format!(
                "{} is GitHub Enterprise Server, which cannot run the artifact actions that these workflows need",
                endpoint.host()
            ))
            .with_hint("tick from a machine instead, with `loop schedule systemd`, `launchd` or `cron`")
        ),
        None => Ok(()),
    }
}

/// Renders the workflows, keeping the user's steps from an existing tick workflow. Writes nothing.
pub fn generate_workflows(context: &AppContext, options: &WorkflowOptions) -> Result<GeneratedWorkflows> {
    let (source, interval) = (select_binary_source(options), options.interval);
    let config_file = get_relative_config_path(context)?;
    let mut workflows = Workflows::new(&context.config, config_file, &source, interval, &options.runner_label)?;
    workflows.uses_lfs = Git::new(&context.variables).is_lfs_repository(&context.checkout_root);
    if let Some(existing_text) = read_normalized_text(&context.checkout_root.join(Workflows::tick_path()))? {
        workflows.preserve_user_steps(&existing_text);
    }
    let files = workflows.render_files().into_iter().map(|(path, text)| GeneratedFile { path, text }).collect();
    let is_in_agent_env =
        |secret: &String| context.config.agent.env.iter().any(|name| name.trim().eq_ignore_ascii_case(secret));
    let monthly_tick_count = interval.count_ticks(ESTIMATE_PERIOD_DAYS);
    let setup = RemainingSetup {
        needs_upload: matches!(source, BinarySource::Upload),
        agents: workflows.agents,
        other_secret_names: workflows
            .agent_secrets
            .into_iter()
            .filter(is_in_agent_env)
            .chain(workflows.webhook)
            .collect(),
        interval,
        monthly_tick_count,
        monthly_usd: monthly_tick_count as f64 * RUNNER_USD_PER_MINUTE,
    };
    Ok(GeneratedWorkflows { files, setup, warnings: collect_warnings(context) })
}

/// Writes `files` to the checkout. Writes none if an existing file differs and `overwrite` is false.
pub fn write_workflows(context: &AppContext, files: &[GeneratedFile], overwrite: bool) -> Result<Vec<FileUpdate>> {
    let mut updates = Vec::new();
    for GeneratedFile { path, text } in files {
        let is_changed = match read_normalized_text(&context.checkout_root.join(path))? {
            Some(existing_text) if existing_text == text.replace("\r\n", "\n") => false,
            Some(_) if !overwrite => bail!(
                UserError::new(format!("{path} differs from what would be written"))
                    .with_hint("--force replaces it, and keeps only the steps between the two marker comments")
            ),
            _ => true,
        };
        updates.push(FileUpdate { path: path.clone(), is_changed });
    }
    for (file, _) in files.iter().zip(&updates).filter(|(_, update)| update.is_changed) {
        let path = context.checkout_root.join(&file.path);
        let result = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, &file.text));
        result.with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(updates)
}

fn select_binary_source(options: &WorkflowOptions) -> BinarySource {
    let get_upstream_repo = || Some(Origin::parse(env!("CARGO_PKG_REPOSITORY"))?.repo);
    match (options.build_url.clone(), options.action_repo.clone().or_else(get_upstream_repo)) {
        (Some(url), _) => BinarySource::Build(url),
        (None, Some(repo)) => BinarySource::Release(repo),
        (None, None) => BinarySource::Upload,
    }
}

fn read_normalized_text(path: &Path) -> Result<Option<String>, UserError> {
    Ok(files::read_text(path)?.map(|text| text.replace("\r\n", "\n").replace('\r', "\n")))
}

/// Returns the configuration file's path relative to the repository, or `None` if it is the default path or there is no
/// file.
fn get_relative_config_path(context: &AppContext) -> Result<Option<String>> {
    let Some(file) = &context.config_file else { return Ok(None) };
    let (file, root) = (file.canonicalize()?, context.checkout_root.canonicalize()?);
    let relative_path = file.strip_prefix(root).map_err(|_| {
        UserError::new(format!("{} is outside the repository, where no runner can read it", file.display()))
            .with_hint(format!("move it to {REPOSITORY_CONFIG_FILE}"))
    })?;
    Ok(Some(relative_path.iter().map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/"))
        .filter(|path| path != REPOSITORY_CONFIG_FILE))
}

fn collect_warnings(context: &AppContext) -> Vec<String> {
    let (config, machine_file) = (&context.config, context.home.path().join("config.toml"));
    let machine_config_warning =
        format!("runners do not see {}; copy what they need to {REPOSITORY_CONFIG_FILE}", machine_file.display());
    let candidates = [
        (machine_file.exists(), machine_config_warning.as_str()),
        (config.state.repo.is_some(), "GITHUB_TOKEN cannot reach state.repo, so an App or LOOP_GITHUB_TOKEN is needed"),
        (config.git.sign, "git.sign needs a signing key, which you must set up in the finish job"),
        (
            config.agent.get_max_timeout().to_time_delta() > MAX_AGENT_TIMEOUT,
            "agent.timeout is too long for a hosted runner's six hours",
        ),
    ];
    candidates.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned()).collect()
}
