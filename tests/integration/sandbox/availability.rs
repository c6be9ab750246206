//! Machines that cannot enforce the sandbox.
#![cfg(target_os = "linux")]

use crate::support::{
    assertions::assert_contains_all, cli_fixture::CliFixture, doctor_output::DoctorOutput,
    overnight_fixture::OvernightFixture,
};

const EXPECTED_PARTS: [&str; 2] = ["the sandbox cannot be enforced", "sandbox.enabled = false"];

#[test]
fn tick_reserves_nothing_until_the_sandbox_is_disabled() {
    let mut fixture = CliFixture::with_agent("echo hello > a.txt", "");
    for abi in ["0", "1"] {
        fixture.host.set_env("LOOP_LANDLOCK_ABI", abi);
        let output = fixture.run("loop-tick");
        assert_eq!((output.exit_code, output.stdout.trim()), (Some(1), "action=none reason=host-unavailable"));
        assert_contains_all(&output.stderr, &EXPECTED_PARTS);
    }
    assert_eq!(fixture.run("loop status --json").parse_json()["today"]["actions"], 0);
    assert_eq!(fixture.host.count_calls("42"), 0);

    fixture.configure_agent("echo hello > a.txt", "[sandbox]\nenabled = false");
    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");
}

#[test]
fn headless_run_does_not_start_even_if_the_check_is_waived() {
    let mut fixture = OvernightFixture::new();
    fixture.set_env("LOOP_LANDLOCK_ABI", "0");
    fixture.create_run("- [ ] T1 Write one\n", "");
    assert_eq!(fixture.run("loop run preflight").exit_code, Some(1));
    let output = fixture.run("loop run go --headless --waive sandbox");
    assert_contains_all(&output.stderr, &EXPECTED_PARTS);
    assert_eq!((output.exit_code, fixture.get_called_tasks().as_str()), (Some(2), ""));
}

#[test]
fn sandbox_command_runs_nothing_and_doctor_fails() {
    let mut fixture = CliFixture::with_healthy_setup("");
    fixture.host.set_env("LOOP_LANDLOCK_ABI", "0");
    assert_eq!(fixture.run("loop sandbox -- touch a.txt").exit_code, Some(127));
    assert!(!fixture.host.path("project/a.txt").exists());
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("sandbox needs-human", EXPECTED_PARTS[1]);
}
