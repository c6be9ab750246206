//! Session-driven runs. The tests act as the session and invoke the hook as Claude Code does.

use loop_tick::{
    domain::{config::AgentKind, model::Usd},
    os::environment::Environment,
    storage::{LoopHome, account::Account},
};
use serde_json::{Value, json};

use crate::support::{
    assertions::{assert_contains_all, assert_user_error},
    overnight_fixture::{OvernightFixture, START_TIME, THREE_TASKS},
    process::BackgroundProcess,
    wait::wait_until,
};

const RESET_TIME: &str = "2027-01-05T01:00:00Z";

/// Starts a session-driven run. The returned process simulates the Claude Code process.
fn start_session_run() -> (OvernightFixture, BackgroundProcess) {
    let mut fixture = OvernightFixture::new();
    let claude = fixture.spawn_command("sleep 600");
    fixture.set_env("CLAUDE_CODE_SESSION_ID", "abc");
    fixture.set_env("CLAUDE_PID", claude.id().to_string());
    fixture.write_file("../home/.claude/settings.json", r#"{"permissions": {"allow": ["Bash", "Edit"]}}"#);
    fixture.run("loop install").assert_success();
    assert_contains_all(
        &fixture.prepare_run(THREE_TASKS, "").run("loop run go").assert_success().stdout,
        &["T1: subagent on .aperture/runs/"],
    );
    (fixture, claude)
}

fn complete_task(fixture: &OvernightFixture, task: &str) -> String {
    fixture.write_file(format!("{task}.txt"), task);
    fixture.run(&format!("loop run record {task} 'DONE: wrote {task}.txt'")).assert_success().stdout
}

fn run_hook(fixture: &OvernightFixture, event: &str, mut payload: Value) -> String {
    (payload["session_id"], payload["hook_event_name"], payload["cwd"]) =
        (json!("abc"), json!(event), json!(fixture.project_directory()));
    fixture.run_with_stdin("loop-hook hook", payload.to_string()).assert_success().stdout
}

fn run_bash_hook(fixture: &OvernightFixture, command: &str) -> String {
    run_hook(fixture, "PreToolUse", json!({ "tool_name": "Bash", "tool_input": { "command": command } }))
}

#[test]
fn recording_each_task_leads_to_council_and_completion_removes_guard() {
    let (fixture, _claude) = start_session_run();
    assert_eq!(fixture.run_git("branch --show-current"), fixture.get_branch());
    assert_contains_all(&run_bash_hook(&fixture, "git push origin HEAD:main"), &["deny"]);
    assert_user_error(fixture.run("loop run record T1 'all good'"), &["begins with DONE:"]);
    assert_user_error(fixture.run("loop run record T3 'DONE: ahead of my turn'"), &["not the task in progress"]);
    assert_contains_all(&complete_task(&fixture, "T1"), &["T2: subagent"]);
    assert_contains_all(&complete_task(&fixture, "T1"), &["T2: subagent"]);
    assert_contains_all(&fixture.read_run_file("TASK.md"), &["Write two", "wrote T1.txt"]);
    complete_task(&fixture, "T2");
    assert_contains_all(&complete_task(&fixture, "T3"), &["The council is due", "loop run wait"]);

    fixture.run("loop run wait").assert_success();
    assert_contains_all(&fixture.run("loop run next").assert_success().stdout, &["Objective met", "Stop."]);
    assert_eq!(
        (fixture.list_branch_files().as_str(), fixture.run_git("status --porcelain").as_str()),
        ("README.md T1.txt T2.txt T3.txt", "")
    );
    assert_eq!(run_bash_hook(&fixture, "git push origin HEAD:main"), "");
    assert_eq!((fixture.get_called_tasks().as_str(), fixture.run_git("rev-list --count main").as_str()), ("", "1"));
}

#[test]
fn driver_session_is_stopped_if_the_loop_binary_is_missing() {
    let (fixture, _claude) = start_session_run();
    let command_line = format!("{:?} hook", fixture.copy_binary("loop-hook"));
    for event in ["SessionStart", "Stop"] {
        let input = json!({ "session_id": "abc", "hook_event_name": event }).to_string();
        let response = fixture.run_with_stdin(&command_line, input).assert_success().parse_json();
        assert_eq!((&response["continue"], &response["decision"]), (&json!(false), &Value::Null));
        assert_contains_all(response["stopReason"].as_str().unwrap(), &["cannot run", "bin/loop"]);
    }
}

#[test]
fn hooks_restore_progress_and_block_stop_until_paused() {
    let (fixture, _claude) = start_session_run();
    complete_task(&fixture, "T1");
    assert_contains_all(
        &run_hook(&fixture, "SessionStart", json!({ "source": "compact" })),
        &["additionalContext", "Write the files", "T2: subagent", "DIGEST"],
    );
    assert_contains_all(&run_hook(&fixture, "Stop", json!({})), &["\"decision\":\"block\"", "T2"]);
    assert_eq!(run_hook(&fixture, "Stop", json!({ "background_tasks": [{ "type": "subagent" }] })), "");

    fixture.run("loop run pause").assert_success();
    assert_eq!(run_hook(&fixture, "Stop", json!({})) + &run_bash_hook(&fixture, "git push origin HEAD:main"), "");
    assert_contains_all(&complete_task(&fixture, "T2"), &["paused", "Stop."]);
    fixture.run_git("checkout -q main");
    assert_user_error(fixture.run("loop run resume"), &["main is checked out", "git switch aperture/"]);
    fixture.run_git("checkout -q -");
    assert_contains_all(&fixture.run("loop run resume").assert_success().stdout, &["T3: subagent"]);
    assert_contains_all(&run_bash_hook(&fixture, "git push origin HEAD:main"), &["deny"]);
}

#[test]
fn state_edits_apply_immediately_and_are_denied_to_agents() {
    let (fixture, _claude) = start_session_run();
    fixture.set_usage(50, RESET_TIME);
    assert_eq!(run_bash_hook(&fixture, "make"), "");
    fixture.edit_state("/autonomy/push_default_branch", json!(true));
    assert_eq!(run_bash_hook(&fixture, "git push origin HEAD:main"), "");
    assert_contains_all(
        &run_bash_hook(&fixture, &format!("echo {{}} > {}/STATE.json", fixture.run_directory.display())),
        &["deny"],
    );
    for step in ["pause", "abort", "retry", "record T1 DONE:"] {
        let call = json!({ "agent_id": "worker", "tool_name": "Bash", "tool_input": { "command": format!("loop run {step}") } });
        assert_contains_all(&run_hook(&fixture, "PreToolUse", call), &["deny"]);
    }

    fixture.edit_state("/budget/hard_at", json!(40));
    assert_contains_all(&run_bash_hook(&fixture, "make"), &["deny"]);
    assert!(!run_bash_hook(&fixture, "loop run record T1 'UNFINISHED: told to stop'").contains("deny"));
    fixture.write_file(fixture.run_directory.join("STATE.json"), "{");
    assert_contains_all(&run_bash_hook(&fixture, "make"), &["deny", "STATE.json"]);
}

#[test]
fn braked_session_sleeps_in_wait_and_costs_no_attempt() {
    let (mut fixture, _claude) = start_session_run();
    fixture.edit_state("/budget/attempts_per_task", json!(1));
    fixture.set_usage(71, RESET_TIME);
    assert_contains_all(
        &fixture.run("loop run record T1 'UNFINISHED: half'").assert_success().stdout,
        &["until Tue 5 Jan 01:02", "loop run wait"],
    );
    assert_contains_all(&run_hook(&fixture, "Stop", json!({})), &["block", "loop run wait"]);
    let wait_process = fixture.spawn_command("loop run wait");
    wait_until("`loop run wait` holds the driver lock", || fixture.has_driver());
    assert_eq!(run_hook(&fixture, "Stop", json!({})), "");
    drop(wait_process);

    fixture.set_env("LOOP_NOW", "2027-01-05T01:02:00Z");
    fixture.run("loop run wait").assert_success();
    assert_contains_all(&fixture.run("loop run next").assert_success().stdout, &["T1: subagent"]);
    assert_contains_all(&fixture.read_run_file("TASK.md"), &["half"]);
}

#[test]
fn rate_limited_session_schedules_wake_up() {
    let (fixture, _claude) = start_session_run();
    fixture.set_usage(100, RESET_TIME);
    run_hook(&fixture, "StopFailure", json!({ "error": "rate_limit" }));
    assert_eq!(fixture.read_state()["wake_at"], "2027-01-05T01:02:00Z");
}

#[test]
fn resumed_session_remains_driver() {
    let (mut fixture, claude) = start_session_run();
    let has_driver = |fixture: &OvernightFixture| {
        fixture.run("loop run status --json").assert_success().parse_json()["is_driven"] == true
    };
    drop(claude);
    assert!(!has_driver(&fixture));
    let resumed = fixture.spawn_command("sleep 600");
    fixture.set_env("CLAUDE_PID", resumed.id().to_string());
    run_hook(&fixture, "SessionStart", json!({ "source": "resume" }));
    assert!(has_driver(&fixture));
}

#[test]
fn run_continues_headless_after_session_exits() {
    let (mut fixture, claude) = start_session_run();
    complete_task(&fixture, "T1");
    fixture.set_env("CLAUDE_CODE_SESSION_ID", "another");
    fixture.unset_env("CLAUDE_PID");
    assert_user_error(fixture.run("loop run record T2 'DONE: mine'"), &["does not belong to this session"]);
    assert_user_error(fixture.run("loop run resume"), &["is already running in"]);
    fixture.unset_env("CLAUDE_CODE_SESSION_ID");
    assert_user_error(fixture.run("loop run resume"), &["is already running in"]);

    drop(claude);
    let checkout_status = fixture.run_git("status --porcelain --branch");
    fixture.run("loop run resume").assert_success();
    assert_eq!(
        (fixture.get_called_tasks().as_str(), fixture.list_branch_files().as_str()),
        ("T2 T3", "README.md T1.txt T2.txt T3.txt")
    );
    assert_eq!(fixture.run_git("status --porcelain --branch"), checkout_status);
    assert_eq!(run_bash_hook(&fixture, "git push origin HEAD:main"), "");
}

#[test]
fn session_edits_to_handoff_are_preserved() {
    let (fixture, _claude) = start_session_run();
    let handoff = fixture.run_directory.join("HANDOFF.md");
    assert_eq!(
        run_hook(&fixture, "PreToolUse", json!({ "tool_name": "Write", "tool_input": { "file_path": handoff } })),
        ""
    );
    fixture.write_file(&handoff, "The parser is half done.\n");
    fixture.run("loop run pause").assert_success();
    fixture.write_file(&handoff, fixture.read_run_file("HANDOFF.md") + "Mind the BOM.\n");
    fixture.run("loop run report").assert_success();
    let handoff_text = fixture.read_run_file("HANDOFF.md");
    assert!(handoff_text.ends_with("-->\nThe parser is half done.\nMind the BOM.\n"), "{handoff_text}");
    assert_eq!(handoff_text.matches("## Not done").count(), 1);
    assert!(!fixture.read_report().contains("Mind the BOM"));
}

#[test]
fn guard_on_repairs_session_with_deleted_run() {
    let (fixture, _claude) = start_session_run();
    std::fs::remove_dir_all(&fixture.run_directory).unwrap();
    assert_contains_all(&run_bash_hook(&fixture, "ls"), &["deny", "`loop guard on` repairs"]);
    fixture.run("loop guard on").assert_success();
    assert_eq!(run_bash_hook(&fixture, "ls"), "");
    assert_contains_all(&run_bash_hook(&fixture, "git push origin HEAD:main"), &["deny"]);
}

fn run_subagent_hook(fixture: &OvernightFixture) -> String {
    let call = json!({ "agent_id": "worker", "tool_name": "Bash", "tool_input": { "command": "make" } });
    run_hook(fixture, "PreToolUse", call)
}

fn get_account(fixture: &OvernightFixture, kind: AgentKind) -> Account {
    let variables: Environment = std::iter::empty::<(&str, &str)>().collect();
    Account::for_agent(&LoopHome::new(fixture.loop_home()), &variables, kind)
}

#[test]
fn stopped_run_denies_its_subagent_and_keeps_the_guard_until_the_task_is_recorded() {
    for command_line in ["loop run pause", "loop run abort", "loop disarm --now"] {
        let (fixture, _claude) = start_session_run();
        assert_eq!(run_subagent_hook(&fixture), "");

        fixture.run(command_line).assert_success();

        assert_eq!(run_hook(&fixture, "Stop", json!({ "background_tasks": [{ "type": "subagent" }] })), "");
        assert_contains_all(&run_subagent_hook(&fixture), &["deny", "stopped this run"]);
        assert_contains_all(&run_bash_hook(&fixture, "git push origin HEAD:main"), &["deny"]);
        assert_eq!(run_bash_hook(&fixture, "loop run record T1 'UNFINISHED: stopped'"), "");
        fixture.run("loop run record T1 'UNFINISHED: stopped'").assert_success();
        assert_eq!(run_subagent_hook(&fixture) + &run_bash_hook(&fixture, "git push origin HEAD:main"), "");
    }
}

#[test]
fn council_waits_for_the_account_of_its_profile_and_tasks_do_not() {
    let (fixture, _claude) = start_session_run();
    let now = START_TIME.parse().unwrap();
    get_account(&fixture, AgentKind::Codex).record_rejection(RESET_TIME.parse().ok(), now).unwrap();
    fixture.set_usage(10, RESET_TIME);
    fixture.write_machine_config("[agent]\nkind = 'codex'");
    complete_task(&fixture, "T1");
    assert_contains_all(&complete_task(&fixture, "T2"), &["T3: subagent"]);

    complete_task(&fixture, "T3");

    assert_eq!(fixture.read_state()["wake_at"], "2027-01-05T01:02:00Z");
}

#[test]
fn run_and_hook_agree_on_the_exemption_of_an_api_billed_session() {
    for (reporting_session, is_braked) in [("another", false), ("abc", true)] {
        let (mut fixture, _claude) = start_session_run();
        fixture.set_env("ANTHROPIC_AUTH_TOKEN", "dummy-credential-0000");
        fixture.configure_agent("billing = 'api'");
        fixture.run("loop run resume").assert_success();

        let resets_at = chrono::DateTime::parse_from_rfc3339(RESET_TIME).unwrap().timestamp();
        fixture.report_usage(reporting_session, 95, resets_at);

        let is_denied = run_subagent_hook(&fixture).contains("deny");
        let is_dispatched = fixture.run("loop run next").assert_success().stdout.contains("T1: subagent");
        assert_eq!((is_denied, is_dispatched), (is_braked, !is_braked), "{reporting_session}");
    }
}

#[test]
fn run_obeys_the_estimate_that_the_hook_enforces() {
    let (fixture, _claude) = start_session_run();
    let account = get_account(&fixture, AgentKind::Claude);
    account.record_unmetered_cost(Usd::dollars(1000), START_TIME.parse().unwrap()).unwrap();

    fixture.run("loop run next").assert_success();

    assert_eq!(fixture.get_phase(), "SLEEP");
}
