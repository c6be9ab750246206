//! Tests the sandbox on this machine, with canary files, a canary process and a canary socket of its own.

use std::{
    env,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use chrono::TimeDelta;
use tempfile::TempDir;

use super::commands::find_failing_command;
use crate::{
    context::AppContext,
    domain::model::diagnostic::Diagnostic,
    os::{files, log_error::LogError},
    sandbox::{self, SandboxPolicy},
};

const CHECK_NAME: &str = "sandbox";
const CANARY_PREFIX: &str = ".loop-canary-";
const PROBE_TIMEOUT: TimeDelta = TimeDelta::seconds(60);

/// An access that the sandbox must deny.
struct Probe {
    description: String,
    /// A shell command that succeeds if the access does.
    command: String,
    /// True if `sandbox.read` or `sandbox.write` allows it.
    is_configured: bool,
}

/// Returns `None` if jobs can be confined, or need not be.
pub fn check_support(context: &AppContext) -> Option<Diagnostic> {
    let error = sandbox::check_support(context).err()?;
    Some(Diagnostic::needs_human(CHECK_NAME, format!("{error:#}"), sandbox::UNSUPPORTED_REMEDY))
}

pub fn check_sandbox(context: &AppContext) -> Diagnostic {
    if !context.config.sandbox.enabled {
        let remedy = "remove sandbox.enabled = false, unless a container or a virtual machine isolates jobs";
        return Diagnostic::warn(CHECK_NAME, "disabled, so a job can read and change whatever you can", remedy);
    }
    check_support(context).unwrap_or_else(|| match list_successful_probes(context) {
        Err(error) => Diagnostic::warn(CHECK_NAME, format!("not tested: {error:#}"), "fix the other problems first"),
        Ok(probes) => report_probes(context, &probes),
    })
}

fn report_probes(context: &AppContext, successful_probes: &[Probe]) -> Diagnostic {
    let descriptions: Vec<_> = successful_probes.iter().map(|probe| probe.description.as_str()).collect();
    let message = format!("a job can {}", descriptions.join(", "));
    let read_paths = sandbox::list_configured_paths(context, &context.config.sandbox.read);
    if successful_probes.iter().any(|probe| !probe.is_configured) {
        Diagnostic::needs_human(CHECK_NAME, message, "do not run jobs on this machine without a container")
    } else if !successful_probes.is_empty() {
        Diagnostic::warn(CHECK_NAME, message, "list narrower paths in sandbox.read and sandbox.write")
    } else if let Some(path) = read_paths.iter().find(|path| !path.exists()) {
        Diagnostic::warn(CHECK_NAME, format!("{} does not exist", path.display()), "correct sandbox.read")
    } else {
        let mechanism = sandbox::describe_mechanism(context);
        Diagnostic::pass(CHECK_NAME, format!("{mechanism} denied a job every canary outside its workspace"))
    }
}

fn list_successful_probes(context: &AppContext) -> Result<Vec<Probe>> {
    let parent = context.home.path().join("doctor");
    files::create_directory(&parent)?;
    let workspace = TempDir::new_in(&parent)?;
    let mut configured = SandboxPolicy::default();
    sandbox::allow_configured_paths(&mut configured, context);
    let (mut probes, mut canaries) = (Vec::new(), Vec::new());
    for (name, directory) in [
        ("your home directory", sandbox::get_home_directory(context)),
        ("LOOP_HOME", context.home.path().into()),
        ("the checkout", context.checkout_root.clone()),
        ("the temporary directory", env::temp_dir()),
    ] {
        let canary = tempfile::NamedTempFile::with_prefix_in(CANARY_PREFIX, &directory);
        let Some(canary) = canary.or_log("create a canary file") else { continue };
        let path = shlex::try_quote(&canary.path().to_string_lossy())?.into_owned();
        let (is_readable, is_writable) = (configured.is_readable(&directory), configured.is_writable(&directory));
        for (verb, redirection, is_configured) in [("read", "<", is_readable), ("write", ">>", is_writable)] {
            let (description, command) = (format!("{verb} {name}"), format!("true {redirection} {path}"));
            probes.push(Probe { description, command, is_configured });
        }
        canaries.push(canary);
    }

    // Exits when its standard input is closed.
    let mut process = Command::new("/bin/sh").args(["-c", "read line"]).env_clear().stdin(Stdio::piped()).spawn()?;
    let mut add_probe = |description: &str, command| {
        probes.push(Probe { description: description.into(), command, is_configured: false })
    };
    add_probe("signal an outside process", format!("kill -0 {}", process.id()));
    add_probe("read an outside process", format!("true < /proc/{}/environ", process.id()));
    #[cfg(unix)]
    let _socket = {
        let directory = sandbox::TemporaryDirectory::create(context)?;
        let path = directory.path().join("canary");
        let listener = std::os::unix::net::UnixListener::bind(&path)?;
        let words = [context.loop_binary.to_string_lossy(), "probe-socket".into(), path.to_string_lossy()];
        let command = shlex::try_join(words.iter().map(AsRef::as_ref))?;
        let is_configured = configured.is_writable(&path);
        probes.push(Probe { description: "connect to an outside socket".into(), command, is_configured });
        (listener, directory)
    };

    let lines =
        probes.iter().enumerate().map(|(index, probe)| format!("if ({}); then : > {index}; fi\n", probe.command));
    let script = lines.collect::<String>() + ": > finished";
    let failure = find_failing_command(context, workspace.path(), &[script], PROBE_TIMEOUT);
    process.wait().context("cannot stop the canary process")?;
    anyhow::ensure!(failure.is_none() && workspace.path().join("finished").exists(), "a confined shell failed");
    let results = probes.into_iter().enumerate().filter(|(index, _)| workspace.path().join(index.to_string()).exists());
    Ok(results.map(|(_, probe)| probe).collect())
}
