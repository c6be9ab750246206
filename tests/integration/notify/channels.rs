//! The three channels of `[notify]`.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::{host::TestHost, http_stub::HttpStub};
use loop_tick::{
    domain::config::NotifyConfig,
    notify::{Notification, is_configured, send_notification},
    os::environment::Environment,
};
use serde_json::{Value, json};

fn build_injection_message() -> Notification {
    Notification {
        event: "needs-human".into(),
        title: "-x $(touch pwned)\n\u{1b}[31m".into(),
        body: "<!channel> @everyone".into(),
        url: Some("https://example.com/42".into()),
    }
}

fn parse_notify_config(table: Value) -> NotifyConfig {
    serde_json::from_value(table).unwrap()
}

fn start_webhook_server(status: u16) -> (Environment, HttpStub) {
    let server = HttpStub::start(status);
    (Environment::from_iter([("HOOK", format!("{}/secret-path", server.get_url()))]), server)
}

#[test]
fn webhook_payload_supports_slack_discord_and_ntfy_without_mentions() {
    let (variables, server) = start_webhook_server(204);
    send_notification(&parse_notify_config(json!({ "webhook_env": "HOOK" })), &variables, &build_injection_message())
        .unwrap();
    let request = server.list_requests().remove(0);
    let headers: String =
        request.headers.iter().map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap())).collect();
    let body: Value = request.body_json().unwrap();
    assert!(body["text"].as_str().unwrap().contains("&lt;!channel&gt;"));
    assert!(body["content"].as_str().unwrap().ends_with("\nhttps://example.com/42"));
    assert_eq!(body["allowed_mentions"], json!({ "parse": [] }));
    assert_eq!(body["title"], "-x $(touch pwned)  [31m");
    assert!(headers.contains("x-template: yes") && headers.contains("x-click: https://example.com/42"), "{headers}");
}

#[test]
fn webhook_failure_omits_url_and_command_still_runs() {
    let (variables, _server) = start_webhook_server(500);
    let output_file = tempfile::NamedTempFile::new().unwrap();
    let command = ["/bin/sh", "-c", "{ echo \"$LOOP_EVENT\"; cat; } > \"$0\"", output_file.path().to_str().unwrap()];
    let config = parse_notify_config(json!({ "webhook_env": "HOOK", "command": command }));
    let error = send_notification(&config, &variables, &build_injection_message()).unwrap_err().to_string();
    assert!(
        error.contains("notify.webhook_env: the webhook returned HTTP 500") && !error.contains("secret-path"),
        "{error}"
    );
    assert!(fs::read_to_string(output_file.path()).unwrap().starts_with("needs-human\n-x $(touch pwned)"));
}

#[test]
#[cfg(target_os = "linux")]
fn desktop_notification_is_default_channel() {
    let host = TestHost::new();
    let program = host.write_file("../bin/notify-send", "#!/bin/sh\nprintf '%s|' \"$@\" > \"$0.shown\"");
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
    let path = ("PATH", host.path("bin").display().to_string());
    let desktop = Environment::from_iter([path.clone(), ("DISPLAY", ":9".into())]);
    assert!(is_configured(&NotifyConfig::default(), &desktop));
    assert!(!is_configured(&NotifyConfig::default(), &Environment::from_iter([path])));
    assert!(!is_configured(&parse_notify_config(json!({ "desktop": false })), &desktop));
    assert!(!is_configured(&parse_notify_config(json!({ "webhook_env": "UNSET" })), &desktop));

    let (try_send, arguments_file) = (
        || send_notification(&NotifyConfig::default(), &desktop, &build_injection_message()).is_ok(),
        host.path("bin/notify-send.shown"),
    );
    // Another test's fork can briefly hold the new script open for writing.
    assert!((0..20).any(|_| try_send()));
    assert!(fs::read_to_string(arguments_file).unwrap().contains("|--|-x $(touch pwned)"));
}
