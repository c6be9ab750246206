//! `loop sandbox`, and the hidden `loop confine`.

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use anyhow::Result;

use crate::{
    app::{self, GlobalOptions},
    context::AppContext,
    hook,
};

/// Run a command in the current directory, confined as a gate would be
#[derive(clap::Args)]
pub struct SandboxArgs {
    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    argv: Vec<OsString>,
}

impl SandboxArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        let context = AppContext::load(global.config.as_deref())?;
        app::sandbox::run_confined_command(&context, &self.argv).map(ExitCode::from)
    }
}

/// The launcher, where `loop-hook` is missing.
#[derive(clap::Args)]
pub struct ConfineArgs {
    policy_file: PathBuf,
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    argv: Vec<OsString>,
}

impl ConfineArgs {
    pub fn run(self) -> ExitCode {
        hook::confine::run_launcher(&self.policy_file, &self.argv).into()
    }
}

/// Connects to the canary socket of `loop doctor`.
#[derive(clap::Args)]
pub struct ProbeSocketArgs {
    path: PathBuf,
}

impl ProbeSocketArgs {
    pub fn run(self) -> Result<ExitCode> {
        #[cfg(unix)]
        std::os::unix::net::UnixStream::connect(self.path)?;
        Ok(ExitCode::SUCCESS)
    }
}
