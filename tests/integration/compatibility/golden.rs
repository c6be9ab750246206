//! Reads golden files and compares values with them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub fn get_golden_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1").join(relative_path)
}

#[track_caller]
pub fn read_golden_text(relative_path: &str) -> String {
    fs::read_to_string(get_golden_path(relative_path))
        .unwrap_or_else(|error| panic!("failed to read golden file {relative_path}: {error}"))
}

#[track_caller]
pub fn load_golden<T: DeserializeOwned>(relative_path: &str) -> T {
    serde_json::from_str(&read_golden_text(relative_path))
        .unwrap_or_else(|error| panic!("failed to parse golden file {relative_path}: {error}"))
}

/// Asserts that each JSON document in the file is preserved by deserializing it as `T` and serializing it again.
#[track_caller]
pub fn assert_round_trip<T: Serialize + DeserializeOwned>(relative_path: &str) {
    let text = read_golden_text(relative_path);
    let documents: Vec<Value> = serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect();
    assert!(!documents.is_empty(), "golden file {relative_path} is empty");
    for expected in documents {
        let parsed: T = serde_json::from_value(expected.clone())
            .unwrap_or_else(|error| panic!("failed to parse golden file {relative_path}: {error}"));
        assert_preserved(relative_path, &expected, &serde_json::to_value(parsed).unwrap());
    }
}

/// Asserts that `actual` has every key and value of `expected`. Additional keys are allowed.
#[track_caller]
pub fn assert_preserved(label: &str, expected: &Value, actual: &Value) {
    assert_matches(label, expected, actual, |_, expected, actual| expected == actual);
}

/// Like [`assert_preserved`], but compares scalars with `is_match(path, expected, actual)`.
#[track_caller]
pub fn assert_matches(label: &str, expected: &Value, actual: &Value, is_match: ScalarMatcher) {
    let differences = find_differences(label, expected, Some(actual), is_match);
    assert!(differences.is_empty(), "incompatible with release 0.1.0:\n{}", differences.join("\n"));
}

type ScalarMatcher = fn(&str, &Value, &Value) -> bool;

fn find_differences(path: &str, expected: &Value, actual: Option<&Value>, is_match: ScalarMatcher) -> Vec<String> {
    match (expected, actual) {
        (_, None) => vec![format!("{path}: missing, expected {expected}")],
        (Value::Object(expected), Some(Value::Object(actual))) => expected
            .iter()
            .flat_map(|(key, value)| find_differences(&format!("{path}/{key}"), value, actual.get(key), is_match))
            .collect(),
        (Value::Array(expected), Some(Value::Array(actual))) if expected.len() == actual.len() => expected
            .iter()
            .enumerate()
            .flat_map(|(index, value)| find_differences(&format!("{path}/{index}"), value, actual.get(index), is_match))
            .collect(),
        (_, Some(actual)) if is_match(path, expected, actual) => Vec::new(),
        (_, Some(actual)) => vec![format!("{path}: expected {expected}, found {actual}")],
    }
}
