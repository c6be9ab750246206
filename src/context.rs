//! What every command starts from: this machine and the project's configuration.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result};

use crate::{
    domain::{
        config::{Config, ProfileName},
        model::RepoName,
        text::redact::Redactor,
    },
    os::{binaries, clock::Clock, environment::Environment, file_system::find_project_root, secrets},
    process::platform,
    storage::{LoopHome, account::Account, config_files, env_file},
};

/// Loading it does not contact GitHub. It holds secrets, so it has no `Debug`.
#[derive(Clone)]
pub struct AppContext {
    pub config: Config,
    /// The project's configuration file, if it has one.
    pub config_file: Option<PathBuf>,
    pub home: LoopHome,
    pub variables: Environment,
    pub clock: Clock,
    /// The root of the user's checkout, or the current directory outside a checkout.
    pub checkout_root: PathBuf,
    pub redactor: Redactor,
    /// The `loop` binary, which is also the reaper of every supervised process.
    pub loop_binary: PathBuf,
    pub sandbox_scope: SandboxScope,
}

/// What confined processes share with the others of their job and repository.
#[derive(Clone, Default)]
pub struct SandboxScope {
    /// Selects the cache. Without it, the checkout does.
    pub repository: Option<RepoName>,
    /// The git objects that the workspace borrows.
    pub object_directories: Vec<PathBuf>,
    pub temporary_directory: Option<PathBuf>,
    /// `LOOP_ATTACHMENTS`, which is read-only.
    pub attachment_directory: Option<PathBuf>,
}

impl AppContext {
    /// For the current directory. `config_file` is the `--config` flag.
    pub fn load(config_file: Option<&Path>) -> Result<Self> {
        let defaults = Self::with_default_config()?;
        let loaded = config_files::load_config(&defaults.home, &defaults.checkout_root, config_file)?;
        let Self { home, variables, clock, checkout_root, .. } = &defaults;
        Ok(Self { config_file: loaded.file, ..Self::new(&loaded.config, home, variables, *clock, checkout_root) })
    }

    /// Uses the default configuration, for commands that must work while the project's configuration is invalid.
    pub fn with_default_config() -> Result<Self> {
        let home = LoopHome::locate()?;
        Ok(Self::new(
            &Config::default(),
            &home,
            &env_file::load_environment(&home)?,
            Clock::from_environment()?,
            &find_checkout_root()?,
        ))
    }

    /// [`Self::load_project_leniently`] for the current directory.
    pub fn load_leniently(config_file: Option<&Path>) -> Result<(Self, bool)> {
        Self::load_project_leniently(&LoopHome::locate()?, &find_checkout_root()?, config_file)
    }

    /// For commands that stop work: warns of an invalid configuration or `LOOP_HOME/env`, and uses what is valid. Also
    /// returns whether the configuration is valid.
    pub fn load_project_leniently(home: &LoopHome, root: &Path, config_file: Option<&Path>) -> Result<(Self, bool)> {
        let warn_invalid = |error: &anyhow::Error| tracing::warn!("stopping in spite of this error: {error:#}");
        let loaded = config_files::load_config(home, root, config_file).inspect_err(warn_invalid);
        let is_valid = loaded.is_ok();
        let config = loaded.map_or_else(|_| config_files::recover_config(home, root, config_file), |file| file.config);
        let variables =
            Environment::inherit(env_file::read_env_file(home).inspect_err(warn_invalid).unwrap_or_default());
        Ok((Self::new(&config, home, &variables, Clock::from_environment()?, root), is_valid))
    }

    /// Returns this context with the profile `name` in place of `[agent]`.
    pub fn with_profile(&self, name: &ProfileName) -> Result<Self> {
        let config = self.config.with_profile(name).with_context(|| format!("the configuration has no [{name}]"))?;
        Ok(Self { config, ..self.clone() })
    }

    /// Lists a context for each usage record: that of `[agent]`, then that of any other subscription that a profile uses.
    pub fn list_account_contexts(&self) -> Vec<Self> {
        let mut agents = vec![self.config.agent.clone()];
        for (_, agent) in self.config.agent.list_profiles().filter(|(_, agent)| agent.meters_usage()) {
            match agents.iter_mut().find(|listed| listed.kind.account_name() == agent.kind.account_name()) {
                Some(listed) if listed.meters_usage() => {}
                Some(listed) => *listed = agent,
                None => agents.push(agent),
            }
        }
        agents
            .into_iter()
            .map(|agent| Self { config: Config { agent, ..self.config.clone() }, ..self.clone() })
            .collect()
    }

    /// The account of `config.agent`, which holds its usage record.
    pub fn account(&self) -> Account {
        Account::for_agent(&self.home, &self.variables, self.config.agent.kind)
    }

    pub fn new(config: &Config, home: &LoopHome, variables: &Environment, clock: Clock, checkout_root: &Path) -> Self {
        platform::hide_own_environment();
        let webhook = config.notify.webhook_env.as_deref().and_then(|name| variables.get(name));
        secrets::register_secret_variables(variables.iter());
        webhook.into_iter().for_each(secrets::register_secret);
        Self {
            config: config.clone(),
            config_file: None,
            home: home.clone(),
            variables: variables.clone(),
            clock,
            checkout_root: checkout_root.to_owned(),
            redactor: Redactor::new(variables.iter()).with_secret(webhook.unwrap_or_default()),
            loop_binary: binaries::get_sibling_path(&env::current_exe().unwrap_or_default(), "loop"),
            sandbox_scope: SandboxScope::default(),
        }
    }
}

fn find_checkout_root() -> Result<PathBuf> {
    Ok(find_project_root(&env::current_dir().context("cannot find the current directory")?).to_owned())
}
