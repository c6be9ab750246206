//! Extracts a task's id, dependencies and commands from its text.

use super::plan::TaskId;

const PUNCTUATION: [char; 10] = ['*', '_', '`', '[', ']', '(', ')', ':', '.', ';'];

/// Splits `**T001**: text` into its id and its text.
pub fn split_leading_id(task_text: &str) -> (Option<TaskId>, &str) {
    let (first, rest) = task_text.split_once(char::is_whitespace).unwrap_or((task_text, ""));
    match TaskId::parse(first.trim_matches(PUNCTUATION)) {
        Some(id) => (Some(id), rest.trim_start().trim_start_matches("- ")),
        None => (None, task_text),
    }
}

/// Returns the inclusive (first, last) id ranges that follow "depends on" or "after". A single id is a range of length
/// one.
pub fn parse_dependencies(task_text: &str) -> Vec<(TaskId, TaskId)> {
    let normalized = task_text.to_lowercase().replace(['-', '–'], " to ").replace("..", " to ");
    let tokens = normalized.split(|c: char| c.is_whitespace() || ",&/".contains(c) || PUNCTUATION.contains(&c));
    let mut ranges: Vec<(TaskId, TaskId)> = Vec::new();
    let (mut in_dependency_list, mut after_id, mut in_range) = (false, false, false);
    for token in tokens.filter(|token| !token.is_empty()) {
        let id = TaskId::parse(token).filter(|_| in_dependency_list);
        let is_range_separator = matches!(token, "to" | "through");
        let was_id = std::mem::replace(&mut after_id, id.is_some());
        match (id, ranges.last_mut()) {
            (Some(id), Some(range)) if in_range => range.1 = id,
            (Some(id), _) => ranges.push((id.clone(), id)),
            (None, _) if is_range_separator || matches!(token, "on" | "upon" | "by" | "and" | "task" | "tasks") => {}
            (None, _) => {
                in_dependency_list =
                    matches!(token, "depends" | "depend" | "dependencies" | "after" | "needs" | "requires" | "blocked");
            }
        }
        in_range = is_range_separator && was_id;
    }
    ranges
}

/// Returns each code span, and whether it follows the word "run", which marks it as a command.
pub fn find_code_spans(task_text: &str) -> impl Iterator<Item = (&str, bool)> {
    task_text.lines().flat_map(|line| {
        let parts: Vec<_> = line.split('`').collect();
        let spans = parts.windows(3).step_by(2).map(|part| {
            let previous_word = part[0].trim_end_matches([' ', ':']).rsplit(' ').next().unwrap_or("");
            (part[1].trim(), previous_word.eq_ignore_ascii_case("run"))
        });
        spans.filter(|(span, _)| !span.is_empty()).collect::<Vec<_>>()
    })
}
