//! Runs the user's own status line command.
//!
//! Claude Code kills a status line that still runs at the next `refreshInterval`, so a slow one would never show. Once
//! a command has exceeded `FOREGROUND_TIMEOUT`, a background process runs it, and its latest output is printed.

use std::{
    env, fs,
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{child_process, print_line};
use crate::{
    os::{
        environment,
        files::{self, Durability, Lock},
        log_error::LogError,
        prune,
    },
    process::unsupervised,
    storage::LoopHome,
};

/// Below the `refreshInterval` that `loop install` sets.
const FOREGROUND_TIMEOUT: Duration = Duration::from_millis(1500);
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(15);
const OUTPUT_RETENTION: Duration = Duration::from_secs(86_400);
/// Set in the background process, to the path of the file for the command's output.
const OUTPUT_FILE_VAR: &str = "LOOP_STATUS_LINE_OUTPUT";

/// Returns the exit code if this is the background process.
pub(super) fn run_if_background_process(user_command: &str) -> Option<ExitCode> {
    let output_file = environment::get_path_var(OUTPUT_FILE_VAR)?;
    unsupervised::start_new_session();
    update_output_file(user_command, &output_file).or_log("run the status line in the background");
    Some(ExitCode::SUCCESS)
}

pub(super) fn print_user_status_line(user_command: &str, session_id: &str, input: &[u8]) -> ExitCode {
    let file_name = format!("{}.out", session_id.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
    let output_file = LoopHome::locate().ok().map(|home| home.path().join("status-lines").join(file_name));
    let result = match output_file.as_ref().and_then(|path| fs::read(path).ok()) {
        Some(output) => start_background_process(output_file, input).map(|()| (output, true)),
        None => match run_user_command(user_command, input, FOREGROUND_TIMEOUT) {
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                start_background_process(output_file, input).map(|()| (Vec::new(), true))
            }
            result => result.map_err(Into::into),
        },
    };
    match result {
        Ok((output, is_success)) => {
            io::stdout().write_all(&output).and_then(|()| io::stdout().flush()).or_log("write to stdout");
            if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Err(error) => {
            print_line(format_error(&error));
            ExitCode::SUCCESS
        }
    }
}

fn format_error(error: &anyhow::Error) -> String {
    format!("loop: cannot run your status line: {error}")
}

/// Returns the output, and whether the command succeeded.
fn run_user_command(user_command: &str, input: &[u8], timeout: Duration) -> io::Result<(Vec<u8>, bool)> {
    // With a pipe, a process that the command leaves in the background would delay the end of the output.
    let mut stdout = tempfile::tempfile()?;
    let mut command = Command::new("sh");
    command.args(["-c", user_command]).env_remove(OUTPUT_FILE_VAR).stdout(stdout.try_clone()?);
    let status = child_process::run_with_input(&mut command, input, timeout)?.status;
    let mut output = Vec::new();
    stdout.rewind()?;
    stdout.take(files::MAX_FILE_BYTES).read_to_end(&mut output)?;
    Ok((output, status.success()))
}

fn start_background_process(output_file: Option<PathBuf>, input: &[u8]) -> Result<()> {
    let output_file = output_file.context("it is slow, and there is no LOOP_HOME for its output")?;
    files::open_append(&output_file)?;
    files::write_atomic(&output_file.with_extension("in"), input, Durability::Cache)?;
    let mut command = Command::new(env::current_exe()?);
    command.args(env::args_os().skip(1)).env(OUTPUT_FILE_VAR, output_file).stdout(Stdio::null()).stderr(Stdio::null());
    unsupervised::spawn_detached(&mut command)
}

fn update_output_file(user_command: &str, output_file: &Path) -> Result<()> {
    let Some(_lock) = Lock::try_acquire(&output_file.with_extension("lock"))? else { return Ok(()) };
    prune::remove_expired_entries(&output_file.with_file_name(""), OUTPUT_RETENTION);
    let (input, started_at) = (fs::read(output_file.with_extension("in"))?, Instant::now());
    let output = match run_user_command(user_command, &input, BACKGROUND_TIMEOUT) {
        // The command is fast again, so it returns to the foreground.
        Ok(_) if started_at.elapsed() < FOREGROUND_TIMEOUT / 2 => {
            return files::remove_if_present(output_file).map(drop);
        }
        Ok((output, _)) => output,
        Err(error) => (format_error(&error.into()) + "\n").into_bytes(),
    };
    files::write_atomic(output_file, &output, Durability::Cache)
}
