//! `loop doctor` for a loop that ticks on GitHub Actions, under another account than the user's.

use serde_json::json;

use crate::support::{cli_fixture::CliFixture, doctor_output::DoctorOutput};

fn create_workflow_fixture(config: &str, secret_names: &[&str]) -> CliFixture {
    let fixture = CliFixture::with_healthy_setup(config);
    fixture.run("loop schedule actions").assert_success();
    fixture.stub_response("GET actions/workflows/loop-tick.yml", json!({ "state": "active" }));
    let secrets: Vec<_> = secret_names.iter().map(|name| json!({ "name": name })).collect();
    fixture.stub_response("GET actions/secrets", json!({ "secrets": secrets }));
    fixture
}

fn add_ruleset_that_user_bypasses(fixture: &CliFixture) {
    fixture.stub_response("GET rules/branches/loop-state", json!([{ "type": "pull_request", "ruleset_id": 1 }]));
    fixture.stub_response("GET rulesets/1", json!({ "current_user_can_bypass": "always" }));
}

#[test]
fn user_bypass_does_not_apply_to_workflow_token() {
    let fixture = create_workflow_fixture("", &[]);
    add_ruleset_that_user_bypasses(&fixture);
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("state needs-human", "GITHUB_TOKEN never may");
}

#[test]
fn bypass_of_account_in_secrets_is_known_only_inside_workflow() {
    let mut fixture = create_workflow_fixture("", &["LOOP_APP_PRIVATE_KEY"]);
    add_ruleset_that_user_bypasses(&fixture);
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("state warn", "unless the App").assert_no_blockers();
    fixture.host.set_env("GITHUB_RUN_ID", "1");
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("state pass", "no ruleset");
}

#[test]
fn events_that_workflow_token_cannot_trigger_are_reported() {
    let run_doctor = |secret_names| {
        let fixture = create_workflow_fixture("merge.enabled = true", secret_names);
        fixture.stub_response("GET rules/branches/main", json!([{ "type": "merge_queue", "ruleset_id": 1 }]));
        DoctorOutput::run_doctor(&fixture.host, "")
    };
    run_doctor(&[])
        .assert_finding("secrets warn", "waits until a user approves it")
        .assert_finding("secrets warn", "start no workflow on the base branch")
        .assert_finding("merge needs-human", "merge queue starts no CI");
    run_doctor(&["LOOP_GITHUB_TOKEN"]).assert_absent("merge queue").assert_no_blockers();
}

#[test]
fn generated_workflow_on_enterprise_server_is_reported() {
    let mut fixture = create_workflow_fixture("", &[]);
    DoctorOutput::run_doctor(&fixture.host, "").assert_absent("Enterprise Server");
    fixture.repo().is_enterprise = true;
    let api_url = format!("{}/api/v3", fixture.url);
    fixture.host.set_env("GITHUB_API_URL", api_url);
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("actions needs-human", "Enterprise Server cannot run");
}
