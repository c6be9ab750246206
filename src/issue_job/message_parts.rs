//! Splits commit messages into their parts, and combines several into one.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::{domain::text, git::JOB_TRAILER};

/// In the message of unfinished work, the text from this line to the footers is not the agent's message.
pub(super) const HANDOFF_HEADING: &str = "Notes for the next job:";
const MAX_SUBJECT_CHARS: usize = 200;
const MAX_BODY_CHARS: usize = 8000;
const MAX_FOOTER_CHARS: usize = 1000;
const MAX_FOOTER_COUNT: usize = 10;
const MAX_TRAILER_CHARS: usize = 300;
const MAX_TRAILER_COUNT: usize = 30;

/// Group 1 is the type, and group 2 marks a breaking change.
static CONVENTIONAL_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(?:\([^()]+\))?(!)?: \S")
        .expect("the subject pattern is valid")
});
/// One trailer, with its continuation lines.
static TRAILER_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[A-Za-z][A-Za-z0-9-]*: .+(?:\n[ \t].+)*").expect("the trailer pattern is valid")
});

/// Returns true if `subject` follows Conventional Commits.
pub(super) fn is_conventional(subject: &str) -> bool {
    CONVENTIONAL_REGEX.is_match(subject)
}

/// Returns the index of the subject that stands for all: the first of those that affect a release the most.
pub(super) fn find_main_subject<'a>(subjects: impl IntoIterator<Item = &'a str>) -> Option<usize> {
    let get_rank = |subject: &str| match CONVENTIONAL_REGEX.captures(subject) {
        Some(captures) if captures.get(2).is_some() => 0,
        Some(captures) if &captures[1] == "feat" => 1,
        Some(captures) if &captures[1] == "fix" => 2,
        Some(_) => 3,
        None if ["wip", "fixup!", "squash!"].iter().any(|prefix| subject.to_lowercase().starts_with(prefix)) => 5,
        None => 4,
    };
    subjects.into_iter().enumerate().min_by_key(|(_, subject)| get_rank(subject)).map(|(index, _)| index)
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct MessageParts {
    pub subject: String,
    pub body: String,
    /// `BREAKING CHANGE` paragraphs. git does not accept them in a block of trailers.
    pub footers: Vec<String>,
    pub trailers: Vec<String>,
}

fn is_breaking_change(paragraph: &str) -> bool {
    paragraph.starts_with("BREAKING CHANGE:")
}

impl MessageParts {
    /// Omits the controller's own trailer and notes.
    pub fn parse(message: &str) -> Self {
        let (subject, rest) = message.trim().split_once('\n').unwrap_or((message.trim(), ""));
        let mut paragraphs: Vec<&str> = rest.split("\n\n").map(|paragraph| paragraph.trim_matches('\n')).collect();
        let mut trailers = Vec::new();
        let has_trailers = |paragraph: &&mut &str| {
            is_breaking_change(paragraph) || TRAILER_REGEX.find(paragraph).is_some_and(|trailer| trailer.start() == 0)
        };
        if let Some(last_paragraph) = paragraphs.last_mut().filter(has_trailers) {
            for trailer in TRAILER_REGEX.find_iter(last_paragraph).collect::<Vec<_>>().into_iter().rev() {
                if trailer.end() < last_paragraph.len() {
                    break;
                }
                trailers.insert(0, trailer.as_str().to_owned());
                *last_paragraph = last_paragraph[..trailer.start()].trim_end();
            }
        }
        trailers.retain(|trailer| !trailer.starts_with(JOB_TRAILER));
        let (footers, paragraphs): (Vec<_>, Vec<_>) = paragraphs.into_iter().partition(|text| is_breaking_change(text));
        let body: Vec<_> = paragraphs.into_iter().take_while(|paragraph| *paragraph != HANDOFF_HEADING).collect();
        Self {
            subject: subject.trim().into(),
            body: body.join("\n\n").trim_matches('\n').into(),
            footers: footers.into_iter().map(String::from).collect(),
            trailers,
        }
    }

    /// The main message comes first. The others are listed in its body, and all footers and trailers are retained.
    pub fn combine(mut messages: Vec<Self>) -> Self {
        let main_index = find_main_subject(messages.iter().map(|message| message.subject.as_str()));
        let mut combined = main_index.map(|index| messages.remove(index)).unwrap_or_default();
        for Self { subject, body, footers, trailers } in messages {
            let list_item = if subject == combined.subject { String::new() } else { format!("* {subject}") };
            let body = if body == combined.body { String::new() } else { body };
            combined.body = join_paragraphs([&combined.body, &list_item, &body]);
            for (entries, new_entries) in [(&mut combined.footers, footers), (&mut combined.trailers, trailers)] {
                let new_entries: Vec<_> = new_entries.into_iter().filter(|entry| !entries.contains(entry)).collect();
                entries.extend(new_entries);
            }
        }
        combined
    }

    /// Limits the size of each part, so that no later truncation removes `job_trailer`.
    pub fn render(&self, notes: &str, job_trailer: &str) -> String {
        let limit_entries = |entries: &[String], max_count, max_chars| {
            entries.iter().take(max_count).map(|entry| text::truncate_chars(entry, max_chars)).collect::<Vec<_>>()
        };
        let mut trailers = limit_entries(&self.trailers, MAX_TRAILER_COUNT, MAX_TRAILER_CHARS);
        trailers.push(job_trailer.into());
        let paragraphs = [
            &text::truncate_chars(&self.subject, MAX_SUBJECT_CHARS),
            &text::truncate_chars(&self.body, MAX_BODY_CHARS),
            notes,
            &limit_entries(&self.footers, MAX_FOOTER_COUNT, MAX_FOOTER_CHARS).join("\n\n"),
            &trailers.join("\n"),
        ];
        join_paragraphs(paragraphs) + "\n"
    }
}

/// Omits empty paragraphs.
pub(super) fn join_paragraphs<const N: usize>(paragraphs: [&str; N]) -> String {
    let paragraphs = paragraphs.into_iter().map(str::trim_end).filter(|paragraph| !paragraph.is_empty());
    paragraphs.collect::<Vec<_>>().join("\n\n")
}
