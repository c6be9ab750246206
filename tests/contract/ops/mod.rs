//! Setup through cron and `loop watch`, `loop doctor` with each token type, and validation of scheduler files.

use std::fs;

use serde_json::json;

use crate::support::{
    assertions::assert_contains_all,
    claude::{read_model_requests, with_claude},
    doctor_output::DoctorOutput,
    github_simulator::{GitHubSimulator, REPO},
    host::{TestHost, find_program},
    stubs::{SPECIAL_CHAR_DIRECTORY, install_stubs, read_stub_file, run_as_cron, with_special_char_paths},
    wait::wait_until,
};

/// Returns a host with a clone of the simulator's repository and an agent that runs `agent_script`.
fn create_checkout(sim: &GitHubSimulator, agent_script: &str) -> TestHost {
    let host = sim.create_host();
    install_stubs(&host);
    host.set_agent_script(agent_script);
    host.run(&format!("git clone -q {}/{REPO}.git .", sim.url)).assert_success();
    host.write_machine_config(&host.format_agent_config(""));
    host
}

#[test]
fn init_and_cron_produce_pull_request() {
    let sim = GitHubSimulator::start();
    let host = create_checkout(&sim, "echo spins > widget");
    host.run("loop init").assert_success();
    DoctorOutput::run_doctor(&host, "")
        .assert_no_blockers()
        .assert_finding("loop warn", "not armed")
        .assert_finding("labels pass", "will create");
    assert!(sim.take_request_log().iter().all(|request| request["kind"] == "read"));
    host.run("loop arm").assert_success();
    host.run("loop schedule cron --install --save-secrets").assert_success();
    sim.queue_issue("Add a widget", "It should spin.");

    assert!(run_as_cron(&read_stub_file(&host, "crontab")).status.success());

    assert_eq!(sim.fetch_dump()["pulls"][0]["author"], "loop-bot");
    DoctorOutput::run_doctor(&host, "").assert_no_blockers().assert_finding("scheduler pass", "the last tick was");
}

#[test]
fn doctor_diagnoses_each_token_type() {
    let sim = GitHubSimulator::start();
    let mut host = create_checkout(&sim, "");
    let mut run_doctor_with_token = |token: &str| {
        host.set_env("GH_TOKEN", token);
        DoctorOutput::run_doctor(&host, "")
    };
    run_doctor_with_token("pat-loop-bot")
        .assert_finding("token warn", "does not list")
        .assert_finding("push pass", "")
        .assert_absent("account");
    run_doctor_with_token("token-owner").assert_finding("account warn", "can neither approve");
    run_doctor_with_token("token-triager")
        .assert_finding("token needs-human", "no write access")
        .assert_finding("push needs-human", "403");
    run_doctor_with_token("token-github-actions[bot]")
        .assert_finding("account warn", "waits until a user approves")
        .assert_no_blockers();
    run_doctor_with_token("token-loop-app[bot]").assert_finding("expiry warn", "lasts an hour").assert_no_blockers();
    run_doctor_with_token("revoked").assert_finding("token needs-human", "401");

    // The simulator sends neither header by default.
    let repository = sim.send_request("loop-bot", &format!("GET /repos/{REPO}"), json!(null));
    let mock_response_headers = |headers| {
        let effect = json!({ "status": 200, "headers": headers, "body": repository });
        sim.call_control_api("faults", json!([{ "path": "widgets$", "effect": effect }]));
    };
    mock_response_headers(json!({ "x-oauth-scopes": "gist, read:org" }));
    run_doctor_with_token("token-loop-bot").assert_finding("token needs-human", "lacks the scope `repo`");
    mock_response_headers(
        json!({ "x-oauth-scopes": "gist, repo", "github-authentication-token-expiration": "2020-02-01 10:00:00 UTC" }),
    );
    run_doctor_with_token("token-loop-bot")
        .assert_finding("token pass", "loop-bot")
        .assert_finding("expiry warn", "Sat 1 Feb 10:00 UTC");

    host.run("openssl genrsa -out ../app.pem 2048").assert_success();
    host.set_env("LOOP_APP_ID", "1");
    host.set_env("LOOP_APP_PRIVATE_KEY", "../app.pem");
    DoctorOutput::run_doctor(&host, "").assert_finding("token pass", "the App loop-app[bot]").assert_absent("expiry");
    host.run("loop schedule cron --install --save-secrets").assert_success();
    let installation =
        json!({ "id": 1, "permissions": { "contents": "write", "issues": "read", "pull_requests": "write" } });
    sim.call_control_api(
        "faults",
        json!([{ "path": "installation$", "times": null, "effect": { "status": 200, "body": installation } }]),
    );
    DoctorOutput::run_doctor(&host, "").assert_finding("token needs-human", "issues: write, checks: read");
    assert_eq!(sim.fetch_dump()["branches"].as_object().unwrap().len(), 1);
}

#[test]
fn doctor_detects_repository_misconfiguration() {
    let sim = GitHubSimulator::start();
    let host = create_checkout(&sim, "");
    sim.call_control_api("repo", json!({ "required_checks": ["DCO"], "required_approvals": 1 }));
    DoctorOutput::run_doctor(&host, "")
        .assert_finding("sign-off warn", "a ruleset")
        .assert_finding("state pass", "no ruleset")
        .assert_no_blockers();
    sim.call_control_api("repo", json!({ "has_issues": false }));
    DoctorOutput::run_doctor(&host, "").assert_finding("repository needs-human", "issues turned off");
    sim.call_control_api("repo", json!({ "has_issues": true, "rename_to": "gadgets" }));
    DoctorOutput::run_doctor(&host, "").assert_finding("repository warn", "was renamed to acme/gadgets");
    sim.call_control_api("repo", json!({ "archived": true }));
    DoctorOutput::run_doctor(&host, "").assert_finding("repository needs-human", "archived");
}

#[test]
fn doctor_reads_usage_from_claude_and_trial_sends_no_model_request() {
    with_claude(json!({ "turns": [], "side": { "text": "ok", "limits": { "5h": 0.42, "7d": 0.1 } } }), |host| {
        DoctorOutput::run_doctor(&host, "--trial").assert_finding("agent pass", "installed").assert_no_blockers();
        assert_eq!(read_model_requests().len(), 0);
        DoctorOutput::run_doctor(&host, "")
            .assert_finding("agent pass", "answers")
            .assert_finding("usage pass", "42%")
            .assert_finding("hook pass", "")
            .assert_no_blockers();
        assert_eq!(read_model_requests().len(), 1);
    });
}

#[test]
fn watch_starts_next_job_immediately_and_sigint_saves_work() {
    let sim = GitHubSimulator::start();
    let host = create_checkout(
        &sim,
        r#"echo work > "widget-$LOOP_ISSUE"; [ $LOOP_ISSUE = 1 ] || { touch "$SCRATCH/at-work"; sleep 600; }"#,
    );
    host.run("loop arm").assert_success();
    sim.queue_issue("First", "");
    sim.queue_issue("Second", "");

    let watch_process = host.spawn_command("loop watch --every 1h");
    wait_until("the second agent has started", || host.scratch_path("at-work").exists());
    let output = watch_process.interrupt();

    assert_contains_all(&output, &["advance    #1 First", "advance    #2 Second", "saving the work of 1 job"]);
    assert_eq!(output.matches("#1 First").count(), 1, "{output}");
    assert_contains_all(&host.run("loop-tick --dry-run").assert_success().stdout, &["action=resume issue=2"]);
}

#[test]
fn watch_ticks_during_job_only_below_max_parallel() {
    let sim = GitHubSimulator::start();
    let host = create_checkout(&sim, r#"touch "$SCRATCH/at-work-$LOOP_ISSUE"; sleep 600"#);
    host.write_config("queue.max_parallel = 2");
    host.run("loop arm").assert_success();
    sim.queue_issue("First", "");
    let watch_process = host.spawn_command("loop watch --every 20ms");
    watch_process.wait_for_output("in-flight");

    sim.queue_issue("Second", "");
    wait_until("both agents have started", || {
        (1..=2).all(|issue| host.scratch_path(&format!("at-work-{issue}")).exists())
    });

    assert_contains_all(&watch_process.interrupt(), &["saving the work of 2 jobs"]);
    let ticks = fs::read_to_string(host.loop_home().join("repos/acme/widgets/ticks.jsonl")).unwrap();
    assert_contains_all(ticks.lines().last().unwrap(), &["action=advance issue=2"]);
}

#[test]
fn systemd_accepts_units_with_special_char_paths() {
    let mut host = TestHost::new();
    install_stubs(&host);
    host.run("loop schedule systemd --install --no-check --every 1h").assert_success();
    with_special_char_paths(&mut host, "schedule systemd --install --no-check --repo acme/wid.gets_2");
    let units: Vec<_> =
        fs::read_dir(host.path("home/.config/systemd/user")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(units.len(), 4);
    host.set_env("XDG_RUNTIME_DIR", host.path("tmp"));
    let verify_units = |level| {
        let mut command = host.build_command(&format!("{} --user verify", find_program("systemd-analyze").display()));
        let output = command.args(&units).env("SYSTEMD_LOG_LEVEL", level).output().unwrap();
        let output_text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{output_text}");
        output_text
    };

    assert!(!verify_units("info").contains("loop-tick"), "{}", verify_units("info"));
    let directory = host.path(SPECIAL_CHAR_DIRECTORY).display().to_string();
    let expected_lines =
        [format!("WorkingDirectory: {directory}/project\n"), format!("Environment: LOOP_HOME={directory}/loop home\n")];
    assert_contains_all(&verify_units("debug"), &[&expected_lines[0], &expected_lines[1], "KillMode: process"]);
}

#[test]
fn launchd_plist_is_valid_and_preserves_paths() {
    let mut host = TestHost::new();
    let plist = with_special_char_paths(&mut host, "schedule launchd --no-check --repo acme/widgets");
    let to_json = "import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))";

    let parsed = host
        .run_with_stdin(&format!("{} -c '{to_json}'", find_program("python3").display()), plist)
        .assert_success()
        .parse_json();

    assert_eq!(
        parsed["ProgramArguments"],
        json!([host.path(SPECIAL_CHAR_DIRECTORY).join("loop-tick"), "--repo", "acme/widgets"])
    );
    assert_eq!(parsed["EnvironmentVariables"]["LOOP_HOME"], json!(host.path(SPECIAL_CHAR_DIRECTORY).join("loop home")));
}
