//! Runs git with hooks disabled and a minimal environment.

use std::{
    collections::HashSet,
    ffi::OsStr,
    path::Path,
    process::{Command, Output, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};

use crate::{
    domain::{config::Author, model::Oid, text},
    os::environment::Environment,
    process::unsupervised::wait_with_timeout,
};

const BASE_ENV_VARS: [&str; 7] = ["PATH", "HOME", "XDG_CONFIG_HOME", "TMPDIR", "TEMP", "SYSTEMROOT", "USERPROFILE"];
const USER_CONFIG_ENV_VARS: [&str; 3] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];
const CONFIG_OVERRIDES: [(&str, &str); 8] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.quotePath", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    ("checkout.workers", "0"),
    // A pack is written atomically, so a commit that is present has its full history.
    ("fetch.unpackLimit", "1"),
    ("advice.addEmbeddedRepo", "false"),
];
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
/// Enough for 2 GB, GitHub's push limit, at 2.5 Mbit/s. A stalled HTTP or SSH transfer fails much earlier.
const BULK_TIMEOUT: Duration = Duration::from_hours(2);
/// The subcommands that may transfer or rewrite a whole repository.
const BULK_SUBCOMMANDS: [&str; 12] = [
    "add",
    "bundle",
    "checkout",
    "clone",
    "fetch",
    "fsck",
    "index-pack",
    "lfs",
    "push",
    "repack",
    "submodule",
    "unpack-objects",
];
const MAX_STDERR_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Git {
    variables: Environment,
}

/// One git command. No `Debug`, because it may contain a token.
pub(super) struct GitCommand<'a> {
    git: &'a Git,
    command: Command,
    config_count: usize,
    input: Option<Vec<u8>>,
}

impl Git {
    pub fn new(variables: &Environment) -> Self {
        Self { variables: variables.clone() }
    }

    pub(super) fn has_program(&self, name: &str) -> bool {
        which::which_in(name, self.variables.get("PATH"), "/").is_ok()
    }

    pub(super) fn get_variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name)
    }

    /// Builds a command that runs in `directory` with the user's git configuration.
    pub(super) fn command_with_user_config(&self, directory: &Path, arguments: &[&str]) -> GitCommand<'_> {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(directory).env_clear();
        let git_command = GitCommand { git: self, command, config_count: 0, input: None }
            .inherit_env(&BASE_ENV_VARS)
            .inherit_env(&USER_CONFIG_ENV_VARS);
        let fixed_variables = [
            ("LC_ALL", "C"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_DEFAULT_REF_FORMAT", "files"),
        ];
        let git_command =
            fixed_variables.into_iter().fold(git_command, |git_command, (name, value)| git_command.env(name, value));
        CONFIG_OVERRIDES.into_iter().fold(git_command, |git_command, (key, value)| git_command.with_config(key, value))
    }

    /// Builds a command that runs in `directory` with only the repository's configuration, and a default author for
    /// temporary commits.
    pub(super) fn isolated_command(&self, directory: &Path, arguments: &[&str]) -> GitCommand<'_> {
        let git_command = self.command_with_user_config(directory, arguments).with_config("user.name", "loop-tick");
        let git_command = git_command.with_config("user.email", "loop-tick@localhost");
        git_command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1")
    }
}

impl GitCommand<'_> {
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Forwards the controller's environment variables in `names`, where set.
    pub fn inherit_env(mut self, names: &[&str]) -> Self {
        let is_listed = |(name, _): &(&str, &str)| names.iter().any(|listed| listed.eq_ignore_ascii_case(name));
        self.command.envs(self.git.variables.iter().filter(is_listed));
        self
    }

    /// Sets a git configuration value through the environment, so that it appears in no command line or file.
    pub fn with_config(mut self, key: &str, value: &str) -> Self {
        let index = self.config_count;
        self.config_count += 1;
        self.command.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        self.env("GIT_CONFIG_COUNT", (index + 1).to_string())
    }

    pub fn with_author(self, author: &Author) -> Self {
        let (name, email) = author.name_and_email();
        self.with_config("user.name", name).with_config("user.email", email)
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: Some(input.into()), ..self }
    }

    pub fn output(&mut self) -> Result<Output> {
        let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::null() };
        let started_at = Instant::now();
        let spawned = self.command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let child = spawned.context("cannot run git: is it installed, and on PATH?")?;
        let subcommand = self.command.get_args().next().unwrap_or_default();
        let is_bulk = BULK_SUBCOMMANDS.iter().any(|name| subcommand == *name);
        let timeout = if is_bulk { BULK_TIMEOUT } else { DEFAULT_TIMEOUT };
        let output = wait_with_timeout(child, self.input.clone().unwrap_or_default(), timeout)
            .map_err(|error| anyhow!("git {} failed: {error}", subcommand.display()))?;
        // Credentials are passed only in the environment, which is not logged.
        tracing::debug!(exit_code = output.status.code(), duration = ?started_at.elapsed(), "git {}", self.format_arguments());
        Ok(output)
    }

    /// Returns stdout, and true for exit code 0 or false for 1. Any other exit status is an error.
    pub fn output_with_status(mut self) -> Result<(Vec<u8>, bool)> {
        let output = self.output()?;
        if !matches!(output.status.code(), Some(0 | 1)) {
            bail!(self.format_error(&output));
        }
        Ok((output.stdout, output.status.success()))
    }

    pub fn read_bytes(mut self) -> Result<Vec<u8>> {
        let output = self.output()?;
        if !output.status.success() {
            bail!(self.format_error(&output));
        }
        Ok(output.stdout)
    }

    pub fn run(self) -> Result<()> {
        self.read_bytes().map(drop)
    }

    pub fn read_text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read_bytes()?).trim_end().to_owned())
    }

    pub fn read_oid(self) -> Result<Oid> {
        self.read_text().map(Oid)
    }

    /// For a command that exits with 1 when there is no such object.
    pub fn read_optional_oid(self) -> Result<Option<Oid>> {
        let (stdout, exists) = self.output_with_status()?;
        Ok(exists.then(|| Oid(String::from_utf8_lossy(&stdout).trim_end().to_owned())))
    }

    /// The output of a command that was given `-z`.
    pub fn read_paths(self) -> Result<Vec<String>> {
        Ok(self.read_text()?.split_terminator('\0').map(String::from).collect())
    }

    fn format_arguments(&self) -> String {
        self.command.get_args().map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ")
    }

    fn format_error(&self, output: &Output) -> String {
        let subcommand = self.command.get_args().next().unwrap_or_default().display();
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<_> = stderr.lines().map(str::trim).filter(|line| !line.starts_with("hint:")).collect();
        format!(
            "git {subcommand} failed: {}",
            text::tail_bytes(&text::to_single_line(&lines.join(" ")), MAX_STDERR_BYTES)
        )
    }
}

/// Plumbing commands shared by work trees and the object cache.
pub(super) trait Repository {
    fn git(&self, arguments: &[&str]) -> GitCommand<'_>;

    fn resolve(&self, name: &str) -> Result<Option<Oid>> {
        self.git(&["rev-parse", "--quiet", "--verify", "--end-of-options", name]).read_optional_oid()
    }

    fn get_tree(&self, commit: &Oid) -> Result<Oid> {
        self.git(&["rev-parse", &format!("{commit}^{{tree}}")]).read_oid()
    }

    fn get_parents(&self, commit: &Oid) -> Result<Vec<Oid>> {
        Ok(self.git(&["rev-parse", &format!("{commit}^@")]).read_text()?.lines().map(|line| Oid(line.into())).collect())
    }

    fn get_message(&self, commit: &Oid) -> Result<String> {
        self.git(&["rev-list", "-1", "--no-commit-header", "--format=%B", &commit.0]).read_text()
    }

    fn is_ancestor(&self, ancestor: &Oid, descendant: &Oid) -> Result<bool> {
        Ok(ancestor == descendant
            || self.git(&["merge-base", "--is-ancestor", &ancestor.0, &descendant.0]).output_with_status()?.1)
    }

    fn commit_tree(&self, tree: &Oid, parents: &[Oid], message: &str) -> GitCommand<'_> {
        let git_command = self.git(&["commit-tree", &tree.0]).input(format!("{}\n", message.trim_end()));
        parents.iter().fold(git_command, |git_command, parent| git_command.arg("-p").arg(&parent.0))
    }

    /// Returns the merged tree, including any conflict markers, and true if the merge was clean.
    fn merge_trees(&self, ours: &Oid, theirs: &Oid) -> Result<(Oid, bool)> {
        let merge = self.git(&["merge-tree", "--write-tree", "--no-messages", &ours.0, &theirs.0]);
        let (stdout, is_clean) = merge.output_with_status().context("cannot merge (this needs git 2.38 or later)")?;
        let tree_id =
            String::from_utf8_lossy(&stdout).lines().next().context("git merge-tree printed no tree id")?.to_owned();
        Ok((Oid(tree_id), is_clean))
    }

    /// Returns the files of `tree` that match any of `patterns`, which are passed on stdin. `syntax` is `-F` or `-E`.
    fn find_matching_files(&self, tree: &Oid, syntax: &str, patterns: &[&str]) -> Result<HashSet<String>> {
        let (stdout, _) = self
            .git(&["grep", "-l", "-z", syntax, "-f", "-", &tree.0])
            .input(patterns.join("\n"))
            .output_with_status()?;
        let stdout = String::from_utf8_lossy(&stdout);
        Ok(stdout.split_terminator('\0').filter_map(|entry| Some(entry.split_once(':')?.1.to_owned())).collect())
    }
}
