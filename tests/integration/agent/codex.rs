//! How the commands handle `agent.kind = "codex"`, without the real Codex CLI.

use crate::support::{
    assertions::{assert_contains, assert_contains_all, assert_user_error},
    cockpit_process::CockpitProcess,
    host::TestHost,
    overnight_fixture::{OvernightFixture, THREE_TASKS},
};

const SUBSCRIPTION_CONFIG: &str = "[agent]\nkind = 'Codex'\n";

/// `script` replaces the program `codex`.
fn create_host(script: &str) -> TestHost {
    let host = TestHost::new();
    host.write_executable("../bin/codex", script);
    host
}

#[test]
fn init_selects_codex_only_if_claude_is_missing() {
    for (has_claude, expected_line) in [(false, "\nkind = \"codex\""), (true, "\n# kind = \"claude\"")] {
        let mut host = create_host("exit 1");
        host.set_env("PATH", host.path("bin"));
        if has_claude {
            std::fs::hard_link(host.path("bin/codex"), host.path("bin/claude")).unwrap();
        }
        host.run("loop init").assert_success();
        assert_contains(host.read_file(".github/loop.toml"), expected_line);
    }
}

#[test]
fn invalid_price_is_rejected_with_its_key() {
    let host = create_host("exit 1");
    for (price, expected) in [
        ("", "needs agent.price"),
        ("price = { input = 1 }", "missing field `output`"),
        ("price = { input = -1, output = 1 }", "agent.price.input"),
        ("price = { input = 1, output = 1, cached = 1 }", "unknown field `cached`"),
    ] {
        host.write_config(&format!("{SUBSCRIPTION_CONFIG}billing = 'api'\n{price}"));
        assert_user_error(host.run("loop usage"), &[expected]);
    }
}

#[test]
fn doctor_reports_why_the_server_exited() {
    let host = create_host("echo 'unrecognized subcommand' >&2; exit 2");
    host.write_config(SUBSCRIPTION_CONFIG);
    let report = host.run("loop doctor").stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains_all(&report, &["`codex app-server` exited unexpectedly", "unrecognized subcommand"]);
}

#[test]
fn usage_and_cockpit_do_not_show_the_claude_reading() {
    let host = create_host("exit 1");
    host.report_usage("session", 95, chrono::Utc::now().timestamp() + 3600);
    assert_eq!(host.run("loop usage --json").parse_json()["decision"], "stop");

    host.write_config(SUBSCRIPTION_CONFIG);

    let output = host.run("loop usage --json").assert_success();
    assert_eq!(output.parse_json()["decision"], "go");
    assert_contains(output.stderr, "cannot read the current usage");
    let (_, page) = CockpitProcess::spawn(&host).send_request("GET /", "Host: localhost\r\n");
    assert_contains(page, "Codex account. There is no reading");
}

#[test]
fn workflow_installs_codex_and_passes_only_its_key() {
    let host = TestHost::new();
    host.write_config(&format!("{SUBSCRIPTION_CONFIG}billing = 'api'\nprice = {{ input = 1, output = 8 }}"));
    assert_contains(host.run("loop schedule actions").assert_success().stdout, "`gh secret set CODEX_API_KEY`");
    let workflow = host.read_file(".github/workflows/loop-tick.yml");
    assert_contains_all(&workflow, &["\"@openai/codex@$VERSION\"", "CODEX_API_KEY: ${{ secrets.CODEX_API_KEY }}"]);
    assert!(["claude-code", "ANTHROPIC", "OPENAI_API_KEY"].iter().all(|text| !workflow.contains(text)));
}

#[test]
fn workflow_setup_explains_that_a_subscription_has_no_secret() {
    let host = TestHost::new();
    host.write_config(SUBSCRIPTION_CONFIG);
    assert_contains(host.run("loop schedule actions").assert_success().stdout, "cannot hold a ChatGPT login");
}

const FALLBACK_CONFIG: &str = "[agent]\nfallback = 'second'\n[agent.profiles.second]\nkind = 'codex'\n";

#[test]
fn usage_cockpit_and_report_show_the_account_of_a_profile() {
    let host = create_host("exit 1");
    host.report_usage("session", 95, chrono::Utc::now().timestamp() + 3600);
    assert!(host.run("loop usage --json").parse_json().get("other_accounts").is_none());

    host.write_config(FALLBACK_CONFIG);

    let usage = host.run("loop usage --json").parse_json();
    assert_eq!([&usage["decision"], &usage["other_accounts"]["codex"]["decision"]], ["stop", "go"]);
    assert_contains_all(&host.run("loop usage").stdout, &["Claude Code account", "Codex account"]);
    assert_contains_all(&host.run("loop report").stdout, &["Usage of Claude Code", "Usage of Codex"]);
    let (_, page) = CockpitProcess::spawn(&host).send_request("GET /", "Host: localhost\r\n");
    assert_contains_all(&page, &["Claude Code account. The five-hour window is at 95%", "Codex account. There is no"]);
}

#[test]
fn doctor_and_preflight_name_a_profile_that_cannot_run() {
    let mut fixture = OvernightFixture::new();
    fixture.configure_agent("fallback = 'second'\nprofiles.second.kind = 'codex'\nprofiles.same.timeout = '1h'");
    fixture.create_run(THREE_TASKS, "");
    for command_line in ["loop doctor", "loop run preflight"] {
        let output = fixture.run(command_line);
        assert_contains_all(&output.stdout, &["[agent.profiles.second]: it cannot run", "`codex` is not installed"]);
        assert!(output.exit_code == Some(1) && !output.stdout.contains("profiles.same"), "{output:?}");
    }
}

#[test]
fn workflow_installs_the_agent_and_passes_the_credential_of_each_profile() {
    let host = TestHost::new();
    host.write_config(&format!("{FALLBACK_CONFIG}billing = 'api'\nprice = {{ input = 1, output = 8 }}"));
    let stdout = host.run("loop schedule actions").assert_success().stdout;
    assert_contains_all(&stdout, &["gh secret set CLAUDE_CODE_OAUTH_TOKEN", "gh secret set CODEX_API_KEY"]);
    let workflow = host.read_file(".github/workflows/loop-tick.yml");
    let expected = ["claude-code@", "@openai/codex@", "secrets.CLAUDE_CODE_OAUTH_TOKEN", "secrets.CODEX_API_KEY"];
    assert_contains_all(&workflow, &expected);
    assert!(!workflow.contains("ANTHROPIC_API_KEY"));
}
