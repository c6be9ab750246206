//! Manages one line in the user's crontab, preserving all other lines.

use anyhow::Result;

use super::{ScheduleEntry, run_scheduler_command};
use crate::domain::model::UserError;

/// cron on Debian and macOS rejects or truncates a command of 1,000 bytes.
const MAX_LINE_BYTES: usize = 990;

/// Quotes `word` for the shell and for cron, which ends a command at an unescaped `%`. Never emits `\\`, which cron
/// implementations handle differently.
fn quote_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:,+@=".contains(c)) {
        return word.into();
    }
    let escape_char = |c| match c {
        '\'' | '%' => format!("'\\{c}'"),
        '\\' => "\\''".into(),
        c => c.into(),
    };
    format!("'{}'", word.chars().map(escape_char).collect::<String>())
}

pub fn render_line(entry: &ScheduleEntry) -> String {
    let ScheduleEntry { name, interval, .. } = entry;
    let minutes = if interval.0 == 60 { "0".into() } else { format!("*/{}", interval.0) };
    let variables: Vec<_> =
        entry.variables.iter().map(|(name, value)| format!("{name}={}", quote_word(value))).collect();
    let argv: Vec<_> = entry.argv().map(quote_word).collect();
    format!(
        "{minutes} * * * * export {}; mkdir -pm700 \"$LOOP_HOME\"; (cd {} && {}) >>\"$LOOP_HOME/{name}.log\" 2>&1 # {name}",
        variables.join(" "),
        quote_word(&entry.directory),
        argv.join(" ")
    )
}

pub fn fit_to_limits(mut entry: ScheduleEntry) -> Result<ScheduleEntry> {
    if render_line(&entry).len() > MAX_LINE_BYTES {
        entry.variables.insert("PATH".into(), entry.minimal_path.clone());
    }
    match render_line(&entry).len() {
        ..=MAX_LINE_BYTES => Ok(entry),
        length => Err(UserError::new(format!(
            "the cron line would be {length} bytes long, which exceeds the limit of {MAX_LINE_BYTES}"
        ))
        .with_hint("use systemd or launchd; or move variables from this shell to LOOP_HOME/env")
        .into()),
    }
}

/// Only a missing crontab is treated as empty. Other errors propagate, so that an unreadable crontab is not
/// overwritten.
fn read_crontab() -> Result<Vec<u8>> {
    let is_missing_crontab = |message: String| {
        message.contains("no crontab for") || message.contains("can't open") && message.contains("No such file")
    };
    run_scheduler_command("crontab", &["-l"], b"")
        .or_else(|error| if is_missing_crontab(error.to_string()) { Ok(Vec::new()) } else { Err(error) })
}

fn split_lines(crontab: &[u8]) -> impl Iterator<Item = &[u8]> {
    crontab.split_inclusive(|byte| *byte == b'\n')
}

fn has_entry_name(line: &[u8], name: &str) -> bool {
    line.trim_ascii_end().ends_with(format!(" # {name}").as_bytes())
}

fn remove_entry_lines(crontab: &[u8], name: &str) -> Vec<u8> {
    let mut remaining: Vec<_> =
        split_lines(crontab).filter(|line| !has_entry_name(line, name)).flatten().copied().collect();
    remaining.extend(remaining.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
    remaining
}

pub fn install(entry: &ScheduleEntry) -> Result<()> {
    let crontab = [remove_entry_lines(&read_crontab()?, &entry.name), render_line(entry).into(), "\n".into()].concat();
    run_scheduler_command("crontab", &["-"], &crontab).map(drop)
}

pub fn remove(name: &str) -> Result<bool> {
    let crontab = read_crontab()?;
    let is_installed = split_lines(&crontab).any(|line| has_entry_name(line, name));
    if is_installed {
        run_scheduler_command("crontab", &["-"], &remove_entry_lines(&crontab, name))?;
    }
    Ok(is_installed)
}

pub fn is_active(name: &str) -> bool {
    read_crontab().is_ok_and(|crontab| {
        split_lines(&crontab).any(|line| has_entry_name(line, name) && !line.trim_ascii().starts_with(b"#"))
    })
}
