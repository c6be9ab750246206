use std::fs;

use crate::support::{
    assertions::{assert_contains_all, assert_user_error},
    cli_fixture::CliFixture,
    github::Fault,
    overnight_fixture::{OvernightFixture, THREE_TASKS},
    stubs::run_as_cron,
    wait::wait_until,
};

#[test]
fn watch_prints_unchanged_verdict_once_and_recovers_from_outage() {
    let fixture = CliFixture::new("");
    fixture.run("loop arm").assert_success();
    fixture.take_request_log();
    let watch_process = fixture.host.spawn_command("loop watch --every 20ms");

    wait_until("three ticks have run", || fixture.repo().request_log.len() >= 3);
    fixture.inject_fault("", Fault::Status(503));
    watch_process.wait_for_output("github-unavailable");
    fixture.clear_faults();
    wait_until("a tick has succeeded after the outage", || {
        watch_process.read_output().matches("nothing is queued").count() == 2
    });

    let output = watch_process.interrupt();
    assert_eq!(output.lines().count(), 5, "{output}");
    assert_eq!(fixture.take_write_names(), [""; 0]);
}

#[test]
fn watch_rejects_config_from_branch_checked_out_later() {
    let fixture = CliFixture::with_healthy_setup("queue.label = 'other'");
    let commit = "git -c user.name=me -c user.email=me@localhost commit -qam change";
    let branch_script = format!(
        "git checkout -qb trunk && git add -A && {commit} && git checkout -qb theirs \
         && echo >> .github/loop.toml && {commit} && git checkout -q trunk"
    );
    fixture.run(&format!("sh -c '{branch_script}'")).assert_success();
    let watch_process = fixture.host.spawn_command("loop watch --every 20ms");
    watch_process.wait_for_output("nothing is queued");

    fixture.run("git checkout -q theirs").assert_success();

    watch_process.wait_for_output("another .github/loop.toml");
    watch_process.interrupt();
}

#[test]
fn watch_sleeps_at_daily_limit_until_local_command() {
    let mut fixture = CliFixture::with_healthy_setup("budget.daily_action_ceiling = 0");
    fixture.host.set_env("LOOP_NOW", "2027-01-04T09:00:00Z");
    let watch_process = fixture.host.spawn_command("loop watch --every 20ms");
    watch_process.wait_for_output("daily-ceiling  until Tue 5 Jan 00:00 UTC");
    let log = fixture.host.loop_home().join("repos/acme/widgets/ticks.jsonl");
    wait_until("ticks.jsonl exists", || log.exists());

    fixture.run("loop disarm").assert_success();

    watch_process.wait_for_output("disarmed");
    watch_process.interrupt();
    assert_eq!(fs::read_to_string(log).unwrap().matches("reason=daily-ceiling").count(), 1);
}

#[test]
fn watch_reports_invalid_config_and_reloads_without_restart() {
    let fixture = CliFixture::new("nonsense");
    assert_user_error(fixture.run("loop watch"), &["loop.toml"]);

    fixture.host.write_config("");
    let watch_process = fixture.host.spawn_command("loop watch --every 20ms");
    watch_process.wait_for_output("not-armed");
    fixture.host.write_config("nonsense");
    watch_process.wait_for_output("loop.toml, line 1");
    fixture.host.write_config("");
    fixture.run("loop arm").assert_success();
    watch_process.wait_for_output("idle");
    assert_eq!(watch_process.interrupt().matches("loop.toml, line 1").count(), 1);
}

/// Creates an overnight run whose driver was killed during the first task.
fn create_orphaned_run() -> OvernightFixture {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script("if is_first_call hang; then hang; fi");
    fixture.prepare_run(THREE_TASKS, "");
    let driver = fixture.spawn_command("loop run go --headless");
    fixture.wait_for_agent_hang();
    drop(driver);
    fixture
}

#[test]
fn watch_resumes_overnight_run_without_github() {
    let fixture = create_orphaned_run();

    let watch_process = fixture.spawn_command("loop watch");

    fixture.wait_for_phase("DONE");
    assert_contains_all(&watch_process.interrupt(), &["overnight runs", "continuing run"]);
}

#[test]
fn cron_line_resumes_overnight_run_without_github() {
    let fixture = create_orphaned_run();
    // LOOP_NOW is not forwarded to scheduler entries, so add it here.
    let cron_line = fixture
        .run("loop schedule cron --no-check")
        .assert_success()
        .stdout
        .replace("export ", "export LOOP_NOW=2027-01-04T22:05:00Z ");

    assert!(run_as_cron(&cron_line).status.success());

    fixture.wait_for_phase("DONE");
}
