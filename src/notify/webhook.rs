//! Sends one request format that Slack, Discord and ntfy all accept, so the service type needs no configuration.

use anyhow::{Context, Result, ensure};
use serde_json::json;
use url::Url;

use super::Notification;
use crate::os::{environment::Environment, http};

/// The URL is a secret, so no error message includes it.
pub fn post_notification(variable_name: &str, variables: &Environment, notification: &Notification) -> Result<()> {
    let url_text = variables.get(variable_name).context("the variable that it names is not set")?;
    let url = Url::parse(url_text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.with_context(|| format!("{variable_name} does not hold an http or https URL"))?;
    let plain_text = notification.to_plain_text();
    let payload = json!({
        // Slack. An unescaped `<!channel>` would notify the whole channel.
        "text": plain_text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        // Discord.
        "content": plain_text,
        "allowed_mentions": { "parse": [] },
        // ntfy (through the template headers below) and other services.
        "event": notification.event,
        "title": notification.title,
        "message": notification.body,
        "url": notification.url,
    });
    let mut request = http::build_client(&url)?
        .post(url)
        .header("X-Template", "yes")
        .header("X-Title", "{{.title}}")
        .header("X-Message", "{{.message}}")
        .json(&payload);
    if let Some(link) = notification.url.as_deref().and_then(|link| Url::parse(link).ok()) {
        request = request.header("X-Click", link.as_str());
    }
    let runtime = http::build_runtime()?;
    let response = runtime.block_on(async { request.send().await });
    // Dropping the runtime would block on a pending DNS lookup.
    runtime.shutdown_background();
    let status = response.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "the webhook returned HTTP {status}");
    Ok(())
}
