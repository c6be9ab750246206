//! Host validation, methods and responses of the cockpit server.

use std::fs;

use crate::support::{
    assertions::{assert_contains_all, assert_user_error},
    cli_fixture::CliFixture,
    cockpit_process::{CockpitProcess, INJECTION_TITLES},
    host::TestHost,
};

#[test]
fn server_accepts_only_local_hosts_and_read_requests() {
    let fixture = CliFixture::with_queued_issue("");
    let cockpit = CockpitProcess::spawn(&fixture.host);
    assert!(cockpit.url.starts_with("http://127.0.0.1:"));

    let foreign_hosts =
        ["example.test", "localhost.example.test", "127.0.0.1.example.test:80", "localhost:1@example.test"];
    let headers = foreign_hosts.map(|host| format!("Host: {host}\r\n"));
    for headers in headers.iter().map(String::as_str).chain(["", "Host: localhost\r\nHost: example.test\r\n"]) {
        let (status, response) = cockpit.send_request("GET /", headers);
        assert!(status == 403 && !response.contains("widget"), "{headers}: {response}");
    }
    assert_eq!(cockpit.send_request("POST /", "Host: localhost\r\n").0, 405);
    assert_eq!(cockpit.send_request("GET /../config.toml", "Host: localhost\r\n").0, 404);
    assert_eq!(fixture.take_request_names(), Vec::<String>::new());

    let (status, response) = cockpit.send_request("GET /", "Host: LOCALHOST:9000\r\n");
    assert_eq!(status, 200);
    assert_contains_all(
        &response,
        &["content-security-policy: default-src 'none'", "frame-ancestors 'none'", "no-store"],
    );
    assert!(!response.contains("unsafe-") && !response.contains("token-"));
}

#[test]
fn port_in_use_and_invalid_config_are_reported() {
    let host = TestHost::new();
    let cockpit = CockpitProcess::spawn(&host);
    let port = cockpit.address().rsplit(':').next().unwrap();
    assert_user_error(host.run(&format!("loop cockpit --port {port}")), &[port, "--port 0"]);

    host.write_config("[budget]\nper_isue_attempts = 1");
    let (status, response) = cockpit.send_request("GET /", "Host: localhost\r\n");
    assert!(status == 500 && response.contains("per_isue_attempts"), "{response}");

    host.write_config("");
    assert_contains_all(&cockpit.fetch_page(), &["Nothing needs you"]);
}

#[test]
fn exported_page_lists_every_issue_without_scripts() {
    let fixture = CliFixture::with_queued_issue("");
    for title in INJECTION_TITLES.iter().cycle().take(150) {
        fixture.queue_issue(title, "");
    }

    fixture.run("loop cockpit --out page.html").assert_success();

    let page = fs::read_to_string(fixture.host.project_directory().join("page.html")).unwrap();
    assert_eq!(page.matches("<li class=\"row\">").count(), 151);
    assert!(!page.contains("<script") && !page.contains("<img") && !page.contains("script-src"));
    assert_contains_all(&fixture.run("loop report").assert_success().stdout, &["- and 131 more"]);
    assert_contains_all(
        &fixture.run("loop cockpit --out missing/page.html").stderr,
        &["cannot write missing/page.html"],
    );
}
