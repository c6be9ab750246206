//! Ticks on a host whose storage is unusable, and the files that ticks prune.

use std::fs;

use super::*;

#[test]
fn unwritable_loop_home_reserves_nothing_and_notifies_once_per_outage() {
    let mut fixture = CliFixture::with_agent("", "");
    let notify =
        format!("[notify]\ncommand = ['sh', '-c', 'echo sent >> {}']", fixture.host.scratch_path("sent").display());
    fixture.configure_agent("echo hello > a.txt", &notify);
    let count_notifications = || fixture.host.read_scratch_file("sent").lines().count();
    // Permissions would not stop root, so a file takes the path of a directory.
    let run_broken_tick = |path: &str| {
        fixture.host.run_shell(&format!("mkdir -p {path}; mv {path} ../moved; touch {path}"));
        let output = fixture.run("loop-tick");
        fixture.host.run_shell(&format!("rm {path}; mv ../moved {path}"));
        assert_eq!((output.exit_code, output.stdout.trim()), (Some(1), &*format_none_verdict("host-unavailable")));
        assert_contains(output.stderr, "cannot write to");
    };

    run_broken_tick("../loop-home/work");
    run_broken_tick("../loop-home/work");

    assert_eq!((count_notifications(), fixture.host.count_calls("42")), (1, 0));
    assert_eq!(fixture.run("loop status --json").parse_json()["today"]["actions"], 0);
    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");

    fixture.queue_issue("Add a gadget", "");
    let previous_count = count_notifications();
    run_broken_tick("../tmp");
    assert_eq!(count_notifications(), previous_count + 1);
}

#[test]
fn idle_tick_does_not_check_storage() {
    let fixture = CliFixture::new("");
    fixture.run("loop arm").assert_success();
    fixture.host.write_file("../loop-home/work", "");
    assert_eq!(fixture.run_full_tick(), format_none_verdict("idle"));
}

#[test]
fn tick_trims_scheduler_log_and_removes_only_its_own_old_temporary_directories() {
    let fixture = CliFixture::with_agent("echo hello > a.txt", "");
    let log =
        fixture.host.write_file("../loop-home/loop-tick.acme.widgets.log", "old line\n".repeat(200_000) + "last\n");
    fixture
        .host
        .run_shell("cd ../tmp; mkdir loop-git-old loop-git-new other; touch -t 200001010000 loop-git-old other");

    fixture.run_full_tick();

    let text = fs::read_to_string(log).unwrap();
    assert!(text.len() < 1 << 20 && text.starts_with("old line\n") && text.ends_with("last\n"));
    assert_eq!(fixture.host.run_shell("ls ../tmp"), "loop-git-new\nother");
}
