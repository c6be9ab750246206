//! `loop sandbox`, `loop doctor` and the preflight.

use super::*;
use crate::support::{
    assertions::{assert_contains, assert_user_error},
    cli_fixture::CliFixture,
    doctor_output::DoctorOutput,
    overnight_fixture::OvernightFixture,
};

#[test]
fn sandbox_command_writes_the_checkout_and_returns_the_exit_code() {
    let host = TestHost::new();
    host.write_file("../home/.ssh/id_ed25519", SECRET);
    let output = host.run("loop sandbox -- sh -c 'echo built > a.txt; cat ~/.ssh/id_ed25519; exit 7'");
    assert_eq!((output.exit_code, output.stdout.as_str(), host.read_file("a.txt").as_str()), (Some(7), "", "built\n"));
}

#[test]
fn sandbox_command_works_without_the_hook_binary() {
    let host = TestHost::new();
    host.write_file("../home/notes.txt", SECRET);
    let output =
        host.run(&format!("{} sandbox -- sh -c 'cat ~/notes.txt || echo denied'", host.copy_binary("loop").display()));
    assert_eq!(output.stdout, "denied\n");
}

#[test]
fn sandbox_command_refuses_the_home_directory_as_its_workspace() {
    let mut host = TestHost::new();
    host.set_env("HOME", host.project_directory());
    assert_user_error(host.run("loop sandbox -- touch a.txt"), &["home directory"]);
    assert!(!host.path("project/a.txt").exists());
}

#[test]
fn configured_paths_grant_only_themselves() {
    let host = TestHost::new();
    host.write_file("../home/data/shared/a.csv", "a");
    host.write_file("../home/data/private/b.csv", "b");
    host.write_config("[sandbox]\nread = [' ~/data/shared/ ', '']\nwrite = ['~/new output']");
    let probes = build_probes([
        ("read", "cat ~/data/shared/a.csv"),
        ("write readable path", "touch ~/data/shared/new.csv"),
        ("read sibling", "cat ~/data/private/b.csv"),
        ("write", "touch ~/'new output/a'"),
    ]);
    assert_eq!(run_probes(&host, &probes), "read\nwrite\nend\n");
}

#[test]
fn doctor_tests_canaries_and_removes_them() {
    let fixture = CliFixture::with_healthy_setup("");
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("sandbox pass", "every canary");
    assert_eq!(fixture.host.run_shell("find .. -name '.loop-canary-*'"), "");
}

#[test]
fn doctor_warns_about_a_weakened_sandbox() {
    for (config, expected) in [
        ("read = ['~']", "a job can read your home directory ->"),
        ("write = ['../tmp']", "write the temporary directory"),
        ("read = ['~/missing']", "missing does not exist"),
        ("enabled = false", "disabled"),
    ] {
        let fixture = CliFixture::with_healthy_setup(&format!("[sandbox]\n{config}"));
        DoctorOutput::run_doctor(&fixture.host, "").assert_finding("sandbox warn", expected);
    }
}

#[test]
fn doctor_runs_gates_confined() {
    let mut fixture = CliFixture::with_agent("", "");
    let mut probes = create_private_files(&fixture.host);
    probes.extend(build_probes([("history", "git log")]));
    fixture.configure_agent("", &format!("gates = [{:?}]", write_probe_command(&fixture.host, "gate", &probes)));
    fixture.run("loop doctor --gates");
    assert_eq!(fixture.host.read_scratch_file("gate"), "history\nend\n");
}

#[test]
fn preflight_checks_a_login_confined() {
    let mut fixture = OvernightFixture::new();
    fixture.write_file("../home/.tool/login", SECRET);
    fixture.create_run("- [ ] T1 Write one\n\n## Needs\n\n- login: cat ~/.tool/login\n", "");
    let output = fixture.run("loop run preflight");
    assert_eq!(output.exit_code, Some(1));
    assert_contains(fixture.read_run_file("PREFLIGHT.md"), "denied access to ~/.tool/login");
}
