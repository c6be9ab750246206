//! Checks the logins, variables and endpoints in a plan's Needs section, in the environment that workers will have.

use std::{
    net::{TcpStream, ToSocketAddrs},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use chrono::TimeDelta;
use url::Url;

use crate::{
    context::AppContext,
    diagnostics::commands::{find_failing_command, find_failing_command_in_copy},
    domain::{
        model::diagnostic::Diagnostic,
        overnight::{
            RequirementKind,
            permissions::{PermissionDecision, Permissions},
        },
        text,
    },
    os::{environment, file_system::OsFileSystem, http},
    overnight::PreflightInput,
    process::unsupervised,
    sandbox::denial,
};

const LOGIN_TIMEOUT: TimeDelta = TimeDelta::seconds(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// `session_permissions` is `None` for a headless run.
pub(super) fn check_requirements(
    context: &AppContext,
    input: &PreflightInput,
    session_permissions: Option<&Permissions>,
) -> Vec<Diagnostic> {
    let list_values = |kind| {
        let requirements = input.run.plan.requirements.iter();
        requirements.filter(move |requirement| requirement.kind == kind).map(|requirement| requirement.value.as_str())
    };
    let is_session = session_permissions.is_some();
    let (variable_remedy, login_remedy) = match is_session {
        true => ("export it, and restart Claude Code", "log in"),
        false => (
            "list it in agent.env, and put it in LOOP_HOME/env, where a scheduled tick finds it too",
            "log in, and list its variables in agent.env and its files in sandbox.read; a headless agent never has a GitHub login",
        ),
    };
    let variables = list_values(RequirementKind::Env).flat_map(parse_variable_names).map(|name| {
        to_diagnostic(&format!("env:{name}"), check_variable(context, name, is_session), "set", variable_remedy)
    });
    let logins = list_values(RequirementKind::Login).map(|line| {
        let name = format!("login:{}", line.split(' ').next().unwrap_or(line));
        let result = check_login(context, input, session_permissions, line);
        to_diagnostic(&name, result, &format!("{} succeeds", text::to_code_span(line)), login_remedy)
    });
    let mut diagnostics: Vec<_> = variables.chain(logins).collect();
    thread::scope(|scope| {
        let handles: Vec<_> = list_values(RequirementKind::Endpoint)
            .map(|address| (address, scope.spawn(move || check_endpoint(address))))
            .collect();
        diagnostics.extend(handles.into_iter().map(|(address, handle)| {
            let result = handle.join().expect("the endpoint check thread panicked");
            to_diagnostic(&format!("endpoint:{address}"), result, "it answers", "start it, or correct its address")
        }));
    });
    diagnostics
}

fn to_diagnostic(name: &str, result: Result<()>, success_message: &str, remedy: &str) -> Diagnostic {
    match result {
        Ok(()) => Diagnostic::pass(name, success_message),
        Err(error) => Diagnostic::needs_human(name, format!("{error:#}"), remedy),
    }
}

/// Drops whatever follows `=`, which may be a secret.
fn parse_variable_names(list: &str) -> impl Iterator<Item = &str> {
    let entries = list.split([',', ' ']).filter(|entry| !entry.is_empty());
    entries.map(|entry| entry.trim_start_matches('$').split('=').next().unwrap_or(entry))
}

fn succeeds_for_agent(context: &AppContext, line: &str) -> bool {
    find_failing_command(context, &context.checkout_root, &[line.into()], LOGIN_TIMEOUT).is_none()
}

fn check_variable(context: &AppContext, name: &str, is_session: bool) -> Result<()> {
    ensure!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "that is not the name of a variable");
    let test_command =
        if cfg!(windows) { format!("if not defined {name} exit 1") } else { format!("test -n \"${name}\"") };
    match is_session {
        true => ensure!(environment::get_var(name).is_some(), "it is not set in this session"),
        false => ensure!(succeeds_for_agent(context, &test_command), "the agent would not see it"),
    }
    Ok(())
}

/// A model may have written the plan, so `line` is executed only if the run itself would be allowed to execute it.
fn check_login(
    context: &AppContext,
    input: &PreflightInput,
    session_permissions: Option<&Permissions>,
    line: &str,
) -> Result<()> {
    let (project, quoted_command) = (&input.run.metadata.project, text::to_code_span(line));
    ensure!(
        input.guard.guard_policy.check_command(line, project, &OsFileSystem).is_ok(),
        "{quoted_command} was not tried: it is beyond the ceiling"
    );
    let Some(permissions) = session_permissions else {
        let Some(failure) = find_failing_command_in_copy(context, &[line.into()], LOGIN_TIMEOUT)? else {
            return Ok(());
        };
        // The rest of its output may hold a credential.
        let explanation = denial::find_explanation(&failure.output_tail).map(|text| format!(": {text}"));
        bail!("{quoted_command} fails in the agent's environment{}", explanation.unwrap_or_default());
    };
    let argv = shlex::split(line).filter(|argv| !argv.is_empty() && !line.contains(['|', '&', ';', '>', '$']));
    let argv = argv.with_context(|| format!("{quoted_command} was not tried: it must be one plain command"))?;
    ensure!(
        permissions.evaluate_command(&argv.join(" ")) == PermissionDecision::Allow,
        "{quoted_command} was not tried: the session has no permission for it"
    );
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).current_dir(project).stdin(Stdio::null());
    unsupervised::run_with_timeout(command, LOGIN_TIMEOUT.to_std()?)
}

/// An HTTP endpoint must respond without a 5xx status other than 501. Any other endpoint must accept a TCP connection.
fn check_endpoint(address: &str) -> Result<()> {
    let url = Url::parse(address).ok().filter(Url::has_host);
    let targets = match url {
        Some(url) if matches!(url.scheme(), "http" | "https") => {
            let request = http::build_client(&url)?.head(url);
            let status = http::build_runtime()?
                .block_on(async { request.send().await })
                .map_err(reqwest::Error::without_url)?
                .status();
            ensure!(!status.is_server_error() || status == 501, "it answers {status}");
            return Ok(());
        }
        Some(url) => url.socket_addrs(|| None),
        None => address.to_socket_addrs().map(Iterator::collect),
    };
    let targets = targets.context("expected a URL or HOST:PORT that can be looked up")?;
    let is_reachable = targets.iter().any(|target| TcpStream::connect_timeout(target, CONNECT_TIMEOUT).is_ok());
    is_reachable.then_some(()).context("it accepts no TCP connection")
}
