//! The gates and the pull request, when the agent creates files that git ignores.

use loop_tick::domain::model::{Action::*, job::JobStatus};

use crate::support::{assertions::assert_contains_all, cli_fixture::CliFixture, job_fixture::*};

const AGENT_SCRIPT: &str =
    "echo lib/ > .gitignore; mkdir -p src/lib; echo code > src/lib/util.js; echo x > src/main.js";

fn create_pull_request_body(gate: &str) -> String {
    let fixture = CliFixture::with_agent(AGENT_SCRIPT, &format!("gates = ['{gate}']"));
    fixture.run_full_tick();
    fixture.get_item(43).body
}

#[test]
fn gate_that_needs_an_ignored_file_is_not_reported_as_passed() {
    let body = create_pull_request_body("test -f src/lib/util.js");
    assert_contains_all(&body, &["not verified on this commit", "The gates fail without them", "src/lib"]);
    assert!(!body.contains("Passed"), "{body}");
}

#[test]
fn gates_run_without_ignored_files_and_pull_request_names_them() {
    let body = create_pull_request_body("test ! -e src/lib");
    assert_contains_all(&body, &["- Passed", "files that git ignores", "src/lib"]);
    assert!(!body.contains("fail without"), "{body}");
}

#[test]
fn ignored_files_are_restored_after_the_gates() {
    let fixture = JobFixture::with_settings("gates = ['false']");
    let result = fixture.run_job(Advance, AGENT_SCRIPT);
    assert_eq!((result.status, result.gates_need_ignored_paths), (JobStatus::GatesFailed, false));
    assert_eq!(fixture.read_file(fixture.wait_for_unpushed_work().join("src/lib/util.js")), "code\n");
}

#[test]
fn build_output_of_the_gates_is_not_listed() {
    let fixture = JobFixture::with_settings("gates = ['mkdir -p build; touch build/output']");
    let result = fixture.run_job(Advance, "mkdir build; touch build/output; echo x > b.txt");
    assert_eq!((result.status, result.ignored_new_paths), (JobStatus::Done, Vec::new()));
}

#[test]
fn packages_that_the_agent_changed_are_installed_again_before_the_gates() {
    for (script, expected_setup_count) in [("echo patched > node_modules/a.js", 2), ("mkdir node_modules/.cache", 1)] {
        let fixture = JobFixture::with_settings(
            "setup = ['echo >> $SCRATCH/setups; mkdir node_modules; touch node_modules/a.js']
             gates = ['grep patched node_modules/a.js']",
        );
        fixture.push_as_user("main", "echo node_modules/ >> .gitignore");

        let result = fixture.run_job(Advance, &format!("echo x > b.txt; {script}"));

        let setup_count = fixture.read_scratch_file("setups").lines().count();
        assert_eq!((result.status, setup_count), (JobStatus::GatesFailed, expected_setup_count), "{script}");
    }
}
