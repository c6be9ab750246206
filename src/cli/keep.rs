//! `loop keep`: the hidden command that runs the reaper.

use std::{
    ffi::OsString,
    fs::File,
    path::PathBuf,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{
    process::reaper::{EXIT_SPAWN_FAILED, ProgramInput, run_reaper},
    view::terminal::print_stderr,
};

#[derive(Debug, clap::Args)]
pub struct KeepArgs {
    /// The file that becomes the program's standard input
    #[arg(long = "input")]
    stdin_file: PathBuf,
    /// After that file, forward this process's own standard input to the program
    #[arg(long = "pipe")]
    has_stdin_pipe: bool,
    /// Terminate the process tree after this many seconds, even if the parent is suspended
    #[arg(long = "seconds")]
    timeout_seconds: u64,
    /// Unique id that identifies the processes of this tree
    #[arg(long = "mark")]
    tree_id: String,
    #[arg(last = true, required = true)]
    argv: Vec<OsString>,
}

impl KeepArgs {
    pub fn run(self) -> Result<ExitCode> {
        let file = File::open(&self.stdin_file).context("cannot open the program's input")?;
        let input = if self.has_stdin_pipe { ProgramInput::FileThenPipe(file) } else { ProgramInput::File(file) };
        let mut command = Command::new(&self.argv[0]);
        command.args(&self.argv[1..]);
        let timeout = Duration::from_secs(self.timeout_seconds);
        let code = run_reaper(&mut command, input, &self.tree_id, timeout).unwrap_or_else(|error| {
            print_stderr(format_args!("cannot start {}: {error}", self.argv[0].display()));
            Some(EXIT_SPAWN_FAILED)
        });
        Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
    }
}
