//! Parses a plan from a Markdown checklist, such as Spec Kit's `tasks.md`.
//!
//! The parser is line-based, because CommonMark treats `-[ ] task` as a paragraph and the task would be dropped
//! silently.

use std::collections::{HashMap, HashSet};

use super::{
    plan::{PlanTask, Requirement, RequirementKind, TaskId, TaskPlan},
    references,
};
use crate::domain::{model::UserError, text};

pub const MAX_CHECKLIST_BYTES: usize = 2 << 20;
pub const MAX_TASKS: usize = 5_000;
pub const MAX_TASK_BYTES: usize = 20_000;
pub const MAX_DEPENDENCIES: usize = 100_000;
pub const MAX_REQUIREMENTS: usize = 100;
const MAX_HEADING_CHARS: usize = 120;

struct ChecklistItem {
    line: usize,
    indent: usize,
    id: Option<TaskId>,
    parent: Option<usize>,
    task: PlanTask,
}

#[derive(Default)]
struct ChecklistParser {
    items: Vec<ChecklistItem>,
    /// Indexes of the items that a more deeply indented line would belong to, outermost first.
    open_items: Vec<usize>,
    requirements: Vec<Requirement>,
    heading: String,
    /// Counts Spec Kit's `Phase` headings.
    stage: u32,
    in_foundation: bool,
    after_blank: bool,
}

/// Parses `markdown`. `file_name` is used in error messages.
pub fn parse(file_name: &str, markdown: &str) -> Result<TaskPlan, UserError> {
    let to_error = |(line, message): (usize, String)| UserError::new(format!("{file_name}, line {line}: {message}"));
    if markdown.len() > MAX_CHECKLIST_BYTES {
        return Err(UserError::new(format!("{file_name} is larger than {} MiB", MAX_CHECKLIST_BYTES >> 20)));
    }
    let parser = parse_lines(&normalize_text(markdown)).map_err(to_error)?;
    if parser.items.is_empty() {
        return Err(UserError::new(format!("{file_name} has no tasks"))
            .with_hint("write each on a line like `- [ ] Add the parser`"));
    }
    Ok(TaskPlan {
        source: file_name.into(),
        tasks: resolve_dependencies(parser.items).map_err(to_error)?,
        requirements: parser.requirements,
    })
}

/// Removes ANSI escapes, zero-width characters and other invisible artifacts of pasting, which would hide a task.
fn normalize_text(markdown: &str) -> String {
    let stripped = anstream::adapter::strip_str(markdown).to_string().replace(['\u{feff}', '\u{200b}'], "");
    stripped.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ")
}

fn parse_lines(markdown: &str) -> Result<ChecklistParser, (usize, String)> {
    let mut parser = ChecklistParser::default();
    // The start line and the terminator of the current code block or HTML comment.
    let mut open_block: Option<(usize, &str)> = None;
    for (line_number, line) in (1..).zip(markdown.lines()) {
        let content = line.trim();
        let was_in_block = open_block.is_some();
        open_block = match open_block {
            Some((_, "-->")) if content.contains("-->") => None,
            Some((_, fence))
                if parse_code_fence(content)
                    .is_some_and(|terminator| terminator == content && terminator.starts_with(fence)) =>
            {
                None
            }
            None if content.starts_with("<!--") && !content.contains("-->") => Some((line_number, "-->")),
            None => parse_code_fence(content).map(|fence| (line_number, fence)),
            unchanged => unchanged,
        };
        let result = if was_in_block || open_block.is_some() {
            parser.add_continuation_line(line)
        } else {
            parser.parse_line(line_number, line)
        };
        result.map_err(|message| (line_number, message))?;
        parser.after_blank = content.is_empty();
    }
    match open_block {
        Some((line, terminator)) => Err((
            line,
            format!("code block or comment is never closed by {terminator}, which hides every task after it"),
        )),
        None => Ok(parser),
    }
}

fn parse_code_fence(content: &str) -> Option<&str> {
    let marker = content.chars().next().filter(|marker| matches!(marker, '`' | '~'))?;
    let rest = content.trim_start_matches(marker);
    Some(&content[..content.len() - rest.len()]).filter(|fence| fence.len() >= 3 && !rest.contains('`'))
}

fn measure_indent(line: &str) -> usize {
    line.chars().take_while(|c| c.is_whitespace()).map(|c| if c == '\t' { 4 } else { 1 }).sum()
}

fn strip_bullet(content: &str) -> Option<&str> {
    let unnumbered = content.trim_start_matches(|c: char| c.is_ascii_digit());
    let markers: &[char] = if unnumbered.len() < content.len() { &['.', ')'] } else { &['-', '*', '+', '•', '–'] };
    unnumbered.strip_prefix(markers).map(str::trim_start)
}

/// Returns whether the checkbox is checked, and the text after it.
fn parse_checkbox(content: &str) -> Result<Option<(bool, &str)>, String> {
    let content = content.trim_start_matches(['>', ' ']);
    let bracketed = strip_bullet(content).unwrap_or(content).strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let Some((marker, rest)) = bracketed.filter(|(_, rest)| !rest.starts_with('(')) else { return Ok(None) };
    match marker.trim() {
        "" => Ok(Some((false, rest.trim()))),
        "x" | "X" | "✓" | "✔" => Ok(Some((true, rest.trim()))),
        "-" | "~" | "/" | ">" | "!" | "?" | "*" => Err(format!("[{marker}] is neither [ ], to do, nor [x], done")),
        _ => Ok(None),
    }
}

impl ChecklistParser {
    fn parse_line(&mut self, line_number: usize, line: &str) -> Result<(), String> {
        let content = line.trim();
        if content.starts_with('#') && content.trim_start_matches('#').starts_with(' ') {
            self.start_section(content.trim_matches('#').trim());
            return Ok(());
        }
        let checkbox = parse_checkbox(content)?;
        if self.heading.trim_end_matches(':').eq_ignore_ascii_case("needs") {
            return checkbox
                .map(|(_, rest)| rest)
                .or(strip_bullet(content))
                .map_or(Ok(()), |requirement| self.add_requirement(requirement));
        }
        match checkbox {
            Some((is_checked, title)) => self.add_task(line_number, measure_indent(line), is_checked, title),
            None => self.add_continuation_line(line),
        }
    }

    fn start_section(&mut self, heading: &str) {
        self.open_items.clear();
        self.heading = text::truncate_chars(&text::to_single_line(heading), MAX_HEADING_CHARS);
        if let Some(phase) = self.heading.to_lowercase().strip_prefix("phase ") {
            let name = phase.split_once(':').map_or("", |(_, name)| name.trim());
            self.stage += 1;
            self.in_foundation = name.starts_with("setup") || name.starts_with("foundation");
        }
    }

    fn add_requirement(&mut self, raw_text: &str) -> Result<(), String> {
        let syntax_error =
            || "expected `command:`, `login:`, `env:` or `endpoint:`, and then what is needed".to_owned();
        let (kind, value) = raw_text.split_once(':').ok_or_else(syntax_error)?;
        let kind = match kind.trim_matches(['*', ' ']).to_lowercase().as_str() {
            "command" => RequirementKind::Command,
            "login" => RequirementKind::Login,
            "env" | "variable" => RequirementKind::Env,
            "endpoint" => RequirementKind::Endpoint,
            _ => return Err(syntax_error()),
        };
        let value = value.trim_start_matches('*').trim();
        let value = value.strip_prefix('`').and_then(|code| code.split('`').next()).unwrap_or(value);
        if value.is_empty() || value.len() > MAX_TASK_BYTES {
            return Err(syntax_error());
        }
        self.requirements.push(Requirement { kind, value: text::to_single_line(value) });
        (self.requirements.len() <= MAX_REQUIREMENTS)
            .then_some(())
            .ok_or(format!("a plan can have up to {MAX_REQUIREMENTS} needs"))
    }

    fn close_items_to_indent(&mut self, indent: usize) {
        while self.open_items.pop_if(|last| self.items[*last].indent >= indent).is_some() {}
    }

    fn add_task(&mut self, line: usize, indent: usize, is_checked: bool, raw_text: &str) -> Result<(), String> {
        if self.items.len() == MAX_TASKS {
            return Err(format!("a plan can have up to {MAX_TASKS} tasks"));
        }
        let (id, title) = references::split_leading_id(raw_text);
        if text::to_single_line(title).trim().is_empty() {
            return Err("this task has no text".into());
        }
        self.close_items_to_indent(indent);
        let parent = self.open_items.last().copied();
        let section = match parent {
            Some(parent) => text::truncate_chars(self.items[parent].task.title(), MAX_HEADING_CHARS),
            None => self.heading.clone(),
        };
        let task = PlanTask {
            section,
            is_checked,
            stage: self.stage,
            is_foundation: self.in_foundation,
            ..PlanTask::default()
        };
        self.open_items.push(self.items.len());
        self.items.push(ChecklistItem { line, indent, id, parent, task });
        self.append_text(self.items.len() - 1, title)
    }

    /// Appends `line` to the task that it is indented under or directly follows.
    fn add_continuation_line(&mut self, line: &str) -> Result<(), String> {
        let content = line.trim();
        if content.is_empty() {
            return Ok(());
        }
        if self.after_blank || strip_bullet(content).is_some() {
            self.close_items_to_indent(measure_indent(line));
        }
        self.open_items
            .last()
            .copied()
            .map_or(Ok(()), |item_index| self.append_text(item_index, &format!("\n{}", line.trim_end())))
    }

    fn append_text(&mut self, item_index: usize, suffix: &str) -> Result<(), String> {
        let task_text = &mut self.items[item_index].task.text;
        task_text.push_str(&text::strip_control_chars(suffix));
        (task_text.len() <= MAX_TASK_BYTES)
            .then_some(())
            .ok_or_else(|| format!("a task can be up to {MAX_TASK_BYTES} bytes"))
    }
}

/// Assigns task ids and resolves dependencies. Fails on a duplicate id, an unknown dependency or a cycle.
fn resolve_dependencies(mut items: Vec<ChecklistItem>) -> Result<Vec<PlanTask>, (usize, String)> {
    let mut line_by_id = HashMap::new();
    for (id, line) in items.iter().filter_map(|item| Some((item.id.as_ref()?, item.line))) {
        if let Some(first) = line_by_id.insert(id.key(), line) {
            return Err((line, format!("{id} is already the id of the task on line {first}")));
        }
    }
    let mut unused_ids = (1..).map(TaskId::from_number).filter(|id| !line_by_id.contains_key(&id.key()));
    items.iter_mut().for_each(|item| item.task.id = item.id.take().or_else(|| unused_ids.next()).unwrap_or_default());
    let index_by_id: HashMap<_, _> =
        items.iter().enumerate().map(|(index, item)| (item.task.id.key(), index)).collect();

    let mut dependency_count = 0;
    for index in 0..items.len() {
        let line = items[index].line;
        let find_index = |id: &TaskId| {
            index_by_id
                .get(&id.key())
                .copied()
                .ok_or_else(|| (line, format!("it depends on {id}, which is not in the list")))
        };
        let mut seen = HashSet::new();
        for (first, last) in references::parse_dependencies(&items[index].task.text) {
            let (first, last) = (find_index(&first)?, find_index(&last)?);
            dependency_count += first.abs_diff(last) + 1;
            if dependency_count > MAX_DEPENDENCIES {
                return Err((line, format!("a plan can have up to {MAX_DEPENDENCIES} dependencies")));
            }
            items[index]
                .task
                .depends_on
                .extend((first.min(last)..=first.max(last)).filter(|other| seen.insert(*other)));
        }
        if let Some(parent) = items[index].parent {
            items[parent].task.depends_on.push(index);
        }
    }
    let (lines, tasks): (Vec<_>, Vec<_>) = items.into_iter().map(|item| (item.line, item.task)).unzip();
    match super::plan::find_dependency_cycle(&tasks) {
        Some(index) => {
            Err((lines[index], format!("{} can never start: it is part of a dependency cycle", tasks[index].id)))
        }
        None => Ok(tasks),
    }
}
