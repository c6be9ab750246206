//! Formats the tick's decisions and its changes on GitHub as a transcript.

use std::{collections::BTreeMap, fmt::Display};

use crate::support::github::{ApiRequest, EventKind, FakeGitHub, FakeItem, LOOP_LOGIN};
use anstyle::Style;
use loop_tick::{
    app::verdict,
    domain::{
        issues::planner::{StopCode, TickPlan},
        model::TimeZone,
        text,
    },
    tick::format_verdict_lines,
    view::terminal::{BOLD, DIM, SUCCESS, WARN, apply_style},
};
use textwrap::{Options, WordSplitter::NoHyphenation};

const LINE_WIDTH_CHARS: usize = 80;
const MARGIN_CHARS: usize = 17;

pub struct Transcript {
    pub lines: Vec<String>,
    github: FakeGitHub,
    day: String,
    minute: String,
    /// The number of events already logged, by item number.
    logged_event_counts: BTreeMap<u64, usize>,
    last_reason: Option<StopCode>,
    /// The number of suppressed ticks (same verdict as the previous tick, no writes) and their total request count.
    suppressed_counts: (usize, usize),
}

impl Transcript {
    pub fn new(github: &FakeGitHub) -> Self {
        let (lines, day, minute, logged_event_counts, last_reason, suppressed_counts) = Default::default();
        Self { lines, github: github.clone(), day, minute, logged_event_counts, last_reason, suppressed_counts }
    }

    pub fn log_line(&mut self, actor: &str, style: Style, message: impl Display) {
        self.flush_suppressed_ticks();
        let [day, minute] = ["%A", "%H:%M"].map(|format| self.github.now().format(format).to_string());
        if std::mem::replace(&mut self.day, day.clone()) != day {
            self.lines.push(format!("\n{}", apply_style(BOLD, day)));
        }
        let is_new_minute = std::mem::replace(&mut self.minute, minute.clone()) != minute;
        let mut margin = format!("  {:5}  {actor:6}  ", if is_new_minute { &minute } else { "" });
        for line in textwrap::wrap(
            &message.to_string(),
            Options::new(LINE_WIDTH_CHARS - MARGIN_CHARS).word_splitter(NoHyphenation),
        ) {
            let margin = std::mem::replace(&mut margin, " ".repeat(MARGIN_CHARS));
            self.lines.push(apply_style(DIM, margin) + &apply_style(style, line));
        }
    }

    pub fn flush_suppressed_ticks(&mut self) {
        let (ticks, requests) = std::mem::take(&mut self.suppressed_counts);
        if ticks > 0 {
            let (ticks, requests) = (text::pluralize(ticks, "more tick"), text::pluralize(requests, "request"));
            self.lines.push(apply_style(DIM, format_args!("{:MARGIN_CHARS$}... {ticks}: {requests}, no write", "")));
        }
    }

    pub fn log_verdict(&mut self, plan: &TickPlan, requests: &[ApiRequest]) {
        let stop = plan.verdict.stop_reason();
        let reason = stop.map(|stop| stop.code);
        let is_repeat = std::mem::replace(&mut self.last_reason, reason) == reason && stop.is_some();
        if is_repeat && !requests.iter().any(|request| request.is_write) {
            self.suppressed_counts = (self.suppressed_counts.0 + 1, self.suppressed_counts.1 + requests.len());
        } else if !is_repeat {
            let style = match reason {
                None => SUCCESS,
                Some(StopCode::Waiting | StopCode::Idle) => Style::new(),
                Some(_) => WARN,
            };
            self.log_line("tick", style, format_verdict_lines(&plan.verdict).join(", "));
            if let Some(stop) = stop {
                let explanation = verdict::format_stop_reason(stop, TimeZone::UTC);
                self.log_line("", DIM, explanation.split(" (`loop status` lists").next().unwrap_or_default());
            }
        }
    }

    /// Logs the loop's GitHub events since the previous call.
    pub fn log_github_events(&mut self) {
        let items: Vec<_> = self.github.repo().items.values().cloned().collect();
        for item in &items {
            let messages = match self.logged_event_counts.insert(item.number, item.events.len()) {
                None if item.author == LOOP_LOGIN => vec![describe_new_item(item)],
                logged_count => {
                    let events =
                        item.events[logged_count.unwrap_or(0)..].iter().filter(|event| event.actor == LOOP_LOGIN);
                    events.filter_map(|event| describe_event(item, &event.kind)).collect()
                }
            };
            messages.into_iter().for_each(|message| self.log_line("GitHub", Style::new(), message));
        }
    }
}

/// Approximates GitHub's rendering: removes bold markers and abbreviates commit ids.
fn render_markdown(markdown: &str) -> String {
    let commit_pattern = regex_lite::Regex::new("([0-9a-f]{7})[0-9a-f]{33}").expect("the pattern is a valid regex");
    commit_pattern.replace_all(markdown, "$1").replace("**", "")
}

fn describe_new_item(item: &FakeItem) -> String {
    format!(
        "new {} #{}: {}",
        if item.pull_request.is_some() { "pull request" } else { "issue" },
        item.number,
        item.title
    )
}

fn describe_event(item: &FakeItem, kind: &EventKind) -> Option<String> {
    let number = item.number;
    Some(match kind {
        // Skip the first line, which is the deduplication marker.
        EventKind::Comment(body) => format!("comment on #{number}: \"{}\"", render_markdown(body.lines().nth(1)?)),
        EventKind::Labeled(label) => format!("#{number} is labelled `{label}`"),
        EventKind::Closed if item.is_merged() => {
            format!("#{number} is merged, which closes #{}", item.pull_request().closing_issues[0])
        }
        _ => return None,
    })
}
