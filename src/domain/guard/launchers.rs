//! Programs that run other commands.

use std::path::PathBuf;

use super::{
    SimpleCommand, UNKNOWN_VALUE,
    command::{ParsedArguments, is_in_list},
};

pub(super) enum LaunchedCommand {
    Program(SimpleCommand),
    /// A shell script and its initial working directory.
    Script(String, PathBuf),
}

/// For each wrapper: its names, its options that take a value, and the number of operands before the command.
const WRAPPERS: [(&str, &str, usize); 10] = [
    ("env", "-u --unset -C --chdir -S --split-string", 0),
    ("sudo doas", "-u --user -g --group -h -p -C -D --chdir", 0),
    ("command builtin nohup setsid caffeinate chronic", "", 0),
    ("exec", "-a", 0),
    ("time", "-f --format -o --output", 0),
    ("nice ionice stdbuf watch", "-n -c -i -o -e", 0),
    ("timeout", "-k --kill-after -s --signal", 1),
    ("flock", "-w --timeout -E", 1),
    ("npx bunx uvx pnpx", "-p --package --from --with", 0),
    ("xargs", "-I -n -P -L -d -s -E -a", 0),
];

pub(super) fn list_launched_commands(command: &SimpleCommand) -> Vec<LaunchedCommand> {
    let arguments = command.arguments();
    let to_script = |text: String| vec![LaunchedCommand::Script(text, command.directory.clone())];
    match (command.program_name(), arguments.first().map(String::as_str)) {
        ("eval", _) => to_script(arguments.join(" ")),
        ("trap", Some(action)) => to_script(action.into()),
        ("sh" | "bash" | "dash" | "zsh" | "ksh", _) => {
            let parsed = ParsedArguments::parse(arguments, "-o -O --rcfile");
            match (parsed.has_option("-c"), parsed.operand(0)) {
                (true, text) => to_script(text.into()),
                (false, "" | "-") => to_script(command.stdin.clone()),
                (false, _) => Vec::new(),
            }
        }
        ("find", _) => parse_find_actions(command),
        ("command", Some("-v" | "-V")) => Vec::new(),
        ("uv" | "poetry", Some("run")) | ("bundle" | "npm" | "pnpm" | "yarn", Some("exec" | "dlx")) => {
            vec![build_program_command(command, ParsedArguments::parse_leading(&arguments[1..], "").1.to_vec())]
        }
        ("python" | "python3", Some("-m")) => vec![build_program_command(command, arguments[1..].to_vec())],
        _ => parse_wrapper(command).into_iter().collect(),
    }
}

fn build_program_command(launcher: &SimpleCommand, argv: Vec<String>) -> LaunchedCommand {
    LaunchedCommand::Program(SimpleCommand {
        argv,
        stdin: launcher.stdin.clone(),
        directory: launcher.directory.clone(),
        ..SimpleCommand::default()
    })
}

fn parse_wrapper(command: &SimpleCommand) -> Option<LaunchedCommand> {
    let (_, value_options, skip_count) =
        WRAPPERS.into_iter().find(|(names, ..)| is_in_list(command.program_name(), names))?;
    let (options, remaining) = ParsedArguments::parse_leading(command.arguments(), value_options);
    let mut argv: Vec<String> =
        remaining.iter().skip(skip_count).skip_while(|word| word.contains('=') || *word == "-").cloned().collect();
    let directory = options
        .option_values("-C -D --chdir")
        .last()
        .map_or_else(|| command.directory.clone(), |target_directory| command.resolve_path(target_directory));
    if let Some(text) = options.option_values("-S --split-string").next() {
        return Some(LaunchedCommand::Script(format!("{text} {}", argv.join(" ")), directory));
    }
    if command.program_name() == "xargs" {
        // Unknown input is assumed to be a list of names in the current directory.
        let unknown_path = command.stdin.is_empty().then(|| format!("./{UNKNOWN_VALUE}"));
        argv.extend(command.stdin.split_whitespace().map(String::from).chain(unknown_path));
    }
    Some(build_program_command(
        &SimpleCommand { directory, stdin: command.stdin.clone(), ..SimpleCommand::default() },
        argv,
    ))
}

/// Returns the commands that `find` runs, including `-delete`. `{}` is replaced by an unknown path under each root.
fn parse_find_actions(command: &SimpleCommand) -> Vec<LaunchedCommand> {
    let arguments = command.arguments();
    let roots = arguments
        .iter()
        .skip_while(|word| is_in_list(word, "-H -L -P"))
        .take_while(|word| !word.starts_with(['-', '(', '!']));
    let mut paths: Vec<String> = roots.map(|root| format!("{root}/{UNKNOWN_VALUE}")).collect();
    if paths.is_empty() {
        paths.push(format!("./{UNKNOWN_VALUE}"));
    }
    let mut actions: Vec<&[String]> = arguments.split(|word| is_in_list(word, "-exec -execdir -ok")).skip(1).collect();
    let delete_action = ["rm".to_owned(), "{}".to_owned()];
    if arguments.iter().any(|word| word == "-delete") {
        actions.push(&delete_action);
    }
    // To bound the result size, only the first `{}` is replaced, and only the last 16 actions are used.
    let expand_action = |action: &[String]| {
        let mut argv: Vec<String> = action.iter().take_while(|word| !is_in_list(word, "; +")).cloned().collect();
        if let Some(index) = argv.iter().position(|word| word == "{}") {
            argv.splice(index..=index, paths.iter().cloned());
        }
        LaunchedCommand::Program(SimpleCommand {
            argv,
            directory: command.directory.clone(),
            ..SimpleCommand::default()
        })
    };
    actions.into_iter().rev().take(16).map(expand_action).collect()
}
