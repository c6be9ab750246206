//! Snapshot test of the demo, which also covers the full path from an issue to its merge.

#[path = "../../demo/scenario.rs"]
mod scenario;
#[path = "../../demo/transcript.rs"]
mod transcript;

#[test]
fn demo_output_matches_snapshot() {
    insta::assert_snapshot!(anstream::adapter::strip_str(&scenario::run_scenario()).to_string());
}
