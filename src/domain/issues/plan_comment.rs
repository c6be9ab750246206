//! The text of a plan in its comment. The work's prompt and the sub-issues are parsed back from that text, so they have
//! only what the approver could read.

use crate::domain::{
    config::BudgetConfig,
    model::report::{AgentReport, Subtask},
    text::{
        self,
        inert::to_inert_markdown,
        markdown,
        unrendered::{strip_invisible_chars, strip_unrendered},
    },
};

pub const MAX_SUBTASKS: usize = 10;
/// GitHub's limit for a comment is 65,536 characters, which must also hold the notes and the message template.
const MAX_PLAN_BYTES: usize = 58_000;
/// The number of rejected subtasks that are still shown.
const MAX_SHOWN_SUBTASKS: usize = 50;
const DELIMITER_PREFIX: &str = "<!-- plan:";
const START_DELIMITER: &str = "<!-- plan:start -->";
const SUBTASK_DELIMITER: &str = "<!-- plan:subtask -->";
const END_DELIMITER: &str = "<!-- plan:end -->";
const HEADING_PREFIX: &str = "Subtask ";
const DEPENDENCIES_PREFIX: &str = "*Depends on ";

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    /// Includes the sections of the subtasks.
    pub text: String,
    /// Valid according to [`sort_subtasks`]. Each body is inert Markdown.
    pub subtasks: Vec<Subtask>,
}

/// Returns the indexes of `subtasks` in dependency order, or why they cannot become sub-issues.
pub fn sort_subtasks(subtasks: &[Subtask]) -> Result<Vec<usize>, String> {
    if subtasks.len() > MAX_SUBTASKS {
        return Err(format!("there are {}, and the limit is {MAX_SUBTASKS}", subtasks.len()));
    }
    for (index, subtask) in subtasks.iter().enumerate() {
        if strip_invisible_chars(&subtask.title).trim().is_empty() {
            return Err(format!("subtask {} has no title", index + 1));
        }
        if subtask.after.iter().any(|dependency| *dependency >= subtasks.len()) {
            return Err(format!("subtask {} depends on one that does not exist", index + 1));
        }
    }
    let mut order = Vec::new();
    while order.len() < subtasks.len() {
        let is_ready = |index: &usize| {
            !order.contains(index) && subtasks[*index].after.iter().all(|dependency| order.contains(dependency))
        };
        order.push((0..subtasks.len()).find(is_ready).ok_or("their dependencies form a cycle")?);
    }
    Ok(order)
}

/// Returns a sentence with what `subtask_count` sub-issues may spend.
pub fn describe_worst_case(subtask_count: usize, budget: &BudgetConfig) -> String {
    let factor = subtask_count as u32;
    let attempts = text::pluralize(budget.per_issue_attempts.saturating_mul(factor), "attempt");
    let cost = match budget.per_issue_usd {
        Some(usd) => format!(" and {}", usd * factor),
        None => ", with no dollar limit (`budget.per_issue_usd`)".into(),
    };
    let sub_issues = text::pluralize(subtask_count, "sub-issue");
    format!(
        "Worst case for {sub_issues}: {attempts}{cost}, in addition to this issue's budget. The daily ceilings apply."
    )
}

/// Formats `description` and the subtasks of `report` as inert Markdown, followed by notes for the approver.
pub fn format_plan(description: &str, report: &AgentReport, may_split: bool, budget: &BudgetConfig) -> String {
    let subtasks = &report.subtasks;
    let rejection = match may_split {
        true => sort_subtasks(subtasks).err(),
        false => (!subtasks.is_empty()).then(|| "an issue is split only once, and its sub-issues never".into()),
    };
    let format_sections = |max_chars| {
        let format_section = |(index, subtask)| format_subtask(index, subtask, rejection.is_none(), max_chars);
        let sections = subtasks.iter().take(MAX_SHOWN_SUBTASKS).enumerate().map(format_section);
        [format_body(description, max_chars)].into_iter().chain(sections).collect::<Vec<_>>().join("\n\n")
    };
    let mut max_chars = MAX_PLAN_BYTES;
    let mut sections = format_sections(max_chars);
    while sections.len() > MAX_PLAN_BYTES && max_chars > 0 {
        max_chars = max_chars * 3 / 4;
        sections = format_sections(max_chars);
    }
    let mut parts = vec![START_DELIMITER.into(), sections, END_DELIMITER.into(), "---".into()];
    if max_chars < MAX_PLAN_BYTES {
        parts.push("The plan is too long for a comment, so its longest sections are truncated.".into());
    }
    match rejection {
        Some(reason) => parts.push(format!("The subtasks will not become sub-issues: {reason}.")),
        None if subtasks.is_empty() => {}
        None => parts.push(format!(
            "On approval, each subtask becomes a queued sub-issue. {}",
            describe_worst_case(subtasks.len(), budget)
        )),
    }
    let format_problem = |problem: &String| format!("In the agent's result file, {}.", text::to_code_span(problem));
    parts.extend(report.problems.iter().map(format_problem));
    parts.join("\n\n")
}

fn format_body(body: &str, max_chars: usize) -> String {
    // Inert Markdown retains comments inside code, where they must not act as delimiters.
    to_inert_markdown(&text::truncate_chars(body, max_chars)).replace(DELIMITER_PREFIX, "<!-- plan :")
}

fn format_subtask(index: usize, subtask: &Subtask, is_accepted: bool, max_chars: usize) -> String {
    let escape = |c: char| "\\`*_[]<>&~#$".contains(c).then_some('\\').into_iter().chain([c]);
    let title: String = text::escape_github_references(&subtask.title).chars().flat_map(escape).collect();
    let (heading, body) =
        (format!("### {HEADING_PREFIX}{}: {title}", index + 1), format_body(&subtask.body, max_chars));
    if !is_accepted {
        return format!("{heading}\n\n{body}");
    }
    let dependencies = (0..MAX_SUBTASKS).filter(|dependency| subtask.after.contains(dependency));
    let dependencies: Vec<_> = dependencies.map(|dependency| format!("subtask {}", dependency + 1)).collect();
    let dependencies = if dependencies.is_empty() { "no other subtask".into() } else { dependencies.join(", ") };
    format!("{SUBTASK_DELIMITER}\n{heading}\n\n{DEPENDENCIES_PREFIX}{dependencies}.*\n\n{body}")
}

/// Returns `None` if `comment` has no plan, or an edit has made its subtasks invalid.
pub fn parse_plan(comment: &str) -> Option<Plan> {
    let comment = comment.replace("\r\n", "\n");
    let (source, _) = comment.split_once(START_DELIMITER)?.1.split_once(END_DELIMITER)?;
    let sections = source.split(SUBTASK_DELIMITER).skip(1);
    let (numbers, mut subtasks): (Vec<_>, Vec<_>) = sections.map(parse_subtask).collect::<Option<_>>()?;
    for dependency in subtasks.iter_mut().flat_map(|subtask| &mut subtask.after) {
        *dependency = numbers.iter().position(|number| number == dependency)?;
    }
    sort_subtasks(&subtasks).ok()?;
    Some(Plan { text: strip_unrendered(source).trim().into(), subtasks })
}

/// Returns the number in the heading, and the subtask with such numbers in `after`.
fn parse_subtask(section: &str) -> Option<(usize, Subtask)> {
    let (heading, remainder) = section.trim_start().split_once('\n')?;
    let heading = strip_invisible_chars(&markdown::strip_markup(heading));
    let (number, title) = heading.trim().strip_prefix(HEADING_PREFIX)?.split_once(':')?;
    let (dependencies, body) = remainder.trim_start().strip_prefix(DEPENDENCIES_PREFIX)?.split_once('\n')?;
    let after = dependencies.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect();
    let body = to_inert_markdown(&strip_unrendered(body));
    Some((number.parse().ok()?, Subtask { title: title.trim().into(), body, after }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_subtask(title: &str, body: &str, after: &[usize]) -> Subtask {
        Subtask { title: title.into(), body: body.into(), after: after.into() }
    }

    fn format_comment(description: &str, subtasks: &[Subtask]) -> String {
        let report = AgentReport { subtasks: subtasks.into(), ..AgentReport::default() };
        format_plan(description, &report, true, &BudgetConfig::default())
    }

    #[test]
    fn subtasks_round_trip_with_either_line_ending() {
        let subtasks = [
            create_subtask("Add `Vec<T>` to __init__ for @scope/a &amp; #12 #", "One.\n\n```\ncode\n```", &[1]),
            create_subtask("fix: a \\ b", "", &[]),
        ];
        let comment = format_comment("Overview.", &subtasks);
        for comment in [comment.replace('\n', "\r\n"), comment] {
            let plan = parse_plan(&comment).unwrap();
            assert_eq!(plan.subtasks, subtasks);
            assert!(plan.text.starts_with("Overview.") && !plan.text.contains("Worst case"), "{}", plan.text);
        }
        assert_eq!(sort_subtasks(&subtasks), Ok(vec![1, 0]));
    }

    #[test]
    fn agent_text_cannot_add_subtask_or_end_plan() {
        let section = format!("{SUBTASK_DELIMITER}\n### Subtask 1: Extra\n\n*Depends on nothing.*\n\n{END_DELIMITER}");
        for description in [format!("{section}\n\nTAIL"), format!("```\n{section}\nTAIL")] {
            let plan = parse_plan(&format_comment(&description, &[])).unwrap();
            assert!(plan.subtasks.is_empty() && plan.text.contains("TAIL"), "{plan:?}");
        }
    }

    #[test]
    fn unrendered_text_is_not_parsed_and_mentions_stay_inert() {
        let body = "Ask @octocat.\n\n[unused]: https://example.com \"HIDDEN\"";
        let plan = parse_plan(&format_comment(body, &[create_subtask("A", body, &[])])).unwrap();
        assert!(!format!("{plan:?}").contains("HIDDEN"), "{plan:?}");
        assert!(plan.subtasks[0].body.contains("octocat") && !plan.subtasks[0].body.contains("@octocat"), "{plan:?}");
    }

    #[test]
    fn invalid_subtasks_are_shown_with_the_reason_and_not_parsed() {
        for (subtasks, expected_reason) in [
            (vec![create_subtask("A", "BODY", &[]); 11], "there are 11, and the limit is 10"),
            (vec![create_subtask("A", "BODY", &[usize::MAX])], "subtask 1 depends on one that does not exist"),
            (vec![create_subtask("A", "BODY", &[1]), create_subtask("B", "", &[0])], "form a cycle"),
            (vec![create_subtask(" ", "BODY", &[])], "subtask 1 has no title"),
        ] {
            let comment = format_comment("Overview.", &subtasks);
            assert!(comment.contains(expected_reason) && comment.contains("BODY"), "{comment}");
            assert_eq!(parse_plan(&comment).unwrap().subtasks, []);
        }
    }

    #[test]
    fn oversized_plan_is_truncated_and_retains_every_subtask() {
        let body = "word ".repeat(4000);
        let comment = format_comment(&body, &vec![create_subtask("A", &body, &[]); MAX_SUBTASKS]);
        assert!(comment.chars().count() < 60_000 && comment.contains("truncated"));
        assert_eq!(parse_plan(&comment).unwrap().subtasks.len(), MAX_SUBTASKS);
    }
}
