//! An isolated host per test: a temporary HOME, a project directory and a minimal environment for the real binaries.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use super::{process::BackgroundProcess, wait::TIMEOUT};

pub struct TestHost {
    directory: TempDir,
    env_vars: BTreeMap<String, OsString>,
    /// The bare repository that serves as the git remote.
    pub remote_directory: PathBuf,
}

#[derive(Debug)]
pub struct CommandOutput {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Runs `command` with `input` on stdin. Kills it after [`TIMEOUT`], which leaves no exit code.
    pub fn capture(command: Command, input: impl AsRef<[u8]>) -> Self {
        let output =
            assert_cmd::Command::from_std(command).write_stdin(input.as_ref()).timeout(TIMEOUT).output().unwrap();
        let decode_utf8 = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            exit_code: output.status.code(),
            stdout: decode_utf8(&output.stdout),
            stderr: decode_utf8(&output.stderr),
        }
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert_eq!(self.exit_code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// Resolves `program` on the test process's PATH. The PATH of a [`TestHost`] has only git and the system directories.
pub fn find_program(program: &str) -> PathBuf {
    which::which(program).unwrap_or_else(|_| panic!("required program {program:?} not found on PATH"))
}

/// Returns the path of this crate's binary `name`: in `LOOP_TEST_BIN_DIR` if set, else in cargo's output directory.
pub fn get_binary_path(name: &str) -> PathBuf {
    let cargo_bin_directory = || Path::new(env!("CARGO_BIN_EXE_loop")).with_file_name("");
    std::env::var_os("LOOP_TEST_BIN_DIR").map_or_else(cargo_bin_directory, PathBuf::from).join(name)
}

impl TestHost {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let remote_directory = directory.path().join("remote.git");
        let mut host = Self { directory, env_vars: BTreeMap::new(), remote_directory };
        for name in ["home", "project", "bin", "tmp", "scratch"] {
            fs::create_dir(host.path(name)).unwrap();
        }
        std::os::unix::fs::symlink(find_program("git"), host.path("bin/git")).unwrap();
        host.set_env("PATH", format!("{}:/usr/bin:/bin", host.path("bin").display()));
        host.set_env("HOME", host.path("home"));
        host.set_env("LOOP_RETRY_DELAYS", "off");
        host.set_env("TMPDIR", host.path("tmp"));
        host.set_env("LOOP_HOME", host.loop_home());
        host.set_env("DBUS_SYSTEM_BUS_ADDRESS", format!("unix:path={}", host.path("no-bus").display()));
        host
    }

    pub fn path(&self, relative_path: &str) -> PathBuf {
        self.directory.path().join(relative_path)
    }

    pub fn project_directory(&self) -> PathBuf {
        self.path("project")
    }

    pub fn loop_home(&self) -> PathBuf {
        self.path("loop-home")
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env_vars.insert(name.into(), value.into());
    }

    pub fn unset_env(&mut self, name: &str) {
        self.env_vars.remove(name);
    }

    /// Writes `contents` to `relative_path` under the project directory.
    pub fn write_file(&self, relative_path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project_directory().join(relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Reads `relative_path` under the project directory.
    #[track_caller]
    pub fn read_file(&self, relative_path: impl AsRef<Path>) -> String {
        let path = self.project_directory().join(relative_path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("failed to read {}: {error}", path.display()))
    }

    #[track_caller]
    pub fn read_json(&self, relative_path: impl AsRef<Path>) -> serde_json::Value {
        serde_json::from_str(&self.read_file(relative_path)).unwrap()
    }

    /// Writes the shell `script` as an executable at `relative_path` under the project directory. `../bin` is on PATH.
    pub fn write_executable(&self, relative_path: &str, script: &str) {
        // Write from a child process: executing a file that any thread of this process has open for writing fails with
        // ETXTBSY. Remove the file first, because it may be a symlink to the real program.
        let mut command =
            self.build_command(r#"sh -c 'mkdir -p "${0%/*}" && rm -f "$0" && cat > "$0" && chmod 755 "$0"'"#);
        command.arg(self.project_directory().join(relative_path));
        CommandOutput::capture(command, format!("#!/bin/sh\n{script}\n")).assert_success();
    }

    /// Copies this crate's binary `name`, without the others, into the host's `PATH`.
    pub fn copy_binary(&self, name: &str) -> PathBuf {
        let path = self.path("bin").join(name);
        // A descriptor open for writing in this process could be inherited by another test's child, causing ETXTBSY.
        assert!(Command::new("cp").arg(get_binary_path(name)).arg(&path).status().unwrap().success());
        path
    }

    pub fn write_config(&self, toml: &str) {
        self.write_file(".github/loop.toml", toml);
    }

    /// Splits `command_line` (such as `loop status --json`) by shell rules into a command that runs in the project
    /// directory.
    pub fn build_command(&self, command_line: &str) -> Command {
        let argv = shlex::split(command_line).unwrap();
        let is_crate_binary = loop_tick::os::binaries::BINARY_NAMES.contains(&argv[0].as_str());
        let mut command =
            Command::new(if is_crate_binary { get_binary_path(&argv[0]) } else { argv[0].clone().into() });
        command
            .args(&argv[1..])
            .env_clear()
            .envs(&self.env_vars)
            .current_dir(self.project_directory())
            .stdin(Stdio::null());
        command
    }

    pub fn run(&self, command_line: &str) -> CommandOutput {
        self.run_with_stdin(command_line, "")
    }

    pub fn run_with_stdin(&self, command_line: &str, input: impl AsRef<[u8]>) -> CommandOutput {
        CommandOutput::capture(self.build_command(command_line), input)
    }

    pub fn spawn_command(&self, command_line: &str) -> BackgroundProcess {
        BackgroundProcess::spawn(&mut self.build_command(command_line))
    }

    /// Runs `loop-tick --no-dispatch`, asserts exit code 0 and returns the verdict.
    #[track_caller]
    pub fn run_tick(&self) -> String {
        self.run("loop-tick --no-dispatch").assert_success().stdout.trim_end().to_owned()
    }

    /// Reports five-hour window usage through `loop statusline`. `resets_at` is a Unix timestamp.
    pub fn report_usage(&self, session_id: &str, percent: u32, resets_at: i64) {
        let limits = serde_json::json!({ "five_hour": { "used_percentage": percent, "resets_at": resets_at } });
        let input = serde_json::json!({ "session_id": session_id, "rate_limits": limits });
        self.run_with_stdin("loop statusline", input.to_string()).assert_success();
    }
}
