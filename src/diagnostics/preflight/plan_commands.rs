//! Checks that the plan's commands are installed, within the autonomy limit and allowed without a permission prompt.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::{
    context::AppContext,
    diagnostics::commands::{SHELL_BUILTINS, is_on_path},
    domain::{
        model::diagnostic::Diagnostic,
        overnight::{
            RequirementKind, TaskId, TaskPlan,
            permissions::{PermissionDecision, Permissions, suggest_rule},
            references,
        },
        text,
    },
    os::file_system::OsFileSystem,
    overnight::PreflightInput,
};

/// Commands that every run in a session executes, regardless of its plan.
const SESSION_COMMANDS: [&str; 3] = ["loop run next", "git add .", "git commit -m work"];

struct PlannedCommand<'a> {
    /// The task that contains the command. `None` for the plan's Needs section.
    task: Option<&'a TaskId>,
    line: &'a str,
    /// False for a code span in a task's text, which may not be a command.
    is_explicit: bool,
}

fn list_planned_commands(plan: &TaskPlan) -> Vec<PlannedCommand<'_>> {
    let required = plan
        .requirements
        .iter()
        .filter(|requirement| matches!(requirement.kind, RequirementKind::Command | RequirementKind::Login))
        .map(|requirement| PlannedCommand { task: None, line: &requirement.value, is_explicit: true });
    let quoted = plan.tasks.iter().filter(|task| !task.is_checked).flat_map(|task| {
        references::find_code_spans(&task.text)
            .filter(|(span, is_explicit)| *is_explicit || span.contains(' '))
            .map(|(line, is_explicit)| PlannedCommand { task: Some(&task.id), line, is_explicit })
    });
    let mut seen = BTreeSet::new();
    required.chain(quoted).filter(|command| seen.insert((command.line, command.is_explicit))).collect()
}

/// `permissions` is `None` for an agent without permission prompts.
pub(super) fn check_commands(
    context: &AppContext,
    input: &PreflightInput,
    permissions: Option<&Permissions>,
) -> Vec<Diagnostic> {
    let (policy, project) = (&input.guard.guard_policy, &input.run.metadata.project);
    let (mut autonomy_checks, mut programs, mut lines) = (Vec::new(), BTreeMap::new(), BTreeSet::new());
    for PlannedCommand { task, line, is_explicit } in list_planned_commands(&input.run.plan) {
        let Ok(commands) = policy.parse_commands(line, project) else { continue };
        if let Err(denial) = policy.check_command(line, project, &OsFileSystem) {
            autonomy_checks.push(Diagnostic::needs_human(
                &format!("ceiling:{}", task.map_or("needs".into(), TaskId::to_string)),
                format!("{}: {}", text::to_code_span(line), denial.reason()),
                "change the plan, or raise `autonomy` in STATE.json; if this is waived, that step is parked",
            ));
            continue;
        }
        for command in commands.iter().filter(|command| !command.argv.is_empty() && !command.is_launched) {
            let program = command.argv[0].as_str();
            // A project script may not exist until a task creates it.
            let is_exempt = SHELL_BUILTINS.contains(&program) || (task.is_some() && program.contains('/'));
            let is_installed =
                !is_exempt && programs.get(program).copied().unwrap_or_else(|| is_on_path(context, program));
            if is_explicit && !is_exempt {
                programs.insert(program.to_owned(), is_installed);
            }
            if is_explicit || is_installed {
                lines.insert(command.argv.join(" "));
            }
        }
    }
    if autonomy_checks.is_empty() {
        autonomy_checks.push(Diagnostic::pass("ceiling", "no command that the plan names is beyond it"));
    }
    let program_checks = programs.into_iter().map(|(program, is_installed)| {
        let name = format!("command:{program}");
        match is_installed {
            true => Diagnostic::pass(&name, "installed"),
            false => Diagnostic::needs_human(&name, "not on PATH", "install it, or waive this if a task does"),
        }
    });
    let permission_check = permissions.map(|permissions| check_permission_prompts(input, permissions, &lines));
    permission_check.into_iter().chain(autonomy_checks).chain(program_checks).collect()
}

fn check_permission_prompts(input: &PreflightInput, permissions: &Permissions, lines: &BTreeSet<String>) -> Diagnostic {
    const CHECK_NAME: &str = "permissions";
    let is_session = input.session_id.is_some();
    let session_commands = SESSION_COMMANDS.into_iter().filter(|_| is_session);
    let (mut missing_rules, mut blocking_rules) = (BTreeSet::new(), BTreeSet::new());
    for line in lines.iter().map(String::as_str).chain(session_commands) {
        match permissions.evaluate_command(line) {
            PermissionDecision::Allow => false,
            PermissionDecision::Prompt => missing_rules.insert(suggest_rule(line)),
            PermissionDecision::BlockedBy(rule) => blocking_rules.insert(rule),
        };
    }
    missing_rules.extend((!permissions.can_edit()).then(|| "Edit".to_owned()));
    let run_directory = &input.run_directory;
    if is_session && !run_directory.starts_with(&input.run.metadata.project) {
        let rule = format!("Read(/{}/**)", run_directory.parent().unwrap_or(run_directory).display());
        missing_rules.extend((!permissions.allows_any(&["Read", &rule])).then_some(rule));
    }
    let addition = (!missing_rules.is_empty()).then(|| match is_session {
        true => format!("add to .claude/settings.local.json: {}", json!({ "permissions": { "allow": missing_rules } })),
        false => format!("add to agent.allowed_tools: {}", json!(missing_rules)),
    });
    let removal = (!blocking_rules.is_empty())
        .then(|| format!("take these ask or deny rules out of the settings: {}", json!(blocking_rules)));
    let remedies: Vec<_> = addition.into_iter().chain(removal).collect();
    match remedies.is_empty() {
        true => Diagnostic::pass(CHECK_NAME, "nothing that the plan names would stop at a prompt"),
        false => {
            Diagnostic::needs_human(CHECK_NAME, "the run would stop at a prompt, or be refused", remedies.join("\n"))
        }
    }
}
