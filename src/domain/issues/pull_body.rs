//! The body of the loop's pull request. A marker in it has a fingerprint of each part as the loop wrote it, so a user's
//! edit is detected without any stored state.

use super::planner::compute_fingerprint;
use crate::domain::{
    model::{LeaseId, job::PullText},
    text::unrendered::{strip_invisible_chars, strip_unrendered},
};

const START_MARKER: &str = "<!-- loop-tick:status ";
const MARKER_SUFFIX: &str = " -->";
const END_MARKER: &str = "<!-- loop-tick:end -->";
const STATUS_START: &str = "<details>";
pub const CLOSING_KEYWORD: &str = "Closes";
pub const PARTIAL_KEYWORD: &str = "Refs";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TextPart {
    text: String,
    /// Of the text that the loop last wrote.
    fingerprint: String,
}

impl TextPart {
    pub fn new(text: &str) -> Self {
        Self { text: text.trim().into(), fingerprint: compute_fingerprint(&text.trim()) }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_edited(&self) -> bool {
        compute_fingerprint(&self.text) != self.fingerprint
    }

    /// Replaces the text unless a user has edited it. Returns true if it changed.
    pub fn revise(&mut self, text: &str) -> bool {
        let is_changed = !self.is_edited() && self.text != text.trim();
        if is_changed {
            *self = Self::new(text);
        }
        is_changed
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PullBody {
    pub title: TextPart,
    pub description: TextPart,
    /// `Closes #N` or `Refs #N`.
    pub reference: TextPart,
    /// The loop's collapsed part.
    pub status: TextPart,
    /// Identifies the job that last revised the title or description, so that a repeated `finish` has the same result.
    revision_id: String,
    /// What users or other bots have appended.
    suffix: String,
}

impl PullBody {
    pub fn new(title: &str, description: &str, reference: &str, status: &str) -> Self {
        let [title, description, reference, status] = [title, description, reference, status].map(TextPart::new);
        Self { title, description, reference, status, ..Self::default() }
    }

    /// Returns `None` if the loop did not write `body`, or a user has removed its markers.
    pub fn parse(title: &str, body: &str) -> Option<Self> {
        // GitHub's editor saves CRLF.
        let body = format!("\n{}", body.replace("\r\n", "\n"));
        // The last marker counts, because a code block in the description can have one.
        let (description, rest) = body.rsplit_once(&format!("\n{START_MARKER}"))?;
        let (fields, rest) = rest.split_once(MARKER_SUFFIX)?;
        let (rest, suffix) = rest.split_once(&format!("\n{END_MARKER}"))?;
        let (reference, status) = rest.split_at(rest.find(STATUS_START).unwrap_or(rest.len()));
        let mut fields = fields.split_whitespace().map(String::from);
        let mut parse_part = |text: &str| Some(TextPart { text: text.trim().into(), fingerprint: fields.next()? });
        Some(Self {
            title: parse_part(title)?,
            description: parse_part(description)?,
            reference: parse_part(reference)?,
            status: parse_part(status)?,
            revision_id: fields.next().unwrap_or_default(),
            suffix: suffix.into(),
        })
    }

    pub fn render(&self) -> String {
        let Self { title, description, reference, status, revision_id, suffix } = self;
        let fields = [&title.fingerprint, &description.fingerprint, &reference.fingerprint, &status.fingerprint];
        let fields = format!("{} {revision_id}", fields.map(String::as_str).join(" "));
        let marker = format!("{START_MARKER}{}{MARKER_SUFFIX}", fields.trim_end());
        let (description, reference, status) = (&description.text, &reference.text, &status.text);
        format!("{description}\n\n{marker}\n{reference}\n\n{status}\n\n{END_MARKER}{suffix}").trim_start().into()
    }

    pub fn record_revision(&mut self, lease: &LeaseId) {
        self.revision_id = compute_fingerprint(lease);
    }

    pub fn is_revised_by(&self, lease: &LeaseId) -> bool {
        self.revision_id == compute_fingerprint(lease)
    }
}

/// Returns what a prompt shows of a pull request.
pub fn extract_pull_text(title: &str, body: &str) -> PullText {
    let parsed = PullBody::parse(title, body);
    let is_description_edited = parsed.as_ref().is_none_or(|parsed| parsed.description.is_edited());
    let description = parsed.as_ref().map_or(body, |parsed| parsed.description.text());
    let strip_hidden_text = if is_description_edited { strip_unrendered } else { strip_invisible_chars };
    PullText {
        title: strip_invisible_chars(title),
        description: strip_hidden_text(description),
        is_title_edited: parsed.as_ref().is_none_or(|parsed| parsed.title.is_edited()),
        is_description_edited,
        is_partial: parsed.is_some_and(|parsed| parsed.reference.text().starts_with(PARTIAL_KEYWORD)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_body(description: &str) -> PullBody {
        PullBody::new("feat: a", description, "Closes #1", "<details>b</details>")
    }

    #[test]
    fn body_is_unedited_after_crlf_conversion() {
        for description in ["", "One\n\nTwo"] {
            let body = build_body(description);
            assert_eq!(PullBody::parse("feat: a", &body.render().replace('\n', "\r\n")), Some(body));
        }
    }

    #[test]
    fn markers_in_code_block_belong_to_description() {
        let body = build_body(&format!("```\n{}\n```", build_body("c").render()));
        assert_eq!(PullBody::parse("feat: a", &body.render()), Some(body));
    }
}
