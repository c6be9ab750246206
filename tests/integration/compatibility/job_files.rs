//! Order files, parcel manifests and workspace progress files.

use std::fs;

use loop_tick::{issue_job::JobArtifact, storage::leases::JobOrderFile};
use serde_json::{Value, json};

use super::{
    golden::{assert_matches, assert_preserved, assert_round_trip, load_golden, read_golden_text},
    upgrade_fixture::{ESCALATED_ISSUE, RESERVED_ISSUE, restore_released_host},
};

const WORK_DIRECTORY: &str = "loop-home/work/acme/widgets";

#[test]
fn order_file_preserves_every_field() {
    assert_round_trip::<JobOrderFile>("formats/order.json");
}

#[test]
fn parcel_manifest_preserves_every_field_and_variant() {
    let directory = tempfile::tempdir().unwrap();
    for line in read_golden_text("formats/parcels.jsonl").lines() {
        let expected: Value = serde_json::from_str(line).unwrap();
        fs::write(directory.path().join("parcel.json"), line).unwrap();

        let parcel = JobArtifact::read(directory.path()).unwrap();

        assert_preserved("order", &expected["order"], &json!(parcel.order));
        let mut outcome = json!(parcel.result);
        outcome["lease"] = json!(parcel.order.lease);
        assert_preserved("outcome", &expected["outcome"], &outcome);
    }
}

/// The progress type is private, so this compares the file that a job writes with the released one.
#[test]
fn progress_file_of_a_running_job_keeps_every_field() {
    let fixture = restore_released_host();
    fixture.host.write_machine_config(&fixture.host.format_agent_config("[sandbox]\nenabled = false"));
    fixture.host.set_agent_script(r#"cp ../progress.json "$(dirname "$0")/progress.json""#);

    fixture.run(&format!("loop work {RESERVED_ISSUE}")).assert_success();

    let expected = load_golden(&format!("upgrade/host/{WORK_DIRECTORY}/issue-45/progress.json"));
    assert_matches(
        "progress.json",
        &expected,
        &fixture.host.read_json("../progress.json"),
        |path, expected, actual| expected == actual || path.ends_with("/branch") && actual == "loop/issue-44",
    );
}

#[test]
fn push_failure_in_progress_file_reaches_the_next_prompt() {
    let fixture = restore_released_host();
    let progress = fixture.host.read_json(format!("../{WORK_DIRECTORY}/issue-{ESCALATED_ISSUE}/progress.json"));
    fixture.host.write_file("../loop-home/prompts/context.md", "{{ held_back }}");
    fixture.host.write_file("../loop-home/prompts/rules.md", "");
    fixture.run(&format!("loop finish {RESERVED_ISSUE} --failed")).assert_success();
    fixture.run(&format!("loop retry {ESCALATED_ISSUE}")).assert_success();
    fixture.run("loop-tick --no-dispatch").assert_success();

    fixture.run(&format!("loop work {ESCALATED_ISSUE}")).assert_success();

    assert!(fixture.host.read_scratch_file("prompt").contains(progress["held_back"].as_str().unwrap()));
    let unpushed_file = format!("../{WORK_DIRECTORY}/issue-{ESCALATED_ISSUE}/tree/.github/ci.yml");
    assert_eq!(fixture.host.read_file(&unpushed_file), "changed\n");
}
