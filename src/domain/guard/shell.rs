//! Statically evaluates a bash command line into the simple commands that it would run.

mod braces;
mod words;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use tree_sitter::Node;

use super::{
    Denial, GuardPolicy, SimpleCommand, UNKNOWN_VALUE,
    command::ParsedArguments,
    launchers::{self, LaunchedCommand},
    syntax::{self, complexity_denial},
};
use words::predict_output;

const MAX_RECURSION_DEPTH: usize = 300;
/// Bounds the expansion caused by loops, variables and nested scripts. One unit of fuel is one byte.
const MAX_FUEL: usize = 32 * syntax::MAX_COMMAND_BYTES;
const FUEL_PER_STEP: usize = 32;

type EvalResult<T = ()> = Result<T, Denial>;

struct ShellEvaluator<'a> {
    policy: &'a GuardPolicy,
    commands: Vec<SimpleCommand>,
    directory: PathBuf,
    /// Previous working directories, for `cd -` and `popd`.
    directory_stack: Vec<PathBuf>,
    variables: HashMap<String, String>,
    /// The output of the previous command in a pipeline, if it is statically known.
    piped_input: String,
    is_launched: bool,
    depth: usize,
    fuel_used: usize,
}

pub(super) fn parse_commands(
    policy: &GuardPolicy,
    command_line: &str,
    directory: &Path,
) -> EvalResult<Vec<SimpleCommand>> {
    let known_variables = [
        ("HOME", Some(&policy.user_home)),
        ("LOOP_HOME", Some(&policy.loop_home)),
        ("TMPDIR", policy.temp_directories.first()),
        ("CLAUDE_CONFIG_DIR", Some(&policy.claude_directory)),
        ("CLAUDE_PROJECT_DIR", Some(&policy.workspace)),
    ];
    let variables =
        known_variables.into_iter().filter_map(|(name, path)| Some((name.into(), path?.display().to_string())));
    let mut evaluator = ShellEvaluator {
        policy,
        commands: Vec::new(),
        directory: directory.to_owned(),
        directory_stack: Vec::new(),
        variables: variables.collect(),
        piped_input: String::new(),
        is_launched: false,
        depth: 0,
        fuel_used: 0,
    };
    evaluator.evaluate_script(command_line)?;
    Ok(evaluator.commands)
}

fn get_children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}

fn get_field_children<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn get_node_text<'s>(node: Node, source: &'s str) -> &'s str {
    source.get(node.byte_range()).unwrap_or_default()
}

impl ShellEvaluator<'_> {
    fn consume_fuel(&mut self, byte_count: usize) -> EvalResult {
        self.fuel_used += byte_count + FUEL_PER_STEP;
        if self.fuel_used > MAX_FUEL || self.depth > MAX_RECURSION_DEPTH { Err(complexity_denial()) } else { Ok(()) }
    }

    fn recurse<T>(&mut self, evaluate: impl FnOnce(&mut Self) -> EvalResult<T>) -> EvalResult<T> {
        self.depth += 1;
        self.consume_fuel(0)?;
        let result = evaluate(self);
        self.depth -= 1;
        result
    }

    /// Restores the working directory after `evaluate` returns.
    fn with_subshell(&mut self, evaluate: impl FnOnce(&mut Self) -> EvalResult) -> EvalResult {
        self.consume_fuel(self.directory.as_os_str().len())?;
        let parent_shell_directory = self.directory.clone();
        evaluate(self)?;
        self.directory = parent_shell_directory;
        Ok(())
    }

    fn evaluate_script(&mut self, source: &str) -> EvalResult {
        self.consume_fuel(source.len())?;
        self.evaluate_statement(syntax::parse_script(source)?.root_node(), &[], source)
    }

    fn evaluate_statement(&mut self, node: Node, redirects: &[Node], source: &str) -> EvalResult {
        self.recurse(|evaluator| match node.kind() {
            "command" => evaluator.evaluate_command(Some(node), redirects, source),
            "redirected_statement" => {
                let body = node.child_by_field_name("body");
                let statement_redirects = get_children(node).into_iter().filter(|child| Some(*child) != body);
                let redirects: Vec<_> = statement_redirects.chain(redirects.iter().copied()).collect();
                match body {
                    Some(body) => evaluator.evaluate_statement(body, &redirects, source),
                    None => evaluator.evaluate_command(None, &redirects, source),
                }
            }
            // The grammar attaches a redirection to the whole list, but it applies to the last command.
            "list" | "negated_command" => evaluator.evaluate_sequence(node, redirects, source),
            "pipeline" => evaluator.with_subshell(|evaluator| evaluator.evaluate_sequence(node, redirects, source)),
            _ => {
                if !redirects.is_empty() {
                    evaluator.evaluate_command(None, redirects, source)?;
                }
                evaluator.evaluate_compound(node, source)
            }
        })
    }

    fn evaluate_sequence(&mut self, node: Node, redirects: &[Node], source: &str) -> EvalResult {
        let children = get_children(node);
        for (index, child) in children.iter().enumerate() {
            let is_last = index + 1 == children.len();
            self.evaluate_statement(*child, if is_last { redirects } else { &[] }, source)?;
            if let Some(last_command) = self.commands.last().filter(|_| node.kind() == "pipeline" && !is_last) {
                self.piped_input = predict_output(last_command, self.policy).unwrap_or_default();
            }
        }
        Ok(())
    }

    fn evaluate_compound(&mut self, node: Node, source: &str) -> EvalResult {
        match node.kind() {
            "subshell" | "command_substitution" | "process_substitution" => {
                self.with_subshell(|evaluator| evaluator.evaluate_sequence(node, &[], source))
            }
            "variable_assignment" => {
                let value =
                    get_field_children(node, "value").pop().map(|value| self.expand_word(value, source)).transpose()?;
                self.assign_variable(get_field_children(node, "name"), value.unwrap_or_default(), source);
                Ok(())
            }
            "for_statement" => {
                let mut values = self.expand_words(get_field_children(node, "value"), source)?;
                if values.is_empty() {
                    values.push(UNKNOWN_VALUE.into());
                }
                values.into_iter().try_for_each(|value| {
                    self.assign_variable(get_field_children(node, "variable"), value, source);
                    get_field_children(node, "body")
                        .into_iter()
                        .try_for_each(|body| self.evaluate_statement(body, &[], source))
                })
            }
            "file_redirect" => self.evaluate_command(None, &[node], source),
            _ => self.evaluate_sequence(node, &[], source),
        }
    }

    fn assign_variable(&mut self, name: Vec<Node>, value: String, source: &str) {
        self.variables.insert(name.into_iter().map(|name| get_node_text(name, source)).collect(), value);
    }

    fn evaluate_command(&mut self, node: Option<Node>, redirects: &[Node], source: &str) -> EvalResult {
        let mut command = SimpleCommand { stdin: std::mem::take(&mut self.piped_input), ..SimpleCommand::default() };
        let mut trailing_commands = Vec::new();
        for child in node.map(get_children).unwrap_or_default().into_iter().chain(redirects.iter().copied()) {
            self.evaluate_command_child(child, &mut command, &mut trailing_commands, source)?;
        }
        command.directory = self.directory.clone();
        let output = predict_output(&command, self.policy).unwrap_or_default();
        self.record_command(command)?;
        trailing_commands.into_iter().try_for_each(|trailing_command| {
            self.consume_fuel(output.len())?;
            self.piped_input = if trailing_command.kind() == "pipeline" { output.clone() } else { String::new() };
            self.evaluate_statement(trailing_command, &[], source)
        })
    }

    /// `trailing_commands` receives the commands after `<<EOF` on the same line, which the grammar nests in the
    /// here-document.
    fn evaluate_command_child<'t>(
        &mut self,
        child: Node<'t>,
        command: &mut SimpleCommand,
        trailing_commands: &mut Vec<Node<'t>>,
        source: &str,
    ) -> EvalResult {
        match child.kind() {
            "variable_assignment" => get_field_children(child, "value")
                .into_iter()
                .try_for_each(|value| self.expand_word(value, source).map(drop))?,
            "file_redirect" => {
                let operator = get_node_text(child, source).trim_start_matches(|c: char| c.is_ascii_digit());
                let mut words = self.expand_words(get_field_children(child, "destination"), source)?.into_iter();
                let is_file = |target: &String| !(operator.starts_with(">&") && target.parse::<u8>().is_ok());
                command
                    .output_files
                    .extend(words.next().filter(|target| !operator.starts_with('<') && is_file(target)));
                command.argv.extend(words);
            }
            "herestring_redirect" => command.stdin = self.expand_words(get_children(child), source)?.join(" "),
            "heredoc_redirect" => {
                for inner in
                    get_field_children(child, "argument").into_iter().chain(get_field_children(child, "redirect"))
                {
                    self.evaluate_command_child(inner, command, trailing_commands, source)?;
                }
                for body in get_children(child).into_iter().filter(|inner| inner.kind() == "heredoc_body") {
                    self.evaluate_statement(body, &[], source)?;
                    command.stdin = get_node_text(body, source).into();
                }
                trailing_commands.extend(get_children(child).into_iter().filter(|inner| inner.kind() == "pipeline"));
                trailing_commands.extend(get_field_children(child, "right"));
            }
            "command_name" => command.argv.extend(self.expand_words(get_children(child), source)?),
            _ => command.argv.extend(self.expand_words(vec![child], source)?),
        }
        Ok(())
    }

    fn record_command(&mut self, mut command: SimpleCommand) -> EvalResult {
        let path_bytes = (command.argv.len() + command.output_files.len()) * command.directory.as_os_str().len();
        self.consume_fuel(path_bytes + command.stdin.len() + command.argv.iter().map(String::len).sum::<usize>())?;
        command.is_launched = self.is_launched;
        self.change_directory(&command);
        let launched_commands = launchers::list_launched_commands(&command);
        self.commands.push(command);
        let was_launched = std::mem::replace(&mut self.is_launched, true);
        for launched_command in launched_commands {
            self.recurse(|evaluator| match launched_command {
                LaunchedCommand::Program(command) => evaluator.record_command(command),
                LaunchedCommand::Script(script, directory) => evaluator.with_subshell(|evaluator| {
                    evaluator.directory = directory;
                    evaluator.evaluate_script(&script)
                }),
            })?;
        }
        self.is_launched = was_launched;
        Ok(())
    }

    fn change_directory(&mut self, command: &SimpleCommand) {
        let target = match (command.program_name(), ParsedArguments::parse(command.arguments(), "").operand(0)) {
            ("popd", _) | ("cd", "-") => {
                self.directory = self.directory_stack.pop().unwrap_or_else(|| UNKNOWN_VALUE.to_string().into());
                return;
            }
            ("cd", "") => self.policy.user_home.clone(),
            ("cd" | "pushd", target) => command.resolve_path(target),
            _ => return,
        };
        self.directory_stack.push(std::mem::replace(&mut self.directory, target));
    }
}
