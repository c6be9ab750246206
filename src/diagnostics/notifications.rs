//! Checks of the `[notify]` channels.

use super::commands::is_on_path;
use crate::{
    context::AppContext,
    domain::model::diagnostic::Diagnostic,
    notify::{self, Notification},
};

pub(super) const CHECK_NAME: &str = "notify";

/// Checks the configured channels without sending anything. Returns `None` if there is no channel.
pub(super) fn check_channels(context: &AppContext) -> Option<Diagnostic> {
    let (config, variables) = (&context.config.notify, &context.variables);
    if let Some(name) = config.webhook_env.as_deref().filter(|name| variables.get(name).is_none()) {
        let message = format!("the variable that notify.webhook_env names, {name}, is not set");
        return Some(Diagnostic::needs_human(CHECK_NAME, message, "put it in LOOP_HOME/env"));
    }
    let program = config.command.as_ref().map(|command| command.name());
    if let Some(name) = program.filter(|name| !is_on_path(context, name)) {
        let message = format!("`{name}` is not on PATH");
        return Some(Diagnostic::needs_human(CHECK_NAME, message, "install it, or correct notify.command"));
    }
    notify::is_configured(config, variables)
        .then(|| Diagnostic::pass(CHECK_NAME, "a channel is set up (`loop doctor --notify` tries it)"))
}

/// Checks that the loop can notify the user. With `should_send`, sends a test notification.
pub fn check_delivery(context: &AppContext, has_repository: bool, should_send: bool) -> Diagnostic {
    match check_channels(context) {
        Some(diagnostic) if should_send && !diagnostic.is_blocking() => send_test_notification(context),
        Some(diagnostic) => diagnostic,
        None => {
            let note =
                if has_repository { "; GitHub does not notify you of comments made with your own token" } else { "" };
            let message = format!("no notification channel is configured{note}");
            Diagnostic::warn(CHECK_NAME, message, "set notify.webhook_env or notify.command")
        }
    }
}

fn send_test_notification(context: &AppContext) -> Diagnostic {
    let notification = Notification {
        event: "test".into(),
        title: "loop-tick can reach you".into(),
        body: "This is a test from `loop doctor --notify`.".into(),
        url: None,
    };
    match notify::send_notification(&context.config.notify, &context.variables, &notification) {
        Ok(()) => Diagnostic::pass(CHECK_NAME, "a test message was sent"),
        Err(error) => Diagnostic::needs_human(CHECK_NAME, format!("{error:#}"), "correct that key in [notify]"),
    }
}
