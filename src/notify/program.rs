//! Notification channels that run a program. The notification is passed as data and never interpolated into a script.

use std::{
    io::{self, Write},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::Result;

use super::Notification;
use crate::{
    domain::config::CommandLine,
    os::{environment::Environment, log_error::LogError},
    process::unsupervised,
};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const APPLESCRIPT: &str = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";
const POWERSHELL: &str = "Add-Type -AssemblyName System.Windows.Forms, System.Drawing; \
    $icon = New-Object System.Windows.Forms.NotifyIcon; $icon.Icon = [System.Drawing.SystemIcons]::Information; \
    $icon.Visible = $true; $icon.ShowBalloonTip(5000, $env:LOOP_TITLE, $env:LOOP_BODY, 'Info'); \
    Start-Sleep 5; $icon.Dispose()";

pub fn send_via_command(
    command_line: &CommandLine,
    variables: &Environment,
    notification: &Notification,
) -> Result<()> {
    let mut command = Command::new(command_line.name());
    command.args(command_line.arguments());
    run_notifier(command, variables, notification)
}

pub fn has_desktop(variables: &Environment) -> bool {
    let is_set = |name| variables.get(name).is_some();
    if cfg!(any(target_os = "macos", windows)) {
        return !is_set("CI") && !is_set("SSH_CONNECTION");
    }
    ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"].into_iter().any(is_set)
        && which::which_in("notify-send", variables.get("PATH"), "/").is_ok()
}

pub fn send_to_desktop(variables: &Environment, notification: &Notification) -> Result<()> {
    let escaped_body = notification.body.replace('&', "&amp;").replace('<', "&lt;");
    let (program, arguments) = match std::env::consts::OS {
        "macos" => ("osascript", ["-e", APPLESCRIPT, "--", &notification.title, &notification.body].to_vec()),
        "windows" => ("powershell", ["-NoProfile", "-Command", POWERSHELL].to_vec()),
        _ => ("notify-send", ["--app-name=loop-tick", "--", &notification.title, &escaped_body].to_vec()),
    };
    let mut command = Command::new(program);
    command.args(arguments);
    run_notifier(command, variables, notification)
}

fn run_notifier(mut command: Command, variables: &Environment, notification: &Notification) -> Result<()> {
    // A pipe and not a temporary file, because the notification may be about a full disk. The thread is detached,
    // because it blocks if the program never reads.
    let (input, mut writer) = io::pipe()?;
    let text = notification.to_plain_text();
    thread::spawn(move || writeln!(writer, "{text}").or_log("write a notification to standard input"));
    command
        .envs(variables.iter())
        .envs([
            ("LOOP_EVENT", &notification.event),
            ("LOOP_TITLE", &notification.title),
            ("LOOP_BODY", &notification.body),
        ])
        .env("LOOP_URL", notification.url.as_deref().unwrap_or(""));
    command.stdin(input);
    unsupervised::run_with_timeout(command, COMMAND_TIMEOUT)
}
