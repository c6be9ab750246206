//! What an agent writes to `LOOP_RESULT_FILE`.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::domain::text;

pub const RESULT_FILE_VARIABLE: &str = "LOOP_RESULT_FILE";
pub const MAX_RESULT_FILE_BYTES: u64 = 256 << 10;
/// GitHub's limit is 256, and a squash merge appends the pull request's number.
pub const MAX_TITLE_CHARS: usize = 200;
/// GitHub's limit for a body or a comment is 65,536, which must also hold the controller's own text.
const MAX_BODY_CHARS: usize = 40_000;
const MAX_MESSAGE_CHARS: usize = 8000;
const MAX_LIST_LENGTH: usize = 1000;
const MAX_PROBLEMS: usize = 10;
const MAX_PROBLEM_CHARS: usize = 300;
const KEYS: &str = "status, title, body, commit_message, replies and subtasks";

/// Untrusted. It is empty if the agent wrote no file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentReport {
    pub status: Option<ReportStatus>,
    pub title: Option<String>,
    /// The title of a new pull request if there is no `title`. The controller derives it from the commit subjects.
    pub default_title: Option<String>,
    /// Markdown that describes the whole pull request, or a plan.
    pub body: Option<String>,
    pub commit_message: Option<String>,
    pub replies: Vec<Reply>,
    pub subtasks: Vec<Subtask>,
    /// Why the file, or a key of it, was ignored.
    pub problems: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReportStatus {
    Done,
    /// The work can be merged, but does not resolve the whole issue.
    Partial,
    NoChange,
    NeedsHuman,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The id that the prompt gave a request.
    #[serde(deserialize_with = "deserialize_id")]
    pub id: String,
    pub text: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Subtask {
    pub title: String,
    #[serde(default)]
    pub body: String,
    /// Indexes of the subtasks that this one depends on. They are not validated.
    #[serde(default)]
    pub after: Vec<usize>,
}

/// An agent may write a numeric id without quotes.
fn deserialize_id<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(id) => Ok(id),
        Value::Number(id) => Ok(id.to_string()),
        _ => Err(serde::de::Error::custom("expected a string")),
    }
}

/// Lowercases the keys of every object in `value`, and removes those whose value is `null`.
fn normalize_keys(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(normalize_keys).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(fields.map(|(key, value)| (key.trim().to_lowercase(), normalize_keys(value))).collect())
        }
        value => value,
    }
}

fn parse_value<T: DeserializeOwned>(value: Value, field: &mut T) -> Result<(), String> {
    serde_path_to_error::deserialize(value).map(|parsed| *field = parsed).map_err(|error| error.to_string())
}

impl AgentReport {
    pub fn from_problem(problem: String) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }

    /// An invalid key is recorded in `problems`, and does not affect the others.
    pub fn parse(json: &str) -> Self {
        let json = json.trim_start_matches('\u{feff}').trim();
        let mut report = match serde_json::from_str(json).map(normalize_keys) {
            _ if json.is_empty() => Self::default(),
            Ok(Value::Object(fields)) => Self::from_fields(fields),
            Ok(_) => Self::from_problem("the file is not a JSON object".into()),
            Err(error) => Self::from_problem(format!("the file is not valid JSON: {error}")),
        };
        // A syntax error must not make partial work close its issue.
        let mentions_partial = || json.to_lowercase().replace(char::is_whitespace, "").contains(r#""status":"partial"#);
        if report.status.is_none() && !report.problems.is_empty() && mentions_partial() {
            report.status = Some(ReportStatus::Partial);
        }
        report
    }

    fn from_fields(fields: Map<String, Value>) -> Self {
        let mut report = Self::default();
        for (key, value) in fields {
            let result = match (key.replace(['-', '_'], "").as_str(), value) {
                ("status", Value::String(status)) => {
                    parse_value(status.trim().to_lowercase().replace(['_', ' '], "-").into(), &mut report.status)
                }
                ("status", _) => Err("expected a string".into()),
                ("title", value) => parse_value(value, &mut report.title),
                ("body", value) => parse_value(value, &mut report.body),
                ("commitmessage", value) => parse_value(value, &mut report.commit_message),
                ("replies", value) => parse_value(value, &mut report.replies),
                ("subtasks", value) => parse_value(value, &mut report.subtasks),
                _ => Err(format!("the keys are {KEYS}")),
            };
            report.problems.extend(result.err().map(|reason| format!("the key {key:?} is invalid: {reason}")));
        }
        report
    }

    /// Applies `redact` to every text, removes control characters and then limits its length. Blank values become `None`.
    pub fn sanitize(&mut self, redact: &dyn Fn(&str) -> String) {
        let sanitize_text = |value: &str, max_chars| {
            let value = value.replace("\r\n", "\n").replace('\r', "\n");
            let value = text::strip_control_chars(&anstream::adapter::strip_str(&value).to_string());
            text::truncate_chars(redact(&value).trim(), max_chars)
        };
        let sanitize_title = |title: &str| text::to_single_line(&sanitize_text(title, MAX_TITLE_CHARS));
        let is_present = |value: &String| !value.is_empty();
        for title in [&mut self.title, &mut self.default_title] {
            *title = title.as_deref().map(sanitize_title).filter(is_present);
        }
        for (value, max_chars) in [(&mut self.body, MAX_BODY_CHARS), (&mut self.commit_message, MAX_MESSAGE_CHARS)] {
            *value = value.as_deref().map(|value| sanitize_text(value, max_chars)).filter(is_present);
        }
        self.replies.truncate(MAX_LIST_LENGTH);
        for reply in &mut self.replies {
            (reply.id, reply.text) = (sanitize_title(&reply.id), sanitize_text(&reply.text, MAX_MESSAGE_CHARS));
        }
        self.replies.retain(|reply| is_present(&reply.text));
        self.subtasks.truncate(MAX_LIST_LENGTH);
        for subtask in &mut self.subtasks {
            (subtask.title, subtask.body) =
                (sanitize_title(&subtask.title), sanitize_text(&subtask.body, MAX_BODY_CHARS));
        }
        self.problems.truncate(MAX_PROBLEMS);
        for problem in &mut self.problems {
            *problem = text::to_single_line(&sanitize_text(problem, MAX_PROBLEM_CHARS));
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns the text of the reply to the request `id`.
    pub fn find_reply(&self, id: &str) -> Option<&str> {
        self.replies.iter().rfind(|reply| reply.id == id).map(|reply| reply.text.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_mark_line_endings_and_letter_case_are_accepted() {
        let mut report = AgentReport::parse(
            "\u{feff}{\r\n\"Status\": \" Needs_Human\", \"commitMessage\": \"a\\r\\n\\r\\nb\", \"title\": \" \", \
             \"body\": null, \"replies\": [{\"ID\": 7, \"text\": \"c\"}]}\r\n",
        );
        report.sanitize(&str::to_owned);
        let expected = AgentReport {
            status: Some(ReportStatus::NeedsHuman),
            commit_message: Some("a\n\nb".into()),
            replies: vec![Reply { id: "7".into(), text: "c".into() }],
            ..AgentReport::default()
        };
        assert_eq!(report, expected);
    }

    #[test]
    fn invalid_key_is_named_and_other_keys_are_kept() {
        let report = AgentReport::parse(r#"{"title": "a", "description": "b", "subtasks": [{"title": 1}]}"#);
        assert_eq!((report.title.as_deref(), report.subtasks.len()), (Some("a"), 0));
        assert!(report.problems[0].contains("\"description\" is invalid: the keys are"), "{report:?}");
        assert!(report.problems[1].contains("\"subtasks\" is invalid: [0].title"), "{report:?}");
    }

    #[test]
    fn partial_status_survives_a_syntax_error() {
        let report = AgentReport::parse(r#"{"status": "partial", "title": "a",}"#);
        assert_eq!((report.status, report.title, report.problems.len()), (Some(ReportStatus::Partial), None, 1));
    }

    #[test]
    fn escape_sequences_are_removed() {
        let mut report = AgentReport::parse(r#"{"body": "\u001b[32mok\u001b[0m\n\tb"}"#);
        report.sanitize(&str::to_owned);
        assert_eq!(report.body.as_deref(), Some("ok\n\tb"));
    }

    #[test]
    fn text_is_redacted_before_truncation() {
        let mut report = AgentReport { title: Some(format!("{}SECRET", "a".repeat(196))), ..AgentReport::default() };
        report.sanitize(&|text| text.replace("SECRET", "[redacted]"));
        assert!(report.title.is_some_and(|title| title.ends_with("a[re…")));
    }
}
