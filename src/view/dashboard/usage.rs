//! The usage windows, with the same data as `loop usage`.

use serde::Serialize;

use super::{Badge, Severity, format_age};
use crate::{
    app::dashboard::{AccountData, DashboardData},
    domain::{
        brake::{BrakeDecision, UsageSource, UsageWindow, WindowStatus},
        model::{Percent, time},
    },
};

#[derive(Serialize)]
pub(super) struct UsageView {
    account: &'static str,
    badge: Badge,
    #[serde(rename = "why")]
    explanation: String,
    windows: [WindowView; 2],
}

#[derive(Serialize)]
struct WindowView {
    name: String,
    percent: Option<Percent>,
    #[serde(rename = "shown")]
    percent_text: String,
    note: String,
    #[serde(rename = "tone")]
    severity: Severity,
    brake_at: Percent,
    hard_at: Percent,
}

impl UsageView {
    /// Returns `None` if there are no usage windows, as with API billing.
    pub fn new(account: &AccountData, data: &DashboardData) -> Option<Self> {
        let usage = account.usage.as_ref().ok()?;
        let window_statuses = [usage.five_hour, usage.seven_day];
        let has_readings =
            usage.source != UsageSource::Unknown || usage.seven_day.is_some() || !account.samples.is_empty();
        let badge = match (usage.decision, usage.source) {
            (BrakeDecision::Stop { .. }, _) => Badge::new(Severity::Error, "stop"),
            (BrakeDecision::WindDown { .. }, _) => Badge::new(Severity::Warn, "wind down"),
            (BrakeDecision::Go, UsageSource::Unknown) => Badge::new(Severity::Dim, "no reading"),
            (BrakeDecision::Go, _) => Badge::new(Severity::Success, "go"),
        };
        let windows = [0, 1].map(|index| build_window_view(UsageWindow::ALL[index], window_statuses[index], data));
        (has_readings || account.meters_usage).then(|| Self {
            account: account.name,
            badge,
            explanation: usage.to_string(),
            windows,
        })
    }
}

fn build_window_view(window: UsageWindow, window_status: Option<WindowStatus>, data: &DashboardData) -> WindowView {
    let brake = &data.config.brake;
    let (percent, brake_at) = (
        window_status.map(|status| status.reading.percent),
        window_status.map_or(brake.brake_at, |status| status.brake_at.percent),
    );
    let format_note = |WindowStatus { reading, .. }| {
        format!(
            "resets in {}; read {}",
            time::format_duration(reading.resets_at - data.machine_now),
            format_age(data.machine_now - reading.seen_at)
        )
    };
    WindowView {
        name: window.to_string(),
        percent,
        percent_text: percent.map_or("no reading".into(), |percent| percent.to_string()),
        note: window_status.map(format_note).unwrap_or_default(),
        severity: match percent {
            None => Severity::Dim,
            Some(percent) if percent >= brake.hard_at => Severity::Error,
            Some(percent) if percent >= brake_at => Severity::Warn,
            Some(_) => Severity::Normal,
        },
        brake_at,
        hard_at: brake.hard_at,
    }
}
