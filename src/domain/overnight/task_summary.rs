//! Parses a worker's final message: the task's outcome, a short note and an optional lesson for later tasks.

use std::path::Path;

use super::TaskOutcome;
use crate::domain::{
    model::{
        hold::{self, Hold},
        job::{JobResult, JobStatus},
    },
    text,
};

/// About 150 tokens.
const MAX_NOTE_CHARS: usize = 600;
const OUTCOME_PREFIXES: [(&str, TaskOutcome); 3] =
    [("DONE:", TaskOutcome::Done), ("UNFINISHED:", TaskOutcome::Failed), ("NEEDS-HUMAN:", TaskOutcome::NeedsInput)];
const LESSON_PREFIX: &str = "LESSON:";

#[derive(Debug, Clone, PartialEq)]
pub struct TaskSummary {
    /// The outcome that the worker reported, if any.
    pub outcome: Option<TaskOutcome>,
    pub note: String,
    pub lesson: Option<String>,
}

pub(super) fn truncate_note(note: &str) -> String {
    text::truncate_chars(&text::to_single_line(note), MAX_NOTE_CHARS)
}

impl TaskSummary {
    /// Combines how a task's job ended with what its agent reported.
    pub fn from_job_result(result: &JobResult) -> (TaskOutcome, Self) {
        let mut summary = Self::parse(&result.summary);
        let outcome = match (result.status, summary.outcome) {
            (JobStatus::NeedsHuman, _) => TaskOutcome::NeedsInput,
            (JobStatus::Done, reported) => reported.unwrap_or(TaskOutcome::Done),
            (JobStatus::Braked { .. }, Some(reported @ (TaskOutcome::Done | TaskOutcome::NeedsInput))) => reported,
            (JobStatus::Braked { .. } | JobStatus::Interrupted, _) => TaskOutcome::Interrupted,
            (JobStatus::AgentUnavailable | JobStatus::SetupFailed, _) => TaskOutcome::Outage,
            (JobStatus::Failed | JobStatus::GatesFailed | JobStatus::Reviewed { .. }, _) => TaskOutcome::Failed,
            (JobStatus::TimedOut | JobStatus::Stalled, _) => {
                let key = if result.status == JobStatus::Stalled { "agent.stall" } else { "agent.timeout" };
                summary.note = format!("It was stopped by {key}. {}", summary.note);
                TaskOutcome::Failed
            }
        };
        (outcome, summary)
    }

    /// Adds `holds` to the note, and returns the task's outcome. A task with held work is never done.
    pub fn record_holds(&mut self, outcome: TaskOutcome, holds: &[Hold], held_directory: &Path) -> TaskOutcome {
        let hold_list = hold::format_holds(holds).replace('\n', ". ");
        self.note =
            format!("Its work is held in {}, uncommitted. {hold_list}. {}", held_directory.display(), self.note);
        if outcome == TaskOutcome::Done || hold::needs_user(holds) { TaskOutcome::NeedsInput } else { outcome }
    }

    /// Uses the last line that starts with one of `OUTCOME_PREFIXES`. Without one, `note` is the tail of `message`.
    pub fn parse(message: &str) -> Self {
        let line_starts = message.rmatch_indices('\n').map(|(offset, _)| offset + 1).chain([0]);
        let outcome_match =
            line_starts.map(|offset| message[offset..].trim_start_matches([' ', '*', '`'])).find_map(|rest| {
                OUTCOME_PREFIXES.iter().find_map(|(prefix, outcome)| {
                    Some((*outcome, rest.strip_prefix(prefix)?.trim_start_matches(['*', '`'])))
                })
            });
        let body = outcome_match.map_or(message, |(_, rest)| rest);
        let note = body.rsplit_once(LESSON_PREFIX).map_or(body, |(note, _)| note).trim();
        let lesson = message.rsplit_once(LESSON_PREFIX).and_then(|(_, rest)| rest.lines().next()).map(truncate_note);
        Self {
            outcome: outcome_match.map(|(outcome, _)| outcome),
            note: truncate_note(if outcome_match.is_some() { note } else { text::tail_bytes(note, MAX_NOTE_CHARS) }),
            lesson: lesson.filter(|lesson| !lesson.is_empty()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outcome_prefix_matches_only_at_line_start() {
        let summary = TaskSummary::parse("I looked around.\n**UNFINISHED:** it is not DONE: yet. LESSON: use make -j");
        let expected = (Some(TaskOutcome::Failed), "it is not DONE: yet.", Some("use make -j"));
        assert_eq!((summary.outcome, summary.note.as_str(), summary.lesson.as_deref()), expected);
        assert_eq!(TaskSummary::parse("I would say DONE: but no").outcome, None);
        assert!(TaskSummary::parse(&format!("{} the end", "é".repeat(9000))).note.ends_with("é the end"));
    }
}
