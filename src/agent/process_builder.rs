//! Prepares a process of a job: its filtered environment, its private scratch directory and its confinement.

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{
    environment::build_environment,
    request::ExecutionContext,
    result::{AgentExit, AgentUnavailable},
};
use crate::{
    context::AppContext,
    domain::credentials::CredentialSet,
    os::{files, prune},
    process::{self, OutputHandler, ProcessExit, ProcessSpec},
    sandbox::{self, SandboxPolicy, TemporaryDirectory, denial, launcher},
};

/// Longer than any job, so an older scratch directory belongs to a killed process.
const SCRATCH_RETENTION: Duration = Duration::from_secs(8 * 86_400);
const POLICY_FILE: &str = "sandbox.json";
const OUTPUT_DIRECTORY: &str = "output";

/// Resolves the path of `agent.command` without starting a process.
pub fn find_agent_binary(app: &AppContext) -> Result<PathBuf, AgentUnavailable> {
    if !app.loop_binary.is_file() {
        let path = app.loop_binary.display();
        return Err(AgentUnavailable(format!("{path} is missing: install `loop` and `loop-tick` side by side")));
    }
    let name = app.config.agent.command.name();
    which::which_in(name, app.variables.get("PATH"), &app.checkout_root).map_err(|_| {
        AgentUnavailable(format!("`{name}` is not installed, or not on PATH: install it, or set agent.command"))
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Confinement {
    Process,
    /// Only what the process starts through a wrapper.
    Commands,
    None,
}

/// Every agent, setup command and gate is started through this type.
pub struct ProcessBuilder<'a> {
    app: &'a AppContext,
    scratch: TempDir,
    /// Set unless the job has one for all of its processes.
    own_temporary_directory: Option<TemporaryDirectory>,
    argv: Vec<OsString>,
    environment: BTreeMap<String, OsString>,
    model_credentials: CredentialSet,
    confinement: Confinement,
    readable_paths: Vec<PathBuf>,
    hidden_variables: Vec<String>,
    /// Built once, before the first process can write to the directories that it prepares.
    base_policy: OnceCell<SandboxPolicy>,
}

/// A command line with its confinement applied.
pub struct PreparedProcess {
    pub argv: Vec<OsString>,
    pub environment: BTreeMap<String, OsString>,
    pub timeout: Duration,
}

impl<'a> ProcessBuilder<'a> {
    /// The process is given those `model_credentials` that `agent.billing` allows.
    pub fn new(app: &'a AppContext, model_credentials: CredentialSet) -> Result<Self> {
        let parent = app.home.path().join("scratch");
        files::create_directory(&parent)?;
        prune::remove_expired_entries(&parent, SCRATCH_RETENTION);
        let scratch = TempDir::new_in(&parent)?;
        files::create_directory(&scratch.path().join(OUTPUT_DIRECTORY))?;
        let needs_temporary_directory = app.sandbox_scope.temporary_directory.is_none();
        Ok(Self {
            app,
            own_temporary_directory: needs_temporary_directory.then(|| TemporaryDirectory::create(app)).transpose()?,
            argv: Vec::new(),
            environment: build_environment(&app.config.agent, &app.variables, model_credentials, scratch.path()),
            model_credentials,
            confinement: if app.config.sandbox.enabled { Confinement::Process } else { Confinement::None },
            readable_paths: Vec::new(),
            hidden_variables: Vec::new(),
            base_policy: OnceCell::new(),
            scratch,
        })
    }

    /// Returns a builder for `agent.command`, to which more arguments can be added.
    pub fn for_agent(app: &'a AppContext, model_credentials: CredentialSet) -> Result<Self> {
        let program = find_agent_binary(app)?;
        let mut builder = Self::new(app, model_credentials)?;
        builder.add_args([program]);
        builder.add_args(app.config.agent.command.arguments());
        Ok(builder)
    }

    pub fn add_args(&mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) {
        self.argv.extend(arguments.into_iter().map(Into::into));
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.environment.insert(name.into(), value.into());
    }

    /// A confined process can read this directory, but not write it.
    pub fn scratch_directory(&self) -> &Path {
        self.scratch.path()
    }

    pub fn write_scratch_file(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.scratch_directory().join(name);
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Returns the path of a file that a confined process can write, for [`Self::read_output_file`].
    pub fn output_path(&self, name: &str) -> PathBuf {
        self.scratch_directory().join(OUTPUT_DIRECTORY).join(name)
    }

    /// Returns `None` unless the process wrote a regular text file: a symlink could name a file that it cannot read.
    pub fn read_output_file(&self, name: &str) -> Option<String> {
        let path = self.output_path(name);
        path.symlink_metadata().ok()?.is_file().then(|| files::read_text(&path).ok()?)?
    }

    /// Returns the `TMPDIR` of confined processes.
    pub fn temporary_directory(&self) -> &Path {
        let own_directory = self.own_temporary_directory.as_ref().map(TemporaryDirectory::path);
        own_directory.or(self.app.sandbox_scope.temporary_directory.as_deref()).expect("`new` ensures one of them")
    }

    /// For a process that runs no code of the repository or the model.
    pub fn skip_confinement(&mut self) {
        self.confinement = Confinement::None;
    }

    /// Returns the policy of the process or of its commands, or `None` if neither is confined.
    pub fn build_policy(&self, execution: &ExecutionContext) -> Result<Option<SandboxPolicy>> {
        if self.confinement == Confinement::None {
            return Ok(None);
        }
        let mut policy = match self.base_policy.get() {
            Some(policy) => policy.clone(),
            None => sandbox::build_policy(self.app, execution.directory, self.scratch_directory())?,
        };
        self.base_policy.get_or_init(|| policy.clone());
        policy.set_temporary_directory(self.temporary_directory());
        policy.allow_write(execution.directory);
        policy.allow_write(&self.scratch_directory().join(OUTPUT_DIRECTORY));
        self.readable_paths.iter().for_each(|path| policy.allow_read(path));
        if self.confinement == Confinement::Commands {
            let credentials = self.model_credentials.list_variables().map(String::from);
            policy.removed_variables.extend(credentials.chain(self.hidden_variables.iter().cloned()));
        }
        Ok(Some(policy))
    }

    /// Logs and returns the path that the sandbox denied, if the `output` of a failed process names one.
    pub fn explain_denial(&self, execution: &ExecutionContext, output: &str) -> Option<String> {
        let explanation = denial::explain_denial(self.app, &self.build_policy(execution).ok()??, output)?;
        execution.log.write_message(&explanation);
        Some(explanation)
    }

    pub fn prepare(&mut self, execution: &ExecutionContext) -> Result<PreparedProcess> {
        execution.variables.iter().for_each(|(name, value)| self.set_env(name, value));
        let mut argv = self.argv.clone();
        if let Some(policy) = self.build_policy(execution)? {
            let policy_file = self.write_scratch_file(POLICY_FILE, &serde_json::to_string(&policy)?)?;
            self.set_env("TMPDIR", self.temporary_directory().to_owned());
            if self.confinement == Confinement::Process {
                argv.splice(..0, launcher::build_launcher_argv(self.app, &policy_file));
            }
        }
        let timeout = (execution.deadline - self.app.clock.now()).to_std().unwrap_or_default();
        Ok(PreparedProcess { argv, environment: self.environment.clone(), timeout })
    }

    /// Runs the process with `input` on stdin. Returns after every process of its tree has exited.
    pub fn run(
        &mut self,
        execution: &ExecutionContext,
        input: &str,
        handler: &mut impl OutputHandler<StopReason = AgentExit>,
    ) -> Result<ProcessExit<AgentExit>> {
        let PreparedProcess { argv, environment, timeout } = self.prepare(execution)?;
        let spec = ProcessSpec {
            reaper_binary: &self.app.loop_binary,
            argv: &argv,
            environment: &environment,
            directory: execution.directory,
            stdin_file: &self.write_scratch_file("input", input)?,
            timeout,
        };
        let exit = process::run_supervised(&spec, execution.cancellation, handler)?;
        Ok(ProcessExit { code: exit.code, termination_reason: exit.termination_reason.map(AgentExit::from) })
    }
}

/// How a backend adapts the confinement.
impl ProcessBuilder<'_> {
    /// `path` must exist when the process starts.
    pub fn allow_read(&mut self, path: impl Into<PathBuf>) {
        self.readable_paths.push(path.into());
    }

    /// Makes the wrapper of [`Self::confine_commands_only`] remove the variable `name`.
    pub fn hide_from_commands(&mut self, name: &str) {
        self.hidden_variables.push(name.into());
    }

    /// Leaves the process unconfined, so that it can use its login, and returns a wrapper for its shell commands, or
    /// `None` if the sandbox is disabled. The wrapper takes one command, or else the arguments of the shell.
    pub fn confine_commands_only(&mut self) -> Result<Option<PathBuf>> {
        if self.confinement == Confinement::None {
            return Ok(None);
        }
        self.confinement = Confinement::Commands;
        // A relative directory is in the workspace, whose programs must not run unconfined.
        let path_variable = self.app.variables.get("PATH").unwrap_or_default();
        let directories: Vec<_> = env::split_paths(path_variable).filter(|path| path.is_absolute()).collect();
        let search_path = env::join_paths(&directories)?;
        let find_program = |name: &str| which::which_in(name, Some(&search_path), "/").ok();
        let (scratch_directory, policy_file) = (self.scratch_directory(), self.scratch_directory().join(POLICY_FILE));
        let write_wrapper = |directory: &Path, program: &Path, prologue| {
            launcher::write_wrapper(self.app, &policy_file, directory, program, prologue)
        };

        let user_shell =
            self.app.variables.get("SHELL").filter(|shell| shell.ends_with("bash") || shell.ends_with("zsh"));
        let shell =
            user_shell.into_iter().chain(["bash", "sh"]).find_map(find_program).context("bash is not on PATH")?;
        let wrapper = write_wrapper(&scratch_directory.join("shell"), &shell, r#"[ $# != 1 ] || set -- -c "$1""#)?;
        // An agent runs git by itself, and git runs the programs that the workspace's configuration names.
        let git_directory = scratch_directory.join("git");
        find_program("git").map(|git| write_wrapper(&git_directory, &git, "")).transpose()?;
        self.set_env("PATH", env::join_paths([git_directory].into_iter().chain(directories))?);
        Ok(Some(wrapper))
    }
}
