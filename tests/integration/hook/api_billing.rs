//! A subscription's window holds only work that draws on it.

use super::{guard::run_hook, *};
use crate::support::{cli_fixture::CliFixture, doctor_output::DoctorOutput};

const DISPATCHED: &str = "action=advance issue=42\n";
const BRAKED: &str = "action=none reason=usage-brake\n";

/// Returns the verdicts of a dry run and of a reserving tick, with the five-hour window at 95%.
fn run_ticks_at_high_usage(agent_keys: &str, credential_variable: Option<&str>) -> [String; 2] {
    let mut fixture = CliFixture::with_queued_issue(&format!("[agent]\n{agent_keys}"));
    fixture.set_clocks(fixture.now());
    credential_variable.inspect(|name| fixture.host.set_env(name, "dummy-credential-0000"));
    fixture.host.report_usage(SESSION, 95, fixture.now().timestamp() + HOUR_SECONDS);
    ["--dry-run", "--no-dispatch"].map(|flag| fixture.run(&format!("loop-tick {flag}")).stdout)
}

#[test]
fn claude_with_api_billing_is_braked_only_without_an_api_credential() {
    for variable in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"] {
        assert_eq!(run_ticks_at_high_usage("billing = 'api'", Some(variable)), [DISPATCHED; 2], "{variable}");
    }
    assert_eq!(run_ticks_at_high_usage("billing = 'api'", None), [BRAKED; 2]);
}

#[test]
fn command_agent_obeys_a_reading_unless_its_billing_is_api() {
    assert_eq!(run_ticks_at_high_usage("kind = 'command'\ncommand = ['true']", None), [BRAKED; 2]);
    assert_eq!(run_ticks_at_high_usage("kind = 'command'\ncommand = ['true']\nbilling = 'api'", None), [DISPATCHED; 2]);
}

#[test]
fn doctor_says_that_a_command_agent_obeys_a_reading() {
    let fixture = CliFixture::with_healthy_setup("");
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("billing pass", "waits for a recorded Claude usage");
}

#[test]
fn api_billed_session_is_braked_only_once_it_proves_to_use_the_subscription() {
    let mut host = create_host();
    host.write_config("agent.billing = 'api'");
    host.set_env("ANTHROPIC_AUTH_TOKEN", "dummy-credential-0000");
    host.run(&format!("loop guard on --session {SESSION}")).assert_success();
    report_usage(&host, "another", 1, 95);
    run_hook(&host, &build_bash_call(&host, "ls")).assert_silent();

    report_usage(&host, SESSION, 1, 95);
    run_hook(&host, &build_bash_call(&host, "ls")).assert_denial_contains("95%");
}

#[test]
fn session_without_the_api_credential_of_loop_guard_is_braked() {
    let mut host = create_host();
    host.write_config("agent.billing = 'api'");
    host.set_env("ANTHROPIC_API_KEY", "dummy-credential-0000");
    host.run(&format!("loop guard on --session {SESSION}")).assert_success();
    report_usage(&host, "another", 1, 95);

    host.unset_env("ANTHROPIC_API_KEY");

    run_hook(&host, &build_bash_call(&host, "ls")).assert_denial_contains("95%");
}

#[test]
fn status_line_shows_the_reading_although_a_command_agent_has_api_billing() {
    for is_guarded in [false, true] {
        let mut host = create_host();
        host.write_config("[agent]\nkind = 'command'\ncommand = ['true']\nbilling = 'api'");
        host.set_env("ANTHROPIC_API_KEY", "dummy-credential-0000");
        if is_guarded {
            host.run(&format!("loop guard on --session {SESSION}")).assert_success();
        }
        assert!(report_usage(&host, SESSION, 1, 75).stdout.contains("75%"), "{is_guarded}");
    }
}
