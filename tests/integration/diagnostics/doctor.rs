use serde_json::json;

use crate::support::{
    assertions::{assert_contains_all, assert_user_error},
    cli_fixture::CliFixture,
    doctor_output::DoctorOutput,
    github::Fault,
    host::TestHost,
    stubs::write_stub,
};

const WORKFLOW: &str = "on:\n  schedule:\n    - cron: '*/5 * * * *'\njobs:\n  a:\n    steps:\n      - run: loop-tick\n        env:\n          X: ${{ secrets.CLAUDE_CODE_OAUTH_TOKEN }}\n";

#[test]
fn healthy_loop_passes_without_writes() {
    let fixture = CliFixture::with_healthy_setup("");

    DoctorOutput::run_doctor(&fixture.host, "")
        .assert_no_blockers()
        .assert_finding("loop pass", "action=advance issue=42")
        .assert_finding("push pass", "dry run");

    assert_contains_all(
        &fixture.run("loop doctor").assert_success().stdout,
        &["PASS  repository", "Nothing was found that would fail unattended."],
    );
    assert_eq!(fixture.take_write_names(), [""; 0]);
    assert_eq!(fixture.run("git -C ../remote for-each-ref").assert_success().stdout, "");
}

#[test]
fn blocking_rulesets_are_reported_unless_bypassable() {
    let fixture = CliFixture::with_healthy_setup("");
    let build_rule = |kind, id| json!({ "type": kind, "ruleset_id": id });
    fixture.stub_response(
        "GET rules/branches/loop-state",
        json!([build_rule("pull_request", 1), build_rule("deletion", 1), build_rule("creation", 1)]),
    );
    fixture.stub_response(
        "GET rules/branches/loop%2Fissue-0",
        json!([build_rule("required_signatures", 2), build_rule("creation", 2)]),
    );

    DoctorOutput::run_doctor(&fixture.host, "")
        .assert_finding("state needs-human", "(pull_request) -> exclude loop-state")
        .assert_finding("branches needs-human", "(creation)")
        .assert_finding("signing needs-human", "git.sign = true");

    fixture.stub_response("GET rulesets/1", json!({ "current_user_can_bypass": "always" }));
    fixture.stub_response("GET rulesets/2", json!({ "current_user_can_bypass": "pull_requests_only" }));
    DoctorOutput::run_doctor(&fixture.host, "")
        .assert_finding("state pass", "no ruleset")
        .assert_finding("branches needs-human", "");
}

#[test]
fn state_branch_ci_missing_label_and_sign_off_are_warnings() {
    let fixture = CliFixture::with_healthy_setup("");
    let head = fixture.repo().state_commits.last().unwrap().oid.clone();
    fixture.stub_response(
        &format!("GET commits/{head}/status"),
        json!({ "statuses": [{ "context": "deploy\u{1b}[31m" }] }),
    );
    fixture.repo().stubbed_responses.remove("GET labels/planned");
    fixture.host.write_file("CONTRIBUTING.md", "End each commit with Signed-off-by.");

    let findings = DoctorOutput::run_doctor(&fixture.host, "");

    findings
        .assert_finding("state warn", "trigger deploy")
        .assert_finding("labels warn", "planned")
        .assert_finding("sign-off warn", "CONTRIBUTING.md");
    findings.assert_no_blockers().assert_absent("\u{1b}");
}

#[test]
fn github_outage_ends_after_one_retried_query_and_other_checks_still_run() {
    let fixture = CliFixture::with_healthy_setup("");
    fixture.inject_fault("", Fault::Status(503));
    DoctorOutput::run_doctor(&fixture.host, "")
        .assert_finding("github needs-human", "503")
        .assert_finding("agent pass", "installed");
    assert_eq!(fixture.take_request_names(), ["RepoSnapshot"; 3]);

    fixture.clear_faults();
    fixture.inject_fault("", Fault::Status(401));
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("token needs-human", "expired or been revoked");
}

#[test]
fn corrupt_state_needs_human_and_disarmed_loop_warns() {
    let fixture = CliFixture::with_healthy_setup("");
    fixture.run("loop disarm").assert_success();
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("loop warn", "disarmed").assert_no_blockers();

    fixture.repo().state_commits.last_mut().unwrap().text = Some("{".into());
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("loop needs-human", "restore it");
}

#[test]
fn actions_misconfiguration_is_detected() {
    let fixture = CliFixture::with_healthy_setup("");
    fixture.repo().is_private = true;
    fixture.host.write_file(".github/workflows/tick.yml", WORKFLOW.replace('\n', "\r\n"));
    fixture
        .host
        .write_file(".github/workflows/ci.yml", "on:\n  schedule:\n    - cron: '0 0 * * *'\nname: test loop-tick");
    DoctorOutput::run_doctor(&fixture.host, "")
        .assert_finding("actions needs-human", "tick.yml -> push it")
        .assert_finding("secrets warn", "may not list them")
        .assert_finding("minutes warn", "8640 minutes")
        .assert_absent("ci.yml")
        .assert_absent("scheduler");

    fixture.stub_response("GET actions/workflows/tick.yml", json!({ "state": "disabled_inactivity" }));
    fixture.stub_response("GET actions/secrets", json!({ "secrets": [] }));
    fixture.stub_response("GET actions/permissions/workflow", json!({ "can_approve_pull_request_reviews": false }));
    DoctorOutput::run_doctor(&fixture.host, "")
        .assert_finding("actions needs-human", "disabled_inactivity")
        .assert_finding("secrets warn", "no secret CLAUDE_CODE_OAUTH_TOKEN")
        .assert_finding("secrets needs-human", "may not open pull requests");

    fixture.stub_response("GET actions/workflows/tick.yml", json!({ "state": "active" }));
    fixture.stub_response("GET actions/secrets", json!({ "secrets": [{ "name": "CLAUDE_CODE_OAUTH_TOKEN" }] }));
    fixture
        .stub_response("GET actions/organization-secrets", json!({ "secrets": [{ "name": "LOOP_APP_PRIVATE_KEY" }] }));
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("secrets pass", "").assert_no_blockers();
}

#[test]
fn agent_billing_gate_and_notify_errors_are_reported_with_fixes() {
    let mut host = TestHost::new();
    write_stub(&host, "claude", r#"echo '{"loggedIn": false}'"#);
    host.set_env("ANTHROPIC_API_KEY", "sk-ant-never-shown");
    host.write_config("agent.gates = ['no-such-tool test']\nnotify.webhook_env = 'HOOK'\ngit.sign = true");

    DoctorOutput::run_doctor(&host, "")
        .assert_finding("agent needs-human", "claude setup-token")
        .assert_finding("billing warn", "ANTHROPIC_API_KEY is set")
        .assert_finding("gates needs-human", "no-such-tool")
        .assert_finding("notify needs-human", "HOOK")
        .assert_finding("git needs-human", "cannot sign")
        .assert_finding("hook pass", "it answers")
        .assert_absent("never-shown");

    host.write_config("[budget]\ndaily_celing = 3");
    assert_user_error(host.run("loop doctor"), &["line 2", "daily_celing"]);
}

#[test]
fn gates_run_only_on_request_and_outside_checkout() {
    let host = TestHost::new();
    let format_config =
        |setup| format!("[agent]\nkind = 'command'\ncommand = ['true']\nsetup = [{setup}]\ngates = ['ls built']");
    host.write_file(".gitignore", "built");
    host.write_config(&format_config("'touch built'"));
    DoctorOutput::run_doctor(&host, "--gates").assert_finding("gates pass", "in a fresh copy");
    assert!(!host.project_directory().join("built").exists());

    host.write_file("built", "left from an earlier build");
    host.write_config(&format_config(""));
    DoctorOutput::run_doctor(&host, "").assert_finding("gates pass", "ls built");
    DoctorOutput::run_doctor(&host, "--gates").assert_finding("gates needs-human", "`ls built` fails");
}

#[test]
fn generated_workflow_counts_as_scheduler() {
    let fixture = CliFixture::with_healthy_setup("");
    fixture.stub_response("GET actions/workflows/loop-tick.yml", json!({ "state": "active" }));
    fixture.run("loop schedule actions").assert_success();

    DoctorOutput::run_doctor(&fixture.host, "")
        .assert_finding("actions pass", "loop-tick.yml")
        .assert_absent("loop-tick-arm")
        .assert_absent("scheduler");
}
