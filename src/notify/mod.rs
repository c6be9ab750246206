//! Sends notifications to the user through a command, a webhook or the desktop.

mod program;
mod webhook;

use anyhow::{Result, bail};

use crate::{
    domain::{config::NotifyConfig, text},
    os::environment::Environment,
};

const MAX_TITLE_CHARS: usize = 150;
/// With the title and a link this stays under Discord's 2,000 characters and ntfy's 4,096 bytes.
const MAX_BODY_CHARS: usize = 900;

#[derive(Debug, Clone, PartialEq)]
pub struct Notification {
    /// A stable identifier for scripts to match on, such as `needs-human`.
    pub event: String,
    pub title: String,
    pub body: String,
    pub url: Option<String>,
}

impl Notification {
    fn to_truncated(&self) -> Self {
        Self {
            title: text::truncate_chars(&text::to_single_line(&self.title), MAX_TITLE_CHARS),
            body: text::truncate_chars(text::strip_control_chars(&self.body).trim(), MAX_BODY_CHARS),
            ..self.clone()
        }
    }

    fn to_plain_text(&self) -> String {
        let parts = [self.title.as_str(), &self.body, self.url.as_deref().unwrap_or("")];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// Returns true if [`send_notification`] has at least one channel.
pub fn is_configured(config: &NotifyConfig, variables: &Environment) -> bool {
    let has_webhook = config.webhook_env.as_deref().is_some_and(|name| variables.get(name).is_some());
    config.command.is_some() || has_webhook || is_desktop_enabled(config, variables)
}

fn is_desktop_enabled(config: &NotifyConfig, variables: &Environment) -> bool {
    config
        .desktop
        .unwrap_or_else(|| config.command.is_none() && config.webhook_env.is_none() && program::has_desktop(variables))
}

/// Sends `notification` once on every channel concurrently, and returns within 15 seconds. Does nothing if no channel
/// is configured. The error lists the failed channels; the others succeeded.
pub fn send_notification(config: &NotifyConfig, variables: &Environment, notification: &Notification) -> Result<()> {
    let notification = &notification.to_truncated();
    // Separate threads also make it safe to call this from an async runtime.
    let failures: Vec<String> = std::thread::scope(|scope| {
        let command = config
            .command
            .as_ref()
            .map(|command_line| scope.spawn(|| program::send_via_command(command_line, variables, notification)));
        let webhook = config
            .webhook_env
            .as_ref()
            .map(|name| scope.spawn(|| webhook::post_notification(name, variables, notification)));
        let desktop = is_desktop_enabled(config, variables)
            .then(|| scope.spawn(|| program::send_to_desktop(variables, notification)));
        [("notify.command", command), ("notify.webhook_env", webhook), ("notify.desktop", desktop)]
            .into_iter()
            .filter_map(|(key, handle)| Some(format!("{key}: {:#}", handle?.join().ok()?.err()?)))
            .collect()
    });
    if !failures.is_empty() {
        bail!("could not notify you: {}", failures.join("; "));
    }
    Ok(())
}
