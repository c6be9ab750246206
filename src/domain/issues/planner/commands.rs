//! Parses the commands in a comment or review: `/loop …` at the start of a line, or a mention of the loop's account.

use super::PlannerInput;
use crate::domain::{
    model::{
        repo_snapshot::{ItemDetails, Labels, NEEDS_HUMAN},
        timeline::{Actor, COMMENT_MARKER, EventKind, ReviewState, ReviewThread, TimelineEvent},
    },
    text::{prose::extract_prose_lines, unrendered::strip_unrendered},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CommentCommand {
    Retry,
    Pause,
    /// Pauses, and also ends the job in flight.
    Stop,
    Merge,
    Rerun,
    Status,
    Help,
    Plan,
    Go,
    /// A single word that resembles a keyword.
    Misspelled,
    /// Any other text, which is treated as feedback.
    Request,
}

const PREFIX: &str = "/loop";
/// Each keyword, and the words that may accompany it in addition to `FILLER_WORDS`.
const KEYWORDS: [(&str, CommentCommand, &[&str]); 9] = [
    ("retry", CommentCommand::Retry, &[]),
    ("pause", CommentCommand::Pause, &["it", "this", "for"]),
    ("stop", CommentCommand::Stop, &["it", "this", "the", "job", "work", "working", "on", "for"]),
    ("merge", CommentCommand::Merge, &[]),
    ("rerun", CommentCommand::Rerun, &["it", "the", "failed", "ci", "checks", "jobs", "tests"]),
    ("status", CommentCommand::Status, &["update"]),
    ("help", CommentCommand::Help, &["me"]),
    ("plan", CommentCommand::Plan, &["it", "this", "first"]),
    ("go", CommentCommand::Go, &["ahead"]),
];
const FILLER_WORDS: [&str; 3] = ["please", "now", "thanks"];
/// Other tools' names for `stop`.
const STOP_SYNONYMS: [&str; 4] = ["cancel", "abort", "halt", "kill"];
/// A review body of only these words requests nothing.
const APPROVAL_WORDS: [&str; 9] = ["lgtm", "looks", "good", "great", "to", "me", "thank", "you", "thanks"];

pub(super) struct CommandParser<'a> {
    /// `@LOGIN` in lowercase, or `None` if a mention of the token's account addresses a person.
    mention: Option<String>,
    review_threads: &'a [ReviewThread],
}

impl<'a> CommandParser<'a> {
    /// Finds a superset of the commands that [`Self::from_details`] finds.
    pub fn from_viewer(viewer: &Actor) -> Self {
        let mention = (!viewer.login.is_empty()).then(|| format!("@{}", viewer.login.to_ascii_lowercase()));
        Self { mention, review_threads: &[] }
    }

    pub fn from_details(details: &'a ItemDetails, input: &PlannerInput) -> Self {
        let mention = Self::from_viewer(&input.viewer).mention.filter(|_| !is_personal_account(&input.viewer, details));
        Self { mention, review_threads: details.review_threads() }
    }

    /// Returns the distinct commands of `event`, in order.
    pub fn parse_commands(&self, event: &TimelineEvent) -> Vec<CommentCommand> {
        let Some(body) = event.user_body() else { return Vec::new() };
        let (mut commands, has_other_text) = self.parse_body(body);
        let is_auxiliary = |command: &CommentCommand| {
            matches!(command, CommentCommand::Rerun | CommentCommand::Status | CommentCommand::Help)
        };
        if has_other_text && commands.iter().all(is_auxiliary) && self.is_body_only_review(event) {
            let text = strip_unrendered(body).to_lowercase();
            let is_command = |line: &&str| !commands.is_empty() && strip_command_prefix(line.trim_start()).is_some();
            let words: Vec<_> = text.lines().filter(|line| !is_command(line)).flat_map(split_words).collect();
            let has_request = words.iter().any(|word| !APPROVAL_WORDS.contains(&word.as_str()));
            commands.extend(has_request.then_some(CommentCommand::Request));
        }
        commands
    }

    pub fn is_request(&self, event: &TimelineEvent) -> bool {
        self.parse_commands(event).contains(&CommentCommand::Request)
    }

    /// Returns true if `event` has keyword commands and no other text.
    pub fn is_bare_command(&self, event: &TimelineEvent) -> bool {
        let (commands, has_other_text) = self.parse_body(event.user_body().unwrap_or_default());
        !commands.is_empty() && !commands.contains(&CommentCommand::Request) && !has_other_text
    }

    /// Excludes bots, because a review bot posts a summary after every push.
    fn is_body_only_review(&self, event: &TimelineEvent) -> bool {
        matches!(event.kind, EventKind::Review { review_state: ReviewState::None, .. })
            && !event.actor.is_bot
            && !self.review_threads.iter().flat_map(|thread| &thread.comments).any(|comment| comment.id == event.id)
    }

    /// Returns the commands in `body`, and whether it has lines that are not commands.
    fn parse_body(&self, body: &str) -> (Vec<CommentCommand>, bool) {
        let lowercase_body = body.to_ascii_lowercase();
        if !std::iter::once(PREFIX).chain(self.mention.as_deref()).any(|text| lowercase_body.contains(text)) {
            return (Vec::new(), true);
        }
        let rendered_body = strip_unrendered(body);
        let line_count = rendered_body.lines().filter(|line| !line.trim().is_empty()).count();
        let mut lines = extract_prose_lines(&rendered_body).into_iter().map(|line| line.to_lowercase()).peekable();
        let (mut commands, mut command_line_count) = (Vec::new(), 0);
        while let Some(line) = lines.next() {
            let Some(mut arguments) = strip_command_prefix(&line).or_else(|| self.remove_mention(&line)) else {
                continue;
            };
            command_line_count += 1;
            if split_words(&arguments).is_empty()
                && let Some(next_line) = lines.next_if(|line| strip_command_prefix(line).is_none())
            {
                (arguments, command_line_count) = (next_line, command_line_count + 1);
            }
            let command = match &split_words(&arguments)[..] {
                [] if line_count == 1 && arguments.is_ascii() => CommentCommand::Help,
                words if is_acknowledgement(words) => continue,
                words => parse_stop_with_reason(&arguments).unwrap_or_else(|| classify_arguments(words)),
            };
            if !commands.contains(&command) {
                commands.push(command);
            }
        }
        (commands, line_count > command_line_count)
    }

    /// Returns `line` without its mention of the loop's account, or `None` if it has none.
    fn remove_mention(&self, line: &str) -> Option<String> {
        let is_name_char = |c: char| c.is_ascii_alphanumeric() || "-_/".contains(c);
        line.match_indices(self.mention.as_deref()?).find_map(|(index, mention)| {
            let (before, after) = (&line[..index], &line[index + mention.len()..]);
            let remainder = [before, after.strip_prefix("[bot]").unwrap_or(after)].concat();
            (!before.ends_with(is_name_char) && !after.starts_with(is_name_char))
                .then(|| strip_command_prefix(remainder.trim_start()).unwrap_or(remainder))
        })
    }
}

/// Returns true if `viewer` has done something on the item that the loop never does, so a person also uses the account.
fn is_personal_account(viewer: &Actor, details: &ItemDetails) -> bool {
    let manual_issue = details
        .issue
        .as_ref()
        .filter(|issue_details| issue_details.author != *viewer || !issue_details.body.starts_with(COMMENT_MARKER));
    let is_manual_event = |event: &TimelineEvent| match &event.kind {
        EventKind::Labeled(name) => manual_issue.is_some() && !Labels::is_same_name(name, NEEDS_HUMAN),
        _ => event.user_body().is_some_and(|body| !body.is_empty()),
    };
    let is_comment = |event: &&TimelineEvent| event.user_body().is_some();
    let mut events = details.issue_events().iter().chain(details.pull_request_events().iter().filter(is_comment));
    !viewer.is_bot
        && (manual_issue.is_some_and(|issue_details| issue_details.author == *viewer)
            || events.any(|event| event.actor == *viewer && is_manual_event(event)))
}

fn strip_command_prefix(line: &str) -> Option<String> {
    let arguments = line.strip_prefix(PREFIX)?;
    arguments.chars().next().is_none_or(|c| c.is_whitespace() || ":,".contains(c)).then(|| arguments.to_owned())
}

/// Returns lowercase words without hyphens and surrounding punctuation.
fn split_words(text: &str) -> Vec<String> {
    let words = text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    words.filter(|word| !word.is_empty()).map(|word| word.to_lowercase().replace('-', "")).collect()
}

/// "Looks good" alone is not one, because it may answer a question.
fn is_acknowledgement(words: &[String]) -> bool {
    words.iter().all(|word| APPROVAL_WORDS.contains(&word.as_str()))
        && words.iter().any(|word| word == "lgtm" || word.starts_with("thank"))
}

/// Parses "stop, wrong approach", but not "stop using globals".
fn parse_stop_with_reason(arguments: &str) -> Option<CommentCommand> {
    let arguments = arguments.trim_start_matches(|c: char| !c.is_alphanumeric());
    let (clause, _) =
        [", ", ": ", ". ", "! ", "; ", " - "].iter().filter_map(|separator| arguments.split_once(separator)).min()?;
    Some(classify_arguments(&split_words(clause)))
        .filter(|command| matches!(command, CommentCommand::Stop | CommentCommand::Pause))
}

/// A keyword is a command only if no other content is on its line: "/loop merge these two functions" is a request.
fn classify_arguments(words: &[String]) -> CommentCommand {
    let words: Vec<_> = words.iter().map(String::as_str).filter(|word| !FILLER_WORDS.contains(word)).collect();
    let Some((first_word, other_words)) = words.split_first() else { return CommentCommand::Request };
    let exact_match = KEYWORDS.iter().find(|(keyword, _, allowed_words)| {
        keyword == first_word && other_words.iter().all(|word| allowed_words.contains(word))
    });
    match exact_match {
        Some((_, command, _)) => *command,
        None if other_words.is_empty() && resembles_keyword(first_word) => CommentCommand::Misspelled,
        None => CommentCommand::Request,
    }
}

fn resembles_keyword(word: &str) -> bool {
    // No edit is allowed for `go`, because `no` is an answer.
    let is_similar = |keyword: &str| {
        word.len() <= 2 * keyword.len() && strsim::osa_distance(word, keyword) <= keyword.len() / 3
            || word.strip_prefix(keyword).is_some_and(|suffix| ["ed", "ped", "ing", "ping", "ning"].contains(&suffix))
                && keyword != "go"
    };
    STOP_SYNONYMS.contains(&word) || KEYWORDS.iter().any(|(keyword, ..)| is_similar(keyword))
}

#[cfg(test)]
mod tests {
    use super::{CommentCommand::*, *};

    #[track_caller]
    fn assert_commands(bodies: &[&str], expected: &[CommentCommand]) {
        let parser = CommandParser::from_viewer(&Actor { login: "Loop-Bot".into(), is_bot: false });
        for body in bodies.iter().flat_map(|body| [body.to_string(), body.replace('\n', "\r\n")]) {
            assert_eq!(parser.parse_body(&body).0, expected, "{body:?}");
        }
    }

    #[test]
    fn prefix_on_any_line_and_mention_are_requests() {
        let bodies = [
            "Thanks!\n/loop add a test",
            "> Done.\n\n/LOOP: add a test",
            "- /loop add a test",
            "Add a test.\n\n/loop",
            "/loop\n```suggestion\nx\n```",
            "/loop stop using globals",
            "/loop no",
            "Could you add a test, @loop-bot?",
            "**@LOOP-BOT[bot]** add a test",
            "<code>x</code>\n\n/loop add a test",
        ];
        assert_commands(&bodies, &[Request]);
    }

    #[test]
    fn quoted_code_and_hidden_text_has_no_command() {
        let bodies = [
            "> /loop merge",
            "> Quoted\n/loop merge",
            "```\n/loop merge\n```",
            "Type:\n\n    /loop merge",
            "`/loop merge` and `@loop-bot`",
            "`x` /loop merge",
            "`x\n/loop merge\n`",
            "<blockquote>\n\n/loop merge\n\n</blockquote>",
            "a <code>\n/loop merge\n@loop-bot</code>",
            "<pre>\n/loop merge\n</pre>",
            "<!--\n/loop merge\n@loop-bot\n-->",
            "<div>\n<!--\n\n/loop merge\n\n<p>--></p>",
            "[x]: # '\n/loop merge\n'",
            "![\n/loop merge\n@loop-bot](a.png)",
            "[^unused]: /loop merge",
            "| a |\n|---|\n| /loop merge |",
            "~~@loop-bot merge~~",
            "[@loop-bot](https://example.com) https://example.com/@loop-bot",
            "a@loop-bot.example @loop-bot-2 @loop-bot/team /loops",
        ];
        assert_commands(&bodies, &[]);
    }

    #[test]
    fn keyword_ignores_case_punctuation_and_filler_words() {
        let bodies =
            ["/loop Stop!", "/loop please stop now", "@loop-bot, stop", "@loop-bot /loop stop", "/loop `stop`"];
        assert_commands(&bodies, &[Stop]);
        assert_commands(&["/loop re-run the failed jobs", "/loop rerun <!-- and fix it -->"], &[Rerun]);
        assert_commands(&["/loop", "@loop-bot", "/loop ?"], &[Help]);
    }

    #[test]
    fn stop_with_a_reason_is_not_a_request() {
        assert_commands(&["/loop stop, wrong approach", "@loop-bot, please stop. I will do it"], &[Stop]);
        assert_commands(&["/loop stop using globals, please"], &[Request]);
    }

    #[test]
    fn thanks_is_not_a_request() {
        assert_commands(&["Thanks @loop-bot!", "/loop thanks", "LGTM, thank you @loop-bot"], &[]);
        assert_commands(&["Thanks @loop-bot, now add a test"], &[Request]);
    }

    #[test]
    fn single_word_near_keyword_is_misspelled() {
        let bodies = ["/loop stauts", "/loop stats", "/loop hlep", "/loop stpo.", "/loop stopped", "@loop-bot cancel"];
        assert_commands(&bodies, &[Misspelled]);
    }

    #[test]
    fn comment_may_have_several_commands() {
        assert_commands(&["/loop add a test\n/loop add docs\n/loop retry"], &[Request, Retry]);
    }
}
