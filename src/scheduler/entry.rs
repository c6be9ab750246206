//! A scheduler-independent entry: a program, its working directory, and an environment without secrets.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
    str::FromStr,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::trust;
use crate::{
    context::AppContext,
    domain::{
        config::ConfigDuration,
        model::{RepoName, Time, UserError},
        text::redact::strip_url_credentials,
    },
    os::environment,
};

/// The variables that are copied into the entry if they are set.
const FORWARDED_ENV_VARS: &str =
    concat!(include_str!("forwarded-variables.txt"), include_str!("../domain/shared-variables.txt"));
const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];
/// Programs needed in addition to the agent and the gates. `node` runs an agent installed with npm.
const HELPER_PROGRAMS: [&str; 6] = ["git", "gh", "node", "ssh", "gpg", "notify-send"];

/// The tick interval, from 1 to 60 minutes, which every scheduler supports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct IntervalMinutes(pub u8);

impl FromStr for IntervalMinutes {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let seconds = ConfigDuration::try_from(text.to_owned()).map_or(0, |duration| duration.0.as_secs());
        let is_valid = (60..=3600).contains(&seconds) && seconds.is_multiple_of(60);
        is_valid.then_some(Self((seconds / 60) as u8)).ok_or("expected whole minutes from 1m to 1h, such as 5m")
    }
}

/// Returns the entry name for `repo`, or for the machine's overnight runs if `repo` is `None`.
pub fn format_entry_name(repo: Option<&RepoName>) -> String {
    repo.map_or("loop-tick.overnight".into(), |repo| format!("loop-tick.{}.{}", repo.owner, repo.name).to_lowercase())
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ScheduleEntry {
    pub name: String,
    #[serde(rename = "made_at")]
    pub created_at: Time,
    #[serde(rename = "every")]
    pub interval: IntervalMinutes,
    pub directory: String,
    pub program: String,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// A PATH with only the directories of the programs that the loop is known to run.
    #[serde(skip)]
    pub(super) minimal_path: String,
}

impl ScheduleEntry {
    /// If `repo` is `None`, the entry only resumes overnight runs. `programs` are the programs named in the
    /// configuration.
    pub fn new(
        context: &AppContext,
        repo: Option<&RepoName>,
        config_file: Option<&Path>,
        programs: &BTreeSet<String>,
        interval: IntervalMinutes,
    ) -> Result<Self> {
        let names = FORWARDED_ENV_VARS.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
        let forwarded = names.filter_map(|name| Some((name.to_owned(), environment::get_var(name)?)));
        // A URL may contain a password, or a token as its user name.
        let forwarded = forwarded.filter(|(_, value)| strip_url_credentials(value) == *value);
        let mut variables: BTreeMap<_, _> =
            forwarded.filter(|(_, value)| context.redactor.redact(value) == *value).collect();
        let (path, minimal_path) = build_search_paths(programs)?;
        variables.insert("PATH".into(), path);
        variables.insert("LOOP_HOME".into(), to_absolute_string(context.home.path())?);
        if let Some(file) = config_file.filter(|_| repo.is_some()) {
            variables.insert("LOOP_CONFIG".into(), to_absolute_string(file)?);
        }
        let (directory, program, arguments) = match repo {
            Some(repo) => (
                &*context.checkout_root,
                "loop-tick",
                [vec!["--repo".into(), repo.to_string()], trust::build_trust_arguments(context)].concat(),
            ),
            None => (
                context.checkout_root.ancestors().last().unwrap_or(&context.checkout_root),
                "loop",
                vec!["schedule".into(), "wake".into()],
            ),
        };
        let (directory, program) =
            (to_absolute_string(directory)?, to_absolute_string(&stable_binary_path(context, program)?)?);
        if let Some(invalid_value) =
            variables.values().chain([&directory, &program]).find(|text| text.contains(char::is_control))
        {
            return Err(UserError::new(format!(
                "invalid schedule entry value {invalid_value:?}: contains a control character"
            ))
            .into());
        }
        Ok(Self {
            name: format_entry_name(repo),
            created_at: context.clock.now(),
            interval,
            directory,
            program,
            arguments,
            variables,
            minimal_path,
        })
    }

    /// The program and its arguments.
    pub fn argv(&self) -> impl Iterator<Item = &str> {
        [&self.program].into_iter().chain(&self.arguments).map(String::as_str)
    }

    pub fn log_path(&self) -> PathBuf {
        Path::new(self.variables.get("LOOP_HOME").map_or("", String::as_str)).join(format!("{}.log", self.name))
    }

    /// Builds a command for this entry's `loop` binary, with only the environment that the scheduler provides.
    pub fn build_loop_command(&self) -> Command {
        let mut command = Command::new(Path::new(&self.program).with_file_name("loop"));
        command.env_clear().envs(&self.variables).current_dir(&self.directory).stdin(Stdio::null());
        command
    }

    /// The flag, with a leading space, that selects this entry in a `loop schedule` command.
    pub fn scope_flag(&self) -> &'static str {
        if self.repo().is_some() { "" } else { " --no-github" }
    }

    pub fn repo(&self) -> Option<&str> {
        self.get_flag_value("--repo")
    }

    pub fn trusted_ref(&self) -> Option<&str> {
        self.get_flag_value(trust::TRUSTED_REF_FLAG)
    }

    fn get_flag_value(&self, flag: &str) -> Option<&str> {
        self.arguments.iter().skip_while(|argument| *argument != flag).nth(1).map(String::as_str)
    }
}

fn to_absolute_string(path: &Path) -> Result<String> {
    let path = path::absolute(path)?;
    Ok(path.to_str().ok_or_else(|| UserError::new(format!("{} is not UTF-8", path.display())))?.to_owned())
}

/// Prefers the path found on PATH, because a package manager's symbolic link stays valid across upgrades.
fn stable_binary_path(context: &AppContext, program: &str) -> Result<PathBuf> {
    let sibling_path = context.loop_binary.with_file_name(program);
    let not_found_error = |_| {
        UserError::new(format!("{} is missing", sibling_path.display()))
            .with_hint("install `loop` and `loop-tick` side by side")
    };
    let canonical_path = sibling_path.canonicalize().map_err(not_found_error)?;
    let is_same_binary = |link: &PathBuf| {
        link.canonicalize().is_ok_and(|target| target == canonical_path) && link.with_file_name("loop").exists()
    };
    Ok(which::which(program).ok().filter(is_same_binary).unwrap_or(sibling_path))
}

/// Returns the full PATH, since a build may need any of it, and a minimal PATH that contains `programs`.
fn build_search_paths(programs: &BTreeSet<String>) -> Result<(String, String)> {
    let mut seen = BTreeSet::new();
    let inherited = env::var_os("PATH").unwrap_or_default();
    let directories = env::split_paths(&inherited).chain(SYSTEM_PATH.map(PathBuf::from));
    let directories: Vec<_> = directories
        .filter(|directory| directory.is_absolute() && directory.is_dir() && seen.insert(directory.clone()))
        .collect();
    let names = programs.iter().map(String::as_str).chain(HELPER_PROGRAMS);
    let program_directories: Vec<_> =
        names.filter_map(|name| directories.iter().find(|directory| directory.join(name).is_file())).collect();
    let required_directories = directories.iter().filter(|directory| {
        program_directories.contains(directory)
            || SYSTEM_PATH.iter().any(|system_directory| *directory == Path::new(system_directory))
    });
    let to_utf8 = |joined: std::ffi::OsString| joined.into_string().ok().context("PATH is not UTF-8");
    Ok((to_utf8(env::join_paths(&directories)?)?, to_utf8(env::join_paths(required_directories)?)?))
}
