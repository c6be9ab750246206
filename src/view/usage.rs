//! Terminal output for the usage windows and the brake.

use std::collections::BTreeMap;

use anstyle::Style;
use chrono::TimeDelta;
use serde::Serialize;
use serde_json::Value;

use super::terminal::{BOLD, DIM, ERROR, SUCCESS, WARN, apply_style, render_bar};
use crate::{
    app::usage::SessionUsage,
    domain::{
        brake::{BrakeDecision, BrakeStatus, UsageSource, UsageWindow, WindowStatus},
        config::AgentKind,
        model::{Time, TimeZone, Usd, time},
        text,
    },
    storage::account::{LoopState, RawUsageSample, UsageRecord},
};

const BAR_WIDTH: usize = 24;
/// The status line shows the loop state's age after the first threshold, and hides the state after the second.
const LOOP_STATE_AGE_THRESHOLDS: [TimeDelta; 2] = [TimeDelta::minutes(30), TimeDelta::days(1)];

fn format_decision(decision: BrakeDecision) -> String {
    match decision {
        BrakeDecision::Go => apply_style(SUCCESS, "go"),
        BrakeDecision::WindDown { .. } => apply_style(WARN, "wind down"),
        BrakeDecision::Stop { .. } => apply_style(ERROR, "stop"),
    }
}

fn get_window_style(window_status: &WindowStatus) -> Style {
    if window_status.reading.percent >= window_status.brake_at.percent { WARN } else { SUCCESS }
}

/// `5h 42% (3h 10m) · 7d 18% (4d 2h) · brake: go · loop: idle`
pub fn render_status_line(usage: &BrakeStatus, state: Option<&LoopState>, is_guarded: bool, now: Time) -> String {
    let format_window = |name: &str, window_status: Option<WindowStatus>| match window_status {
        None => format!("{name} {}", apply_style(DIM, "?")),
        Some(window_status) => {
            let remaining = format_args!("({})", time::format_duration(window_status.reading.resets_at - now));
            format!(
                "{name} {} {}",
                apply_style(get_window_style(&window_status), window_status.reading.percent),
                apply_style(DIM, remaining)
            )
        }
    };
    let brake = match (usage.decision.until(), usage.source) {
        (Some(until), _) => format!("{} for {}", format_decision(usage.decision), time::format_duration(until - now)),
        (None, UsageSource::Unknown) => "no reading".into(),
        (None, _) => format_decision(usage.decision),
    };
    let estimated = if usage.source == UsageSource::Estimated { " (estimated)" } else { "" };
    let mut parts = vec![
        format_window("5h", usage.five_hour),
        format_window("7d", usage.seven_day),
        format!("brake: {brake}{estimated}"),
    ];
    parts.extend(is_guarded.then(|| "guarded".into()));
    let [show_age_after, hide_after] = LOOP_STATE_AGE_THRESHOLDS;
    parts.extend(state.filter(|state| now - state.timestamp < hide_after).map(|state| {
        let age = if now - state.timestamp < show_age_after {
            String::new()
        } else {
            format!(" ({} ago)", time::format_duration(now - state.timestamp))
        };
        format!("loop: {}{age}", text::to_single_line(&state.line))
    }));
    parts.join(" · ")
}

pub fn render_panels(accounts: &[SessionUsage]) -> String {
    let has_titles = accounts.iter().any(|account| account.agent_kind == AgentKind::Codex);
    let render_titled_panel = |account: &SessionUsage| {
        let title = apply_style(DIM, format_args!("{} account", account.agent_kind.account_name()));
        if has_titles { format!("{title}\n{}", render_panel(account)) } else { render_panel(account) }
    };
    accounts.iter().map(render_titled_panel).collect::<Vec<_>>().join("\n\n")
}

fn render_panel(session_usage: &SessionUsage) -> String {
    let SessionUsage { status: ref usage, ref policy, now, agent_kind } = *session_usage;
    let format_window_row = |window: UsageWindow, window_status: Option<WindowStatus>| {
        let name = apply_style(BOLD, format_args!("{window:<9}"));
        let Some(window_status @ WindowStatus { reading, brake_at }) = window_status else {
            return format!("{name}  {}  no reading", render_bar(0.0, 100.0, BAR_WIDTH));
        };
        let detail = format!(
            "winds down at {} ({}), stops at {}; read {} ago",
            brake_at.percent,
            brake_at.key,
            policy.brake.hard_at,
            time::format_duration(now - reading.seen_at)
        );
        format!(
            "{name}  {}  {:>4}  resets {} (in {})\n{:11}{}",
            apply_style(get_window_style(&window_status), render_bar(reading.percent.into(), 100.0, BAR_WIDTH)),
            reading.percent,
            time::format_local_time(reading.resets_at, policy.timezone),
            time::format_duration(reading.resets_at - now),
            "",
            apply_style(DIM, detail),
        )
    };
    let mut lines = vec![
        format_window_row(UsageWindow::FiveHour, usage.five_hour),
        format_window_row(UsageWindow::SevenDay, usage.seven_day),
        String::new(),
    ];
    if usage.source == UsageSource::Unknown && agent_kind != AgentKind::Codex {
        lines.push(usage.to_string());
        lines.push(apply_style(
            DIM,
            "Readings come from Claude Code's status line (`loop install`) and from the loop's own jobs.",
        ));
    } else {
        lines.push(format!("Brake: {}. {usage}", format_decision(usage.decision)));
    }
    lines.join("\n")
}

/// The output of `loop usage --json`.
#[derive(Serialize)]
pub struct AccountsJson {
    #[serde(flatten)]
    first_account: Option<UsageJson>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    other_accounts: BTreeMap<AgentKind, UsageJson>,
}

impl AccountsJson {
    pub fn new(accounts: &[SessionUsage]) -> Self {
        let mut entries = accounts.iter().map(|account| (account.agent_kind, UsageJson::new(&account.status)));
        Self { first_account: entries.next().map(|(_, usage)| usage), other_accounts: entries.collect() }
    }
}

#[derive(Serialize)]
pub struct UsageJson {
    decision: &'static str,
    resume_at: Option<Time>,
    five_hour: Option<WindowStatus>,
    seven_day: Option<WindowStatus>,
    #[serde(rename = "basis")]
    source: UsageSource,
    #[serde(rename = "why")]
    explanation: String,
    #[serde(rename = "key")]
    config_key: Option<&'static str>,
    #[serde(rename = "blind_usd_spent")]
    unmetered_cost: Usd,
}

impl UsageJson {
    pub fn new(usage: &BrakeStatus) -> Self {
        Self {
            decision: usage.decision.name(),
            resume_at: usage.decision.until(),
            five_hour: usage.five_hour,
            seven_day: usage.seven_day,
            source: usage.source,
            explanation: usage.to_string(),
            config_key: usage.config_key(),
            unmetered_cost: usage.unmetered_cost,
        }
    }
}

/// Parses `sample` as JSON. A truncated sample is not valid JSON and is returned as a string.
fn parse_sample(sample: &RawUsageSample) -> Value {
    serde_json::from_str(&sample.json).unwrap_or_else(|_| sample.json.as_str().into())
}

/// The output of `loop usage --discover --json`.
#[derive(Serialize)]
pub struct RawSamplesJson {
    status_line: Option<StatusLineSampleJson>,
    stream: Option<StreamSampleJson>,
}

#[derive(Serialize)]
struct StatusLineSampleJson {
    seen_at: Time,
    rate_limits: Value,
}

#[derive(Serialize)]
struct StreamSampleJson {
    seen_at: Time,
    rate_limit_info: Value,
}

impl RawSamplesJson {
    pub fn new(UsageRecord { status_line, stream, .. }: &UsageRecord) -> Self {
        Self {
            status_line: status_line
                .as_ref()
                .map(|sample| StatusLineSampleJson { seen_at: sample.timestamp, rate_limits: parse_sample(sample) }),
            stream: stream
                .as_ref()
                .map(|sample| StreamSampleJson { seen_at: sample.timestamp, rate_limit_info: parse_sample(sample) }),
        }
    }
}

pub fn render_raw_samples(record: &UsageRecord, zone: TimeZone) -> String {
    let sources =
        [("Status line", "rate_limits", &record.status_line), ("Headless stream", "rate_limit_info", &record.stream)];
    let mut lines = Vec::new();
    for (source, root, sample) in sources {
        let local_time =
            sample.as_ref().map_or("nothing seen yet".into(), |sample| time::format_local_time(sample.timestamp, zone));
        lines.push(format!("{}: {local_time}", apply_style(BOLD, source)));
        sample.iter().for_each(|sample| flatten_fields(root, &parse_sample(sample), &mut lines));
    }
    lines.join("\n")
}

fn flatten_fields(path: &str, value: &Value, lines: &mut Vec<String>) {
    match value.as_object().filter(|fields| !fields.is_empty()) {
        Some(fields) => fields.iter().for_each(|(name, value)| flatten_fields(&format!("{path}.{name}"), value, lines)),
        None => lines.push(format!("  {}", text::to_single_line(&format!("{path} = {value}")))),
    }
}
