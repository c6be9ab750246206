//! The three sources from which the composite action installs the binaries.

use serde_json::json;

use super::emulator::{ARM_WORKFLOW, ActionsEmulator};
use crate::support::host::get_binary_path;

#[test]
fn missing_binaries_error_suggests_upload() {
    let run = ActionsEmulator::new("", "").trigger_schedule();
    assert!(run.jobs[0].has_failed && run.logs().contains("loop schedule actions --upload"), "{}", run.logs());
}

#[test]
fn only_manual_run_builds_and_later_ticks_reuse_binaries() {
    let emulator = ActionsEmulator::new("", "--build-from https://example.com/loop-tick.git");
    // Stub the toolchain. `loop` must be the real binary, since it uploads itself.
    emulator.write_script("bin/rustup", "");
    emulator.write_launchers();
    let (loop_binary, launcher) = (get_binary_path("loop"), emulator.user_host.path("launchers/loop-tick"));
    let install = format!("for root; do :; done; cd $root/bin; strip -o loop {loop_binary:?}; cp {launcher:?} .");
    emulator.write_script("bin/cargo", &format!("echo cargo \"$@\" \"[$TOKEN$GH_TOKEN]\"; {install}"));

    let logs_before_build = emulator.trigger_schedule().logs();
    assert!(logs_before_build.contains("not built yet") && !logs_before_build.contains("cargo"), "{logs_before_build}");
    let arm_logs = emulator
        .trigger_event(ARM_WORKFLOW, "workflow_dispatch", json!({ "inputs": { "command": "arm" } }))
        .assert_success()
        .logs();
    assert!(
        arm_logs.contains("--locked --git https://example.com/loop-tick.git") && arm_logs.contains(" []\n"),
        "{arm_logs}"
    );
    let logs_after_build = emulator.trigger_schedule().assert_success().logs();
    assert!(logs_after_build.contains("reason=idle") && !logs_after_build.contains("cargo"), "{logs_after_build}");
    assert_eq!(emulator.user_host.run_remote_git("branch --format=%(refname:short)"), "loop-state\nmain");
}

#[test]
fn release_archive_name_matches_release_workflow() {
    let mut emulator = ActionsEmulator::new("", "--action-repo acme/tools");
    // The simulator does not serve releases, so they are served from a directory.
    let git_dir = emulator.sim.fetch_dump()["git_dir"].to_string();
    let release = format!("../web/acme/tools/releases/download/v{}", env!("CARGO_PKG_VERSION"));
    emulator.runner_env["GITHUB_SERVER_URL"] = format!("file://{}", emulator.user_host.path("web").display()).into();
    emulator.user_host.run(&format!("mkdir -p {release}")).assert_success();
    emulator.user_host.run(&format!("ln -s {git_dir} ../web/acme/widgets")).assert_success();
    assert!(emulator.trigger_schedule().logs().contains("acme/tools has no release"));

    emulator.write_launchers();
    let archive = format!("{release}/loop-tick-{}-unknown-linux-gnu.tar.gz", std::env::consts::ARCH);
    emulator.user_host.run(&format!("tar -czf {archive} -C ../launchers loop loop-tick")).assert_success();
    assert!(emulator.trigger_schedule().assert_success().logs().contains("reason=not-armed"));
    assert!(include_str!("../../../.github/workflows/release.yml").contains("\"loop-tick-$TARGET.tar.gz\""));
}

#[test]
fn upload_includes_the_hook_binary() {
    let emulator = ActionsEmulator::new("", "");
    let host = &emulator.user_host;
    for name in ["loop-tick", "loop-hook"] {
        emulator.write_script(&format!("installed/{name}"), "");
    }
    host.run(&format!("strip -o ../installed/loop {:?}", get_binary_path("loop"))).assert_success();

    host.run(&format!("{:?} schedule actions --upload", host.path("installed/loop"))).assert_success();

    let reference = host.run_remote_git("for-each-ref --format=%(refname) refs/loop-tick");
    assert_eq!(host.run_remote_git(&format!("ls-tree --name-only {reference}")), "loop\nloop-hook\nloop-tick");
}
