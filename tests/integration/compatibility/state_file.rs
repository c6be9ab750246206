//! state.json on the state branch.

use super::golden::{assert_preserved, load_golden, read_golden_text};
use crate::support::{
    cli_fixture::CliFixture,
    github::{LOOP_LOGIN, OWNER},
};
use loop_tick::domain::{
    issues::state::RepoState,
    model::{IssueNumber, NodeId},
};
use serde_json::{Value, json};

fn parse_state(relative_path: &str) -> RepoState {
    RepoState::parse(&read_golden_text(relative_path), &NodeId("R_widgets".into())).unwrap()
}

#[test]
fn state_preserves_every_field_and_variant() {
    for relative_path in ["formats/state.json", "upgrade/state.json"] {
        let actual = serde_json::from_str(&parse_state(relative_path).to_json()).unwrap();
        assert_preserved(relative_path, &load_golden(relative_path), &actual);
    }
}

#[test]
fn migration_to_version_2_changes_only_the_write_metadata() {
    for relative_path in ["formats/state.json", "upgrade/state.json"] {
        let (mut state, mut expected) = (parse_state(relative_path), load_golden::<Value>(relative_path));

        state.record_write("new");

        expected["writers"].as_array_mut().unwrap().push(json!("new"));
        (expected["version"], expected["sequence"]) = (json!(2), json!(expected["sequence"].as_u64().unwrap() + 1));
        assert_preserved(relative_path, &expected, &serde_json::from_str(&state.to_json()).unwrap());
        assert_eq!(RepoState::parse(&state.to_json(), &state.repository), Ok(state));
    }
}

/// A round trip cannot detect two fields of one type that exchange their stored names.
#[test]
fn state_counters_load_into_the_matching_fields() {
    let state = parse_state("formats/state.json");
    let issue = &state.items[&IssueNumber(42)];

    assert_eq!((issue.attempts, issue.non_attempt_runs), (2, 3));
    assert_eq!((f64::from(issue.usd), f64::from(issue.total_usd)), (1.25, 7.5));
    assert_eq!((state.today.actions, f64::from(state.today.usd)), (9, 12.5));
    assert_eq!(json!(issue.command_cursors)["issue"]["ids"], json!(["E_20"]));
    assert_eq!(json!(issue.feedback_cursors)["issue"]["ids"], json!(["E_10"]));
    assert!(state.arming.armed_at < state.arming.expires_at);
}

/// The fingerprint in state.json is a hash of serialized review states, so it depends on their variant names.
#[test]
fn review_fingerprint_matches_the_released_value() {
    let world = CliFixture::with_queued_issue("");
    world.run_tick();
    let pull_request = world.open_pr(LOOP_LOGIN, "loop/issue-42", "Closes #42");
    world.run("loop finish 42").assert_success();
    for state in ["DISMISSED", "COMMENTED", "APPROVED", "CHANGES_REQUESTED"] {
        world.add_review(OWNER, pull_request, state, "Review text.");
    }

    world.run_tick();

    let state: Value = serde_json::from_str(&world.get_state().to_json()).unwrap();
    assert_eq!(state["items"]["42"]["reviews_seen"], load_golden::<String>("formats/review-fingerprint.json"));
}
