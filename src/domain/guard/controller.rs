//! Checks `loop`, `loop-tick`, `loop-hook` and `claude` commands, which could disable the guard or bypass it.

use super::{
    Denial, PolicyResult, SimpleCommand,
    command::{ParsedArguments, is_in_list},
};

fn parse_arguments(command: &SimpleCommand) -> ParsedArguments<'_> {
    ParsedArguments::parse(command.arguments(), "--repo --config")
}

pub(super) fn is_run_control_command(command: &SimpleCommand) -> bool {
    command.program_name() == "loop" && is_in_list(parse_arguments(command).operand(0), "run usage")
}

pub(super) fn check_command(command: &SimpleCommand) -> PolicyResult {
    let arguments = parse_arguments(command);
    let (name, subcommand) = (command.program_name(), arguments.operand(0));
    let is_allowed = match (name, subcommand, arguments.operand(1)) {
        ("loop", "guard", state) => state == "on",
        ("loop", "usage", _) => !arguments.has_option("--forget"),
        ("loop", ..) => is_in_list(subcommand, "run status why log report doctor cockpit completions help"),
        ("loop-tick", ..) => arguments.has_option("--dry-run"),
        ("loop-hook", ..) => false,
        ("claude", "plugin", "validate") | ("claude", "auth", "status") => true,
        ("claude", ..) => false,
        _ => true,
    };
    if is_allowed || arguments.has_option("-h --help --version") {
        Ok(())
    } else if name == "claude" {
        Err(Denial::forbidden("A second Claude Code would run outside the brake.".into()))
    } else {
        Err(Denial::tampering(format!("{name} {subcommand}").trim_end()))
    }
}
