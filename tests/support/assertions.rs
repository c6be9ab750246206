//! Assertions on text and command output.

use super::host::CommandOutput;

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, expected: &str) {
    assert!(text.as_ref().contains(expected), "expected {expected:?} in:\n{}", text.as_ref());
}

#[track_caller]
pub fn assert_contains_all(text: &str, expected_parts: &[&str]) {
    for expected in expected_parts {
        assert_contains(text, expected);
    }
}

/// Asserts exit code 2, and that stderr contains each of `expected_parts`.
#[track_caller]
pub fn assert_user_error(output: CommandOutput, expected_parts: &[&str]) {
    assert_eq!(output.exit_code, Some(2), "{output:?}");
    assert_contains_all(&output.stderr, expected_parts);
}
