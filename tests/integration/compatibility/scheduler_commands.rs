//! The cron lines, systemd units, launchd agent and Actions workflow that `loop schedule` of release 0.1.0 wrote.

use super::{
    golden::read_golden_text,
    upgrade_fixture::{expand_placeholders, list_pushed_files, restore_released_host},
};
use crate::support::{cli_fixture::CliFixture, script_agent::SUCCESS_SCRIPT, stubs::run_as_cron, wait::wait_until};

const CRONTAB_PATH: &str = "../tmp/crontab";
const SERVICE_PATH: &str = "../home/.config/systemd/user/loop-tick.acme.widgets.service";
const PLIST_PATH: &str = "../home/Library/LaunchAgents/loop-tick.acme.widgets.plist";

fn run_cron_entry(fixture: &CliFixture, entry_name: &str) {
    let crontab = fixture.host.read_file(CRONTAB_PATH);
    let output = run_as_cron(crontab.lines().find(|line| line.ends_with(entry_name)).unwrap());
    assert!(output.status.success(), "{}", fixture.host.read_file(format!("../loop-home/{entry_name}.log")));
}

/// Restores the fixture and disarms the loop, so that a scheduled tick has a fixed verdict and starts no job.
fn restore_disarmed() -> CliFixture {
    let fixture = restore_released_host();
    fixture.run("loop disarm").assert_success();
    fixture
}

#[test]
fn released_cron_line_runs_a_tick() {
    let fixture = restore_disarmed();

    run_cron_entry(&fixture, "loop-tick.acme.widgets");

    assert!(fixture.host.read_file("../loop-home/loop-tick.acme.widgets.log").contains("action=none reason=disarmed"));
}

#[test]
fn released_systemd_command_runs_a_tick() {
    let fixture = restore_disarmed();
    let service = fixture.host.read_file(SERVICE_PATH);
    let get_values = |key| service.lines().filter_map(|line| line.strip_prefix(key)).collect::<Vec<_>>().join(" ");

    let output =
        fixture.run(&format!("env -i {} {}", get_values("Environment="), get_values("ExecStart="))).assert_success();

    assert_eq!(output.stdout.trim_end(), "action=none reason=disarmed");
}

#[test]
fn released_launchd_command_runs_a_tick() {
    let fixture = restore_disarmed();
    let plist = fixture.host.read_file(PLIST_PATH);
    let array = plist.split_once("<array>").unwrap().1.split_once("</array>").unwrap().0;
    let arguments = array.split("<string>").filter_map(|element| Some(element.split_once("</string>")?.0));

    let output = fixture.run(&shlex::try_join(arguments).unwrap()).assert_success();

    assert_eq!(output.stdout.trim_end(), "action=none reason=disarmed");
}

#[test]
fn released_overnight_cron_line_restarts_a_killed_driver() {
    let fixture = restore_released_host();
    fixture.host.set_agent_script("hang");
    let driver = fixture.host.spawn_command("loop run resume");
    fixture.host.wait_for_agent_hang();
    drop(driver);
    fixture.host.set_agent_script(SUCCESS_SCRIPT);

    run_cron_entry(&fixture, "loop-tick.overnight");

    // The cron line uses the system clock, by which the run's deadline may have passed.
    wait_until("the run has ended", || {
        let status = fixture.run("loop run status --json").assert_success().parse_json();
        status["phase"] == "DONE" || status["halt"]["limit"] == "deadline"
    });
}

#[test]
fn doctor_finds_the_released_entries() {
    let report = restore_released_host().run("loop doctor --json").parse_json();

    let findings = report["findings"].as_array().unwrap().iter();
    let passed_count = findings.filter(|finding| finding["name"] == "scheduler" && finding["level"] == "pass").count();
    assert_eq!(passed_count, 3, "{report}");
}

#[test]
fn install_replaces_the_released_cron_line() {
    let fixture = restore_released_host();

    fixture.run("loop schedule cron --install --no-check --every 10m").assert_success();

    let crontab = fixture.host.read_file(CRONTAB_PATH);
    assert_eq!(crontab.lines().count(), 2, "{crontab}");
    assert_eq!(crontab.lines().filter(|line| line.starts_with("*/10 ")).count(), 1, "{crontab}");
}

#[test]
fn remove_deletes_the_released_entries() {
    let fixture = restore_released_host();

    for arguments in ["cron", "cron --no-github", "systemd", "launchd"] {
        fixture.run(&format!("loop schedule {arguments} --remove")).assert_success();
    }

    assert_eq!(fixture.host.read_file(CRONTAB_PATH), "");
    assert!(!fixture.host.project_directory().join(SERVICE_PATH).exists());
    assert!(!fixture.host.project_directory().join(PLIST_PATH).exists());
}

#[test]
fn released_workflow_commands_complete_a_job() {
    let mut fixture = restore_released_host();
    fixture.run("loop disarm --now").assert_success();
    fixture.run("loop arm").assert_success();
    let workflow = read_golden_text("workflows/loop-tick.yml");
    let run_step = |fixture: &CliFixture, prefix: &str| {
        let command = workflow.lines().find_map(|line| line.find(prefix).map(|index| &line[index..])).unwrap();
        let script = format!("PATH=\"@BIN@:$PATH\"; {command}");
        fixture.host.run_with_stdin("sh", expand_placeholders(fixture, &script)).assert_success();
    };
    for (name, relative_path) in [("RUNNER_TEMP", "tmp"), ("GITHUB_OUTPUT", "tmp/outputs")] {
        let path = fixture.host.path(relative_path);
        fixture.host.set_env(name, path);
    }
    fixture.host.set_env("GITHUB_ACTIONS", "true");

    run_step(&fixture, "loop-tick --no-dispatch");
    let outputs = fixture.host.read_file("../tmp/outputs");
    let jobs = outputs.lines().find_map(|line| line.strip_prefix("runs=")).unwrap();
    let jobs: Vec<serde_json::Value> = serde_json::from_str(jobs).unwrap();
    let job = jobs.iter().find(|job| job["issue"] == 44).unwrap();
    fixture.host.set_env("ISSUE", "44");
    fixture.host.set_env("LEASE", job["lease"].as_str().unwrap());
    run_step(&fixture, "exec loop work");
    run_step(&fixture, "loop finish \"");

    assert_eq!(list_pushed_files(&fixture, 44), [".github", "44.txt", "README.md"]);
}
