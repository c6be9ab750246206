//! Checks of the `agent.setup` and `agent.gates` commands.

use std::collections::BTreeSet;

use anyhow::Result;

use super::commands::{SHELL_BUILTINS, find_failing_command_in_copy, is_on_path};
use crate::{
    context::AppContext,
    domain::{guard::GuardPolicy, model::diagnostic::Diagnostic, text},
};

pub const CHECK_NAME: &str = "gates";
const MAX_OUTPUT_BYTES: usize = 400;

fn list_command_lines(context: &AppContext) -> Vec<String> {
    [&context.config.agent.setup[..], &context.config.agent.gates].concat()
}

/// Returns the programs that `command_lines` invoke, except project scripts and names that need shell expansion.
fn extract_programs(context: &AppContext, command_lines: &[String]) -> BTreeSet<String> {
    let commands = command_lines
        .iter()
        .flat_map(|line| GuardPolicy::default().parse_commands(line, &context.checkout_root).unwrap_or_default());
    let names = commands.filter(|command| !command.is_launched).filter_map(|command| command.argv.into_iter().next());
    let is_literal_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_+.".contains(c));
    names.filter(|name| is_literal_name(name) && !SHELL_BUILTINS.contains(&name.as_str())).collect()
}

/// Returns every configured program that a tick looks up on PATH.
pub fn list_required_programs(context: &AppContext) -> BTreeSet<String> {
    let (agent, notify) = (&context.config.agent, &context.config.notify);
    let mut programs = extract_programs(context, &list_command_lines(context));
    programs.extend(notify.command.iter().map(|program| program.name().to_owned()).chain(agent.list_programs()));
    programs
}

/// Checks that the programs of setup and gates are installed or, with `should_execute`, that the commands pass.
pub fn check_gates(context: &AppContext, should_execute: bool) -> Result<Diagnostic> {
    let (command_lines, gates) = (list_command_lines(context), &context.config.agent.gates);
    if should_execute && !command_lines.is_empty() {
        return execute_gates(context, &command_lines);
    }
    Ok(report_missing_programs(context, &command_lines).unwrap_or_else(|| match gates.is_empty() {
        true => Diagnostic::warn(
            CHECK_NAME,
            "none configured, so the agent's work is pushed untested",
            "list your test commands in agent.gates",
        ),
        false => Diagnostic::pass(CHECK_NAME, format!("{} (`loop doctor --gates` runs them)", gates.join("; "))),
    }))
}

fn report_missing_programs(context: &AppContext, command_lines: &[String]) -> Option<Diagnostic> {
    let missing: Vec<_> =
        extract_programs(context, command_lines).into_iter().filter(|name| !is_on_path(context, name)).collect();
    let first_line = command_lines.first().filter(|_| !missing.is_empty())?;
    // An earlier command may install a program, or only test for it. Only the first program of a simple first line
    // must already exist.
    let is_required = |name: &String| first_line.split(' ').next() == Some(name) && !first_line.contains(['|', ';']);
    let message = format!("not on PATH: {}", missing.join(", "));
    Some(if missing.iter().any(is_required) {
        Diagnostic::needs_human(CHECK_NAME, message, "install it, or correct agent.setup and agent.gates")
    } else {
        Diagnostic::warn(
            CHECK_NAME,
            message,
            "install it, unless an earlier command does; `loop doctor --gates` finds out",
        )
    })
}

/// Runs setup and gates in a fresh copy. A gate that fails on unmodified code would exhaust every issue's attempts.
fn execute_gates(context: &AppContext, command_lines: &[String]) -> Result<Diagnostic> {
    Ok(match find_failing_command_in_copy(context, command_lines, context.config.agent.timeout.to_time_delta())? {
        None => Diagnostic::pass(CHECK_NAME, "setup and gates pass in a fresh copy, with the agent's environment"),
        Some(failure) => Diagnostic::needs_human(
            CHECK_NAME,
            format!(
                "{} fails in a fresh copy: {}",
                text::to_code_span(&failure.command),
                text::tail_bytes(&failure.output_tail, MAX_OUTPUT_BYTES)
            ),
            "fix the command; list its dependencies in agent.setup, and its variables in agent.env",
        ),
    })
}
