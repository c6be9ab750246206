//! record.jsonl and STATE.json in an overnight run's directory.

use super::golden::{assert_round_trip, load_golden};
use loop_tick::{
    domain::overnight::RunEvent,
    overnight::{RunStatusFile, overview::TaskState},
};
use serde_json::{Value, json};

#[test]
fn event_log_preserves_every_field_and_variant() {
    assert_round_trip::<RunEvent>("formats/record-events.jsonl");
}

#[test]
fn status_file_preserves_every_field_and_variant() {
    assert_round_trip::<RunStatusFile>("formats/run-states.jsonl");
}

#[test]
fn task_states_keep_their_serialized_names() {
    let task_states = [
        TaskState::Done,
        TaskState::InProgress,
        TaskState::Open,
        TaskState::Blocked,
        TaskState::OutOfAttempts,
        TaskState::NeedsInput,
    ];
    assert_eq!(json!(task_states), load_golden::<Value>("outputs/task-states.json"));
}
