//! Writes a project's initial configuration, generated from the files in it.

mod base_branch;
mod python;
mod settings;
mod stack;

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail};

pub use settings::DetectedSetting;

use super::GlobalOptions;
use crate::{
    context::AppContext,
    domain::{config::Config, model::UserError},
    os::{environment, file_system::find_project_root, files},
    scheduler::Scheduler,
    storage::config_files::{self, REPOSITORY_CONFIG_FILE},
};

/// The paths are relative to the current directory if they are inside it.
pub enum InitResult {
    AlreadyExists(PathBuf),
    Created(Box<CreatedConfig>),
}

pub struct CreatedConfig {
    pub path: PathBuf,
    pub settings: Vec<DetectedSetting>,
    /// The effective configuration, including the machine's.
    pub config: Config,
    pub replaces_gates_file: bool,
    pub has_github: bool,
    /// The command that sets up a scheduler on this system.
    pub schedule_command: &'static str,
}

/// Never changes an existing file.
pub fn create_config(options: &GlobalOptions) -> Result<InitResult> {
    let current_directory = env::current_dir().context("cannot find the current directory")?;
    let explicit_path = options.config.clone().or_else(|| environment::get_path_var("LOOP_CONFIG"));
    let path = explicit_path.unwrap_or_else(|| find_project_root(&current_directory).join(REPOSITORY_CONFIG_FILE));
    let relative_path = path.strip_prefix(&current_directory).unwrap_or(&path).to_owned();
    if path.symlink_metadata().is_ok() {
        return Ok(InitResult::AlreadyExists(relative_path));
    }
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        let message = format!("{} would be read as a gates.json", relative_path.display());
        bail!(UserError::new(message).with_hint("name a .toml file"));
    }
    let context = AppContext::load(None)?;
    let has_github = context.resolve_endpoint(options)?.is_some();
    let gates_file =
        context.config_file.as_deref().filter(|file| file.extension().is_none_or(|extension| extension != "toml"));
    if let Err(error) = files::read_json::<serde_json::Value>(&context.checkout_root.join("package.json")) {
        tracing::warn!("no gates are taken from {error}");
    }
    let settings = settings::detect_settings(&context, gates_file)?;
    write_new_file(&path, &settings::render_config(&settings))
        .with_context(|| format!("cannot write {}", relative_path.display()))?;
    Ok(InitResult::Created(Box::new(CreatedConfig {
        path: relative_path,
        settings,
        config: config_files::load_config(&context.home, &context.checkout_root, Some(&path))?.config,
        replaces_gates_file: gates_file.is_some(),
        has_github,
        schedule_command: Scheduler::suggested_command(),
    })))
}

fn write_new_file(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::File::create_new(path)?.write_all(text.as_bytes())
}
