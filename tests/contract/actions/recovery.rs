//! Refunds, transient errors in `finish`, and a workflow with a bad configuration.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::{
    emulator::{ActionsEmulator, TICK_WORKFLOW},
    jobs::{GREETING_SCRIPT, format_agent_config, read_state},
};
use crate::support::simulator_fixture::SimulatorFixture;

#[test]
fn failed_upload_of_orders_is_refunded() {
    let emulator = ActionsEmulator::new_armed(&format_agent_config(GREETING_SCRIPT));
    // The emulated upload copies its files with `cp`.
    emulator.write_script("bin/cp", "echo Artifact storage quota has been hit; exit 1");
    let run = emulator.trigger_schedule();
    assert_eq!((run.job_ids(), run.jobs[1].has_failed), (vec!["decide", "finish"], false), "{}", run.logs());
    let state = read_state(&emulator);
    let charges = [&state["leases"], &state["items"]["1"]["attempts"], &state["today"]["actions"]];
    assert_eq!(charges, [&json!([]), &Value::Null, &json!(0)]);
}

#[test]
fn finish_publishes_after_failed_download_install_push_and_write() {
    let emulator = ActionsEmulator::new_armed(&format_agent_config(GREETING_SCRIPT));
    let marker_path = emulator.user_host.path("download-failed");
    let marker = marker_path.display();
    let script = format!("case $2 in */work-1-*) [ -e {marker} ] || {{ touch {marker}; exit 1; }} ;; esac");
    emulator.write_script("bin/cp", &format!("case $3 in */parcel) {script} ;; esac; exec /bin/cp \"$@\""));
    let server_error = json!({ "status": 502 });
    emulator.sim.call_control_api(
        "faults",
        json!([
            // The first request is the checkout, and the second is the installation's.
            { "path": "service=git-upload-pack", "skip": 1, "effect": server_error },
            { "path": "service=git-receive-pack", "effect": server_error },
            { "method": "POST", "path": "/pulls$", "effect": server_error },
        ]),
    );
    let run = emulator.trigger_schedule().assert_success();
    assert!(marker_path.exists());
    assert_eq!(emulator.sim.get_pull_requests().len(), 1, "{}", run.logs());
    let state = read_state(&emulator);
    assert_eq!((&state["pending_pushes"], &state["items"]["1"]["attempts"]), (&Value::Null, &json!(1)));
}

#[test]
fn work_job_that_failed_before_its_agent_step_is_refunded() {
    for (agent_step_conclusion, expected_attempt_count) in [("skipped", 0), ("failure", 1)] {
        let mut fixture = SimulatorFixture::new_armed("");
        fixture.queue_issue("Add a thing", "");
        let head = fixture.fetch_dump()["branches"]["main"].clone();
        let run = fixture.call_control_api("workflow-run", json!({ "sha": head, "workflow": TICK_WORKFLOW }));
        fixture.host.set_env("GITHUB_RUN_ID", run["run_id"].to_string());
        fixture.run("loop-tick --no-dispatch --orders orders").assert_success();
        let steps = json!([{ "name": "Work", "status": "completed", "conclusion": agent_step_conclusion }]);
        let name = "loop-tick / work (advance 1)";
        let job =
            json!({ "sha": head, "workflow": TICK_WORKFLOW, "name": name, "conclusion": "failure", "steps": steps });
        fixture.call_control_api("check", job);
        fixture.run("loop finish 1 --parcel missing").assert_success();
        assert_eq!(fixture.get_attempt_count(1), expected_attempt_count);
    }
}

#[test]
fn bad_configuration_disables_workflow_after_a_day_and_arm_enables_it() {
    let valid_config = "[queue]\nmax_parallel = 0";
    let emulator = ActionsEmulator::new_armed(valid_config);
    emulator.user_host.write_config("[queue]\nmax_paralel = 0");
    emulator.commit_and_push();
    let head = emulator.sim.fetch_dump()["branches"]["main"].clone();
    let get_workflow_state = || emulator.sim.fetch_dump()["workflows"][TICK_WORKFLOW].clone();
    let failed_run = json!({ "sha": head, "workflow": TICK_WORKFLOW, "event": "schedule", "status": "failure" });
    emulator.sim.call_control_api("workflow-run", failed_run);
    for (hours, expected_state) in [(23, "active"), (25, "disabled_manually")] {
        emulator.sim.call_control_api("clock", json!({ "now": Utc::now() + TimeDelta::hours(hours) }));
        let run = emulator.trigger_schedule();
        assert!(run.jobs[0].has_failed && get_workflow_state() == expected_state, "{}", run.logs());
    }

    emulator.user_host.write_config(valid_config);
    emulator.commit_and_push();
    emulator.user_host.run("loop arm").assert_success();
    assert_eq!(emulator.trigger_schedule().assert_success().job_ids(), ["decide"]);
}
