//! Finds the configuration files and reads them.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::LoopHome;
use crate::{
    domain::{
        config::{self, Config, ConfigFormat, ConfigSource},
        model::UserError,
    },
    os::{environment, files},
};

const MACHINE_CONFIG_FILE: &str = "config.toml";
pub const REPOSITORY_CONFIG_FILE: &str = ".github/loop.toml";
pub const PROMPTS_DIRECTORY: &str = ".github/loop/prompts";
pub const GATES_FILES: [&str; 2] = [".claude/gates.json", ".claude/self/gates.json"];

#[derive(Debug, Clone)]
pub struct LoadedConfig {
    pub config: Config,
    /// The project's configuration file, if any.
    pub file: Option<PathBuf>,
}

/// Loads the machine configuration, overridden by the project's. `config_path` is the `--config` flag.
pub fn load_config(home: &LoopHome, root: &Path, config_path: Option<&Path>) -> Result<LoadedConfig> {
    let machine_source = read_source(&home.path().join(MACHINE_CONFIG_FILE))?;
    let project_source = read_project_source(root, config_path)?;
    let machine_file = home.path().join(MACHINE_CONFIG_FILE);
    let is_machine_file =
        |source: &&ConfigSource| machine_source.as_ref().is_some_and(|machine| machine.text == source.text);
    if let Some(source) = project_source.as_ref().filter(|source| !is_machine_file(source)) {
        source.reject_machine_limits(&machine_file.display().to_string())?;
    }
    let file = project_source.as_ref().map(|source| PathBuf::from(&source.name));
    let sources: Vec<_> = machine_source.into_iter().chain(project_source).collect();
    Ok(LoadedConfig { config: config::parse(&sources)?, file })
}

/// Loads only the machine configuration.
pub fn load_machine_config(home: &LoopHome) -> Result<Config> {
    Ok(config::parse(read_source(&home.path().join(MACHINE_CONFIG_FILE))?.as_slice())?)
}

/// Like [`load_config`], but ignores unreadable files and invalid keys.
pub fn recover_config(home: &LoopHome, root: &Path, config_path: Option<&Path>) -> Config {
    let sources = [read_source(&home.path().join(MACHINE_CONFIG_FILE)), read_project_source(root, config_path)];
    config::recover_config(&sources.into_iter().flatten().flatten().collect::<Vec<_>>())
}

fn read_project_source(root: &Path, config_path: Option<&Path>) -> Result<Option<ConfigSource>, UserError> {
    let read_required = |path: &Path, option_name: &str| {
        let not_found_error =
            || UserError::new(format!("{option_name} names {}, which does not exist", path.display()));
        read_source(path)?.ok_or_else(not_found_error).map(Some)
    };
    if let Some(path) = config_path {
        return read_required(path, "--config");
    }
    if let Some(path) = environment::get_path_var("LOOP_CONFIG") {
        return read_required(&path, "LOOP_CONFIG");
    }
    if let Some(source) = read_source(&root.join(REPOSITORY_CONFIG_FILE))? {
        return Ok(Some(source));
    }
    if let Some(path) = environment::get_path_var("GATES_FILE") {
        return Ok(read_required(&root.join(path), "GATES_FILE")?
            .map(|source| ConfigSource { format: ConfigFormat::Gates, ..source }));
    }
    GATES_FILES.iter().find_map(|name| read_source(&root.join(name)).transpose()).transpose()
}

fn read_source(path: &Path) -> Result<Option<ConfigSource>, UserError> {
    let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
    let format = if is_json { ConfigFormat::Gates } else { ConfigFormat::Toml };
    // Text copied from a web page may contain no-break spaces.
    let text = files::read_text(path)?.map(|text| text.replace('\u{a0}', " "));
    if text.is_none() {
        reject_dangling_link(path)?;
    }
    Ok(text.map(|text| ConfigSource { name: path.display().to_string(), format, text }))
}

/// Fails if `missing_path` or one of its directories is a link to nothing. The defaults would silently replace the
/// ceilings in the link's target.
fn reject_dangling_link(missing_path: &Path) -> Result<(), UserError> {
    let nearest_entry = missing_path.ancestors().find_map(|path| Some((path, path.symlink_metadata().ok()?)));
    let Some((link, _)) = nearest_entry.filter(|(path, metadata)| metadata.is_symlink() && !path.exists()) else {
        return Ok(());
    };
    let target = link.read_link().unwrap_or_default();
    let (path, link, target) = (missing_path.display(), link.display(), target.display());
    Err(UserError::new(format!("cannot read {path}: {link} is a symbolic link to {target}, which does not exist"))
        .with_hint("restore the link's target, or remove the link to use the defaults"))
}
