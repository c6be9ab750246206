//! The `tracing` subscriber. It redacts every event and writes it to stderr.
//!
//! `error!`, `warn!` and `info!` are lines for users, and are always written. `debug!` and `trace!` form the diagnostic
//! log. Events of dependencies are never written: they may contain headers and URLs in forms that redaction misses.

use std::fmt::{Debug, Write as _};

use chrono::Utc;
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
};
use tracing_subscriber::{
    Layer,
    filter::{Targets, filter_fn},
    layer::{Context, SubscriberExt},
};

use super::{
    layout::wrap_with_indent,
    terminal::{BOLD, DIM, ERROR, WARN, apply_style, print_stderr},
};
use crate::{
    app::log_record::LogRecord,
    domain::{model::UserError, text},
    os::{environment, progress::SPINNERS, secrets},
};

const CRATE_TARGET: &str = env!("CARGO_CRATE_NAME");

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    /// One [`LogRecord`] per line.
    Json,
}

/// Installs the process-wide subscriber. If `LOOP_LOG` is invalid, it is installed without that filter, so that the
/// returned error can be logged.
pub fn install_subscriber(verbose: bool, format: LogFormat) -> Result<(), UserError> {
    let parsed_filter = parse_filter(&environment::get_var("LOOP_LOG").unwrap_or_default());
    let subscriber = build_subscriber(parsed_filter.clone().unwrap_or_default(), verbose, move |record| match format {
        LogFormat::Text => print_record(&record),
        LogFormat::Json => print_stderr(serde_json::to_string(&record).expect("a log record has only string keys")),
    });
    tracing::subscriber::set_global_default(subscriber).expect("the subscriber is installed once");
    parsed_filter.map(drop)
}

fn parse_filter(filter: &str) -> Result<Targets, UserError> {
    let invalid_filter_error = |cause: String| {
        UserError::new(format!("invalid LOOP_LOG {filter:?}: {cause}"))
            .with_hint(format!("use a level such as `debug`, or a list such as `debug,{CRATE_TARGET}::git=trace`"))
    };
    let targets: Targets =
        filter.replace(char::is_whitespace, "").parse().map_err(|error| invalid_filter_error(format!("{error}")))?;
    // `Targets` parses a misspelled level as a target.
    let unknown_target = targets.iter().find(|(target, level)| *level != LevelFilter::OFF && !is_own_target(target));
    match unknown_target {
        Some((target, _)) => {
            Err(invalid_filter_error(format!("{target:?} is neither a level nor a module of {CRATE_TARGET}")))
        }
        None => Ok(targets),
    }
}

fn is_own_target(target: &str) -> bool {
    target.split("::").next() == Some(CRATE_TARGET)
}

fn build_subscriber(
    targets: Targets,
    verbose: bool,
    write_record: impl Fn(LogRecord) + Send + Sync + 'static,
) -> impl Subscriber {
    let base_level = if verbose { LevelFilter::DEBUG } else { LevelFilter::INFO };
    let max_level = targets.iter().map(|(_, level)| level).chain(targets.default_level()).fold(base_level, Ord::max);
    let is_enabled = move |metadata: &Metadata| {
        let (target, level) = (metadata.target(), metadata.level());
        is_own_target(target) && (*level <= base_level || targets.would_enable(target, level))
    };
    tracing_subscriber::registry()
        .with(RecordLayer(write_record))
        .with(filter_fn(is_enabled).with_max_level_hint(max_level))
}

struct RecordLayer<F>(F);

impl<S: Subscriber, F: Fn(LogRecord) + 'static> Layer<S> for RecordLayer<F> {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.0(to_record(event));
    }
}

#[derive(Default)]
struct EventFields {
    message: String,
    hint: Option<String>,
    /// The remaining fields, each as ` name=value`.
    other: String,
}

impl Visit for EventFields {
    fn record_str(&mut self, field: &Field, value: &str) {
        // `Debug` would escape characters of a secret, which redaction would then miss.
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        match field.name() {
            "message" => self.message = format!("{value:?}"),
            "hint" => self.hint = Some(format!("{value:?}")),
            name => write!(self.other, " {name}={value:?}").expect("writing to a String cannot fail"),
        }
    }
}

fn to_record(event: &Event) -> LogRecord {
    let mut fields = EventFields::default();
    event.record(&mut fields);
    let (redactor, message) = (secrets::create_redactor(), fields.message + &fields.other);
    // Control characters are removed first, because their removal can join the parts of a secret.
    let sanitize_lines = |text: &str| redactor.redact(&text::strip_control_chars(text));
    let sanitize_line = |text: &str| text::to_single_line(&redactor.redact(text));
    match *event.metadata().level() {
        Level::ERROR => {
            LogRecord::Error { message: sanitize_lines(&message), hint: fields.hint.as_deref().map(sanitize_lines) }
        }
        Level::WARN => LogRecord::Warning { message: sanitize_line(&message) },
        Level::INFO => LogRecord::Info { message: sanitize_line(&message) },
        level => LogRecord::Diagnostic {
            timestamp: Utc::now(),
            level: level.to_string(),
            target: event.metadata().target().to_owned(),
            message: sanitize_line(&message),
        },
    }
}

/// Writes `record` to stderr as text, above any progress lines.
pub fn print_record(record: &LogRecord) {
    let text = match record {
        LogRecord::Error { message, hint } => {
            let format_hint = |hint| wrap_with_indent(&format!("{} ", apply_style(BOLD, "hint:")), hint);
            let hint = hint.as_ref().map(|hint| format!("\n{}", format_hint(hint))).unwrap_or_default();
            format!("{} {message}{hint}", apply_style(ERROR, "error:"))
        }
        LogRecord::Warning { message } => format!("{} {message}", apply_style(WARN, "warning:")),
        LogRecord::Info { message } => message.clone(),
        LogRecord::Diagnostic { timestamp, level, target, message } => {
            let timestamp = timestamp.format("%H:%M:%S%.3fZ");
            format!("{} {message}", apply_style(DIM, format_args!("{timestamp} {level} {target}:")))
        }
    };
    SPINNERS.suspend(|| print_stderr(text));
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn collect_messages(filter: &str, verbose: bool, log_events: impl FnOnce()) -> Vec<String> {
        let (sender, records) = mpsc::channel();
        let subscriber = build_subscriber(parse_filter(filter).unwrap(), verbose, move |record| {
            let (LogRecord::Error { message, .. }
            | LogRecord::Warning { message }
            | LogRecord::Info { message }
            | LogRecord::Diagnostic { message, .. }) = record;
            sender.send(message).unwrap();
        });
        tracing::subscriber::with_default(subscriber, log_events);
        records.try_iter().collect()
    }

    #[test]
    fn filter_selects_only_diagnostics_of_this_crate() {
        let log_events = || {
            tracing::info!("info");
            tracing::debug!("debug");
            tracing::trace!(target: "loop_tick::git", "git");
            tracing::warn!(target: "hyper_util", "dependency");
        };
        assert_eq!(collect_messages("", false, log_events), ["info"]);
        assert_eq!(collect_messages("off", false, log_events), ["info"]);
        assert_eq!(collect_messages("", true, log_events), ["info", "debug"]);
        assert_eq!(collect_messages("warn, loop_tick::git=trace", false, log_events), ["info", "git"]);
        assert_eq!(collect_messages("TRACE", false, log_events), ["info", "debug", "git"]);
    }

    #[test]
    fn messages_and_fields_are_redacted_and_have_no_control_characters() {
        let messages = collect_messages("", true, || {
            secrets::register_secret("registered\"later");
            tracing::warn!("a\u{1b}[2J\nb registered\"later");
            tracing::debug!(token = "registered\"later", count = 2, "sent");
            tracing::error!("a\nregistered\u{7}\"later");
        });
        assert_eq!(messages, ["a [2J b [redacted]", "sent token=[redacted] count=2", "a\n[redacted]"]);
    }
}
