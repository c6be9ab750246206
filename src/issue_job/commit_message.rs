//! Builds a job's commit message, which is also its handoff to the next job, and the default title of its pull request.

use serde_json::json;

use super::{
    message_parts::{HANDOFF_HEADING, MessageParts, find_main_subject, is_conventional, join_paragraphs},
    redaction::redact_for_publication,
};
use crate::{
    context::AppContext,
    domain::{
        model::{
            Action,
            job::{JobOrder, JobResult, JobStatus},
        },
        text::{self, inert::to_inert_text, redact::Redactor, template},
    },
    git::{Conventions, JOB_TRAILER},
};

const MAX_DEFAULT_SUBJECT_CHARS: usize = 72;
/// A shorter last message, such as "Done.", does not describe a change.
const MIN_SUBJECT_WORDS: usize = 3;
const MAX_SUMMARY_CHARS: usize = 8000;
const MAX_GATE_OUTPUT_BYTES: usize = 2000;
const MAX_MESSAGE_CHARS: usize = 60_000;
/// commitlint's conventional configuration allows 100.
const LINE_WIDTH: usize = 72;
const MAX_LINE_WIDTH: usize = 96;

pub(super) struct MessageBuilder<'a> {
    pub context: &'a AppContext,
    pub order: &'a JobOrder,
    pub result: &'a JobResult,
    pub conventions: &'a Conventions,
    /// The messages of the agent's own commits, oldest first.
    pub agent_messages: &'a [String],
}

impl MessageBuilder<'_> {
    pub fn build_message(&self) -> String {
        let (order, result) = (self.order, self.result);
        let mut parts = MessageParts::combine(self.list_messages());
        if order.action == Action::Rebase && result.report.commit_message.is_none() {
            let subject = format!("Merge {} into {}", order.base, order.branch);
            let agent_subject = std::mem::replace(&mut parts.subject, subject);
            parts.body = join_paragraphs([&agent_subject, &parts.body]);
        } else if parts.subject.is_empty() {
            parts.subject = self.build_default_subject();
        }
        let is_finished = result.status == JobStatus::Done && result.holds.is_empty();
        let is_described = result.report.commit_message.is_some() || !parts.body.is_empty();
        let notes = match self.render_notes(!(is_finished && is_described)) {
            notes if is_finished || notes.is_empty() => notes,
            notes => join_paragraphs([HANDOFF_HEADING, &notes]),
        };
        let status = json!(result.status);
        parts.render(&notes, &format!("{JOB_TRAILER} {} {}", order.action, status["kind"].as_str().unwrap_or_default()))
    }

    /// Returns the main subject that an agent wrote on the branch, or else the issue's title.
    pub fn build_default_title(&self) -> String {
        let job_subjects = self.list_messages().into_iter().map(|message| message.subject);
        let subjects = self.conventions.branch_subjects.iter().cloned().chain(job_subjects);
        let mut subjects: Vec<_> = subjects.filter(|subject| !self.is_issue_subject(subject)).collect();
        match find_main_subject(subjects.iter().map(String::as_str)) {
            Some(index) => subjects.swap_remove(index),
            None => self.apply_convention("chore", &self.order.title),
        }
    }

    /// Call this before `text` is wrapped or truncated, because a partial secret is not detected.
    fn redact_text(&self, text: &str) -> String {
        redact_for_publication(self.context, &text::strip_control_chars(text))
    }

    /// The report's message replaces the others, except for their footers and trailers.
    fn list_messages(&self) -> Vec<MessageParts> {
        let parse_message = |message: &String| MessageParts::parse(&self.redact_text(message));
        let mut messages: Vec<_> = self.agent_messages.iter().map(parse_message).collect();
        let unpushed = self.conventions.unpushed_message.as_ref().map(parse_message);
        let is_informative = |message: &MessageParts| messages.is_empty() || !self.is_issue_subject(&message.subject);
        if let Some(unpushed) = unpushed.filter(is_informative) {
            messages.insert(0, unpushed);
        }
        let Some(reported) = self.result.report.commit_message.as_ref().map(parse_message) else { return messages };
        let to_trailers = |message| MessageParts { subject: reported.subject.clone(), body: String::new(), ..message };
        std::iter::once(reported.clone()).chain(messages.into_iter().map(to_trailers)).collect()
    }

    /// Returns true if `subject` is the default that the issue's title gives.
    fn is_issue_subject(&self, subject: &str) -> bool {
        let subject = subject.strip_prefix("chore: ").or(subject.strip_prefix("WIP: ")).unwrap_or(subject);
        let title = to_inert_text(&text::to_single_line(&self.order.title)).to_lowercase();
        let subject = subject.to_lowercase();
        match subject.strip_suffix('…') {
            Some(prefix) => title.starts_with(prefix),
            None => title.trim_end_matches('.') == subject.trim_end_matches('.'),
        }
    }

    fn build_default_subject(&self) -> String {
        let summary_line = self.redact_text(self.result.summary.trim().lines().next().unwrap_or_default());
        let is_subject = self.result.status == JobStatus::Done
            && summary_line.starts_with(char::is_alphabetic)
            && !summary_line.ends_with(':')
            && summary_line.split_whitespace().count() >= MIN_SUBJECT_WORDS
            && summary_line.chars().count() + "chore: ".len() <= MAX_DEFAULT_SUBJECT_CHARS;
        let (commit_type, subject) = match (self.order.action, &self.result.report.title) {
            (Action::Feedback | Action::CiFix, _) if is_subject => ("chore", summary_line.trim_end_matches('.')),
            (Action::Feedback, _) => ("chore", "Apply the requested changes"),
            (Action::CiFix, _) => ("fix", "Make the checks pass"),
            (_, Some(title)) => return title.clone(),
            _ if self.order.title.trim().is_empty() => ("chore", "Work on the issue"),
            _ => ("chore", self.order.title.as_str()),
        };
        text::truncate_chars(&self.apply_convention(commit_type, &self.redact_text(subject)), MAX_DEFAULT_SUBJECT_CHARS)
    }

    /// Adds `commit_type` to `subject` if most subjects of the base, or else of the branch, are Conventional Commits.
    fn apply_convention(&self, commit_type: &str, subject: &str) -> String {
        let subject = text::to_single_line(subject);
        let is_majority = |subjects: &[String]| {
            !subjects.is_empty()
                && subjects.iter().filter(|subject| is_conventional(subject)).count() * 2 >= subjects.len()
        };
        let Conventions { base_subjects, branch_subjects, .. } = self.conventions;
        if is_conventional(&subject) || !(is_majority(base_subjects) || is_majority(branch_subjects)) {
            return subject;
        }
        // commitlint rejects a subject that starts with a capital or ends with a period.
        let (first_word, rest) = subject.split_at(subject.find(' ').unwrap_or(subject.len()));
        let is_capitalized = !first_word.chars().skip(1).any(char::is_uppercase);
        let first_word = if is_capitalized { first_word.to_lowercase() } else { format!("`{first_word}`") };
        format!("{commit_type}: {first_word}{rest}").trim_end_matches('.').into()
    }

    fn render_notes(&self, includes_summary: bool) -> String {
        let result = self.result;
        let wrap_lines = |lines: &str, width| {
            let options = textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
            let wrap_line = |line: &str| match line.chars().count() > MAX_LINE_WIDTH {
                true => textwrap::fill(line, &options),
                false => line.to_owned(),
            };
            lines.lines().map(wrap_line).collect::<Vec<_>>().join("\n")
        };
        let summary = if includes_summary { result.summary.clone() } else { result.extract_backup_notes() };
        let summary = text::truncate_chars(self.redact_text(&summary).trim(), MAX_SUMMARY_CHARS);
        let failed_gate = result.gates.iter().find(|gate| !gate.passed).map(|gate| {
            let output = self.redact_text(&gate.output_tail);
            json!({
                "command": wrap_lines(&self.redact_text(&gate.command), MAX_LINE_WIDTH),
                "output": wrap_lines(text::tail_bytes(&output, MAX_GATE_OUTPUT_BYTES), MAX_LINE_WIDTH),
            })
        });
        let needed_paths = result.gates_need_ignored_paths.then(|| self.redact_text(&result.format_ignored_paths()));
        let values = json!({
            "summary": wrap_lines(&summary, LINE_WIDTH),
            "gate": failed_gate,
            "needed_paths": needed_paths.map(|paths| wrap_lines(&paths, MAX_LINE_WIDTH)),
        });
        template::render_built_in("handoff.txt", include_str!("handoff.txt"), values).trim_end().into()
    }
}

/// Redacts and truncates `message`, and disables its mentions, closing keywords and skip-CI directives.
pub fn sanitize_commit_message(message: &str, redactor: &Redactor) -> String {
    to_inert_text(&text::truncate_chars(&redactor.redact(message), MAX_MESSAGE_CHARS))
}
