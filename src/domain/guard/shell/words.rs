//! Unquotes and expands words.

use tree_sitter::Node;

use super::{EvalResult, ShellEvaluator, get_children, get_node_text};
use crate::domain::guard::{GuardPolicy, SimpleCommand, UNKNOWN_VALUE, syntax::unescape};

fn get_preceding_text<'s>(node: Node, source: &'s str) -> &'s str {
    source.get(..node.start_byte()).unwrap_or_default()
}

impl ShellEvaluator<'_> {
    pub(super) fn expand_words(&mut self, nodes: Vec<Node>, source: &str) -> EvalResult<Vec<String>> {
        let mut words = Vec::new();
        // The grammar sometimes ends a word at `$` and parses the variable name as a separate word.
        for node in nodes
            .into_iter()
            .filter(|node| !get_preceding_text(*node, source).ends_with('$') || node.kind() == "string")
        {
            let text = get_node_text(node, source);
            if matches!(node.kind(), "concatenation" | "brace_expression") && text.contains('{') && !text.ends_with('$')
            {
                words.extend(self.expand_braces(node, source)?);
                continue;
            }
            let word = self.expand_word(node, source)?;
            match node.kind() {
                "simple_expansion" | "expansion" => words.extend(word.split_whitespace().map(String::from)),
                _ => words.push(word),
            }
        }
        Ok(words)
    }

    pub(super) fn expand_word(&mut self, node: Node, source: &str) -> EvalResult<String> {
        let word = self.recurse(|evaluator| evaluator.expand_node(node, source))?;
        self.consume_fuel(word.len()).map(|()| word)
    }

    fn expand_node(&mut self, node: Node, source: &str) -> EvalResult<String> {
        let raw_text = get_node_text(node, source);
        Ok(match node.kind() {
            "word" if raw_text == "~" || raw_text.starts_with("~/") => {
                format!("{}{}", self.policy.user_home.display(), unescape(&raw_text[1..], false))
            }
            // Another user's home directory.
            "word"
                if raw_text.starts_with('~') && !get_preceding_text(node, source).ends_with(char::is_alphanumeric) =>
            {
                UNKNOWN_VALUE.into()
            }
            "word" | "number" | "brace_expression" if node.named_child_count() == 0 => unescape(raw_text, false),
            "raw_string" => raw_text.trim_matches('\'').into(),
            "ansi_c_string" => raw_text.trim_start_matches('$').trim_matches('\'').replace("\\n", "\n"),
            "concatenation" => {
                let pieces = get_children(node).into_iter().map(|child| self.expand_word(child, source));
                pieces.chain(raw_text.ends_with('$').then(|| Ok(UNKNOWN_VALUE.into()))).collect::<EvalResult<_>>()?
            }
            "string" => self.expand_double_quoted(node, source)?,
            "simple_expansion" | "expansion" => {
                self.evaluate_compound(node, source)?;
                let expression = raw_text.trim_start().trim_start_matches(['$', '{']).trim_end_matches('}');
                self.expand_parameter(expression).unwrap_or_else(|| UNKNOWN_VALUE.into())
            }
            kind => {
                let previous_command_count = self.commands.len();
                self.evaluate_compound(node, source)?;
                match &self.commands[previous_command_count..] {
                    [command] if kind == "command_substitution" => predict_output(command, self.policy),
                    _ => None,
                }
                .unwrap_or_else(|| UNKNOWN_VALUE.into())
            }
        })
    }

    /// Returns the value of `${expression}`, if it is statically known.
    fn expand_parameter(&self, expression: &str) -> Option<String> {
        let name_length = expression.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(expression.len());
        let (name, operator) = expression.split_at(name_length);
        let value =
            if name == "PWD" { self.directory.display().to_string() } else { self.variables.get(name)?.clone() };
        match operator {
            "" => Some(value),
            "%/" => Some(value.strip_suffix('/').unwrap_or(&value).into()),
            // A default value or an error message applies only if the variable is empty.
            _ if operator.trim_start_matches(':').starts_with(['-', '=', '?']) && !value.is_empty() => Some(value),
            _ => None,
        }
    }

    fn expand_double_quoted(&mut self, node: Node, source: &str) -> EvalResult<String> {
        let get_literal = |start: usize, end: usize| unescape(source.get(start..end).unwrap_or_default(), true);
        let (mut word, mut start) = (String::new(), node.start_byte() + 1);
        for child in get_children(node).into_iter().filter(|child| child.kind() != "string_content") {
            // The grammar includes the whitespace before an expansion in the expansion node.
            word += &get_literal(start, child.end_byte() - get_node_text(child, source).trim_start().len());
            word += &self.expand_word(child, source)?;
            start = child.end_byte();
        }
        Ok(word + &get_literal(start, node.end_byte() - 1))
    }
}

/// Returns the output of `command`, for the few programs that commonly supply a path, branch or script.
pub(super) fn predict_output(command: &SimpleCommand, policy: &GuardPolicy) -> Option<String> {
    let arguments: Vec<&str> = command.arguments().iter().map(String::as_str).collect();
    match (command.program_name(), arguments.as_slice()) {
        ("echo" | "printf", words) => Some(words.join(" ").replace("\\n", "\n")),
        ("cat", []) => Some(command.stdin.clone()),
        ("pwd", _) => Some(command.directory.display().to_string()),
        ("mktemp", _) => Some(policy.temp_directories.first()?.join("temporary").display().to_string()),
        ("git", ["rev-parse", "--show-toplevel"]) if command.directory.starts_with(&policy.workspace) => {
            Some(policy.workspace.display().to_string())
        }
        ("git", ["branch", "--show-current"] | ["rev-parse", "--abbrev-ref", "HEAD"]) => Some("HEAD".into()),
        _ => None,
    }
}
