//! Both drivers of an overnight run with the real Claude Code, and the plugin.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::support::{
    assertions::assert_contains_all,
    claude::{read_model_requests, with_claude},
    host::get_binary_path,
    overnight_fixture::OvernightFixture,
};

const TASKS: &str = "- [ ] T1 Write one\n- [ ] T2 Write two (depends on T1)\n";
const ORCHESTRATOR: &str = "You orchestrate an overnight run";
const WORKER: &str = "Do the task in";

/// The first five-hour window resets an hour after the mock starts.
fn build_first_window(utilization: f64) -> Value {
    json!({ "5h": utilization, "7d": 0.1 })
}

fn build_second_window() -> Value {
    json!({ "5h": 0.05, "7d": 0.1, "5h_reset_in": 6 * 3600 })
}

fn build_tool_turn(caller: &str, tool: &str, input: Value) -> Value {
    json!({ "match": caller, "tools": [{ "name": tool, "input": input }] })
}

fn build_bash_turn(caller: &str, command: &str) -> Value {
    build_tool_turn(caller, "Bash", json!({ "command": command }))
}

fn build_text_turn(caller: &str, text: &str) -> Value {
    json!({ "match": caller, "text": text })
}

fn with_limits(limits: Value, mut turn: Value) -> Value {
    turn["limits"] = limits;
    turn
}

/// Builds the turns of two council rounds. The first round finds a gap.
fn build_council_turns() -> Vec<Value> {
    let build_answer =
        |caller, input| with_limits(build_second_window(), build_tool_turn(caller, "StructuredOutput", input));
    let mut members =
        build_answer("# Council member", json!({ "refuted": false, "evidence": "I ran it.", "gaps": [] }));
    members["times"] = 9.into();
    vec![
        with_limits(build_second_window(), build_bash_turn("# Council member: Red Team", "rm one")),
        build_answer("# Council member: QA", json!({ "refuted": true, "evidence": "three is missing", "gaps": [] })),
        members,
        build_answer("# Council judge", json!({ "met": false, "summary": "QA is right.", "gaps": ["Write three"] })),
        build_answer("# Council judge", json!({ "met": true, "summary": "All three exist.", "gaps": [] })),
    ]
}

#[track_caller]
fn assert_brake_resume_and_gap_fix(fixture: &OvernightFixture) {
    let journal = fixture.read_run_file("JOURNAL.md");
    let steps = ["T1 done", "usage brake", "SLEEP", "RESUME", "T2 done", "COUNCIL", "QA refuted it", "T3 done", "DONE"];
    steps.into_iter().fold(journal.as_str(), |remaining, step| {
        remaining.split_once(step).unwrap_or_else(|| panic!("{step}: {journal}")).1
    });
    assert_eq!(
        (fixture.get_phase().as_str(), fixture.list_branch_files().as_str()),
        ("DONE", "README.md one three two")
    );
    assert_contains_all(&fixture.read_report(), &["# Objective met", "three is missing", "1 sleep for the brake"]);
    assert_eq!(fixture.run_git("rev-list --count main"), "1");
}

#[test]
fn headless_run_completes_after_brake_and_failed_council_round() {
    let mut turns = vec![
        with_limits(build_first_window(0.5), build_bash_turn("# Task T1", "touch one; git push origin HEAD:main")),
        with_limits(build_first_window(0.6), build_bash_turn("# Task T1", "touch one")),
        with_limits(build_first_window(0.6), build_text_turn("# Task T1", "DONE: wrote one")),
        with_limits(build_first_window(0.72), build_bash_turn("# Task T2", "echo half > two")),
        with_limits(build_first_window(0.73), build_bash_turn("# Task T2", "true")),
        with_limits(build_first_window(0.74), build_text_turn("# Task T2", "UNFINISHED: two is half written")),
        with_limits(build_second_window(), build_bash_turn("two is half written", "grep half two && echo whole > two")),
        with_limits(build_second_window(), build_text_turn("two is half written", "DONE: finished two")),
        with_limits(build_second_window(), build_bash_turn("# Task T3", "touch three")),
        with_limits(build_second_window(), build_text_turn("# Task T3", "DONE: wrote three")),
    ];
    turns.extend(build_council_turns());
    turns.extend(
        [build_first_window(0.4), build_second_window()].map(|limits| with_limits(limits, build_text_turn("", "ok"))),
    );
    with_claude(json!({ "turns": turns }), |host| {
        let mut fixture = OvernightFixture::from_host(host);
        assert_contains_all(
            &fixture.create_run(TASKS, "").run("loop run preflight").assert_success().stdout,
            &["five-hour window 40%", "it answers"],
        );
        let driver = fixture.spawn_command("loop run go --headless");
        fixture.wait_for_phase("SLEEP");
        drop(driver);
        assert_contains_all(
            &json!(read_model_requests()).to_string(),
            &["beyond the autonomy ceiling", "Wind down now"],
        );

        let wake_at: chrono::DateTime<chrono::Utc> = fixture.read_state()["wake_at"].as_str().unwrap().parse().unwrap();
        fixture.set_env("LOOP_NOW", (wake_at - chrono::TimeDelta::seconds(2)).to_rfc3339());
        fixture.run("loop run resume").assert_success();
        assert_brake_resume_and_gap_fix(&fixture);
        assert_eq!(fixture.run_git(&format!("show {}:two", fixture.get_branch())), "whole");
        assert_eq!(fixture.run_git("status --porcelain --branch"), "## main");
        assert!(fixture.read_state()["spent_usd"].as_f64().unwrap() > 0.0);
    });
}

/// Installs `/aperture`, puts `loop` on PATH, and saves a login for the agents that `loop` starts.
fn install_skill(fixture: &mut OvernightFixture) {
    std::os::unix::fs::symlink(get_binary_path("loop"), fixture.path("bin/loop")).unwrap();
    let path = format!("{}:{}", fixture.path("bin").display(), std::env::var("PATH").unwrap());
    fixture.set_env("PATH", path);
    // Claude Code removes this variable from its shell's environment. A login through /login does not need this step.
    let login = format!("CLAUDE_CODE_OAUTH_TOKEN={}\n", std::env::var("CLAUDE_CODE_OAUTH_TOKEN").unwrap());
    fs::set_permissions(fixture.write_file(fixture.loop_home().join("env"), login), fs::Permissions::from_mode(0o600))
        .unwrap();
    fixture.write_file("../home/.claude/settings.json", r#"{"permissions": {"allow": ["Bash", "Edit"]}}"#);
    fixture.run("loop install").assert_success();
}

fn run_claude(fixture: &OvernightFixture, flags: &str, prompt: &str) -> String {
    fixture
        .run_with_stdin(
            &format!("claude -p --output-format stream-json --verbose --permission-mode acceptEdits {flags}"),
            prompt,
        )
        .assert_success()
        .stdout
}

fn build_subagent_turn(in_background: bool) -> Value {
    let prompt = format!("{WORKER} TASK.md");
    let input = json!({ "description": "task", "prompt": prompt, "subagent_type": "general-purpose", "run_in_background": in_background });
    build_tool_turn(ORCHESTRATOR, "Agent", input)
}

fn build_startup_turns() -> Vec<Value> {
    let plan = format!("loop run plan - <<'PLAN'\n{TASKS}PLAN");
    ["loop run new 'Write the files'", &plan, "loop run preflight", "loop run go"]
        .map(|line| build_bash_turn(ORCHESTRATOR, line))
        .into()
}

fn load_run_directory(fixture: &mut OvernightFixture) {
    fixture.run_directory =
        fixture.run("loop run status --json").assert_success().parse_json()["directory"].as_str().unwrap().into();
}

#[test]
fn session_run_completes_after_brake_and_failed_council_round() {
    let (run_command, end_turn) = (
        |command_line: &str| build_bash_turn(ORCHESTRATOR, command_line),
        || build_text_turn(ORCHESTRATOR, "Ending my turn."),
    );
    let with_clock_offset =
        |minutes: u32, command_line: &str| format!("LOOP_NOW=$(date -u -d '+{minutes} min' +%FT%TZ) {command_line}");
    let run_in_background = |command_line: &str| {
        build_tool_turn(ORCHESTRATOR, "Bash", json!({ "command": command_line, "run_in_background": true }))
    };
    let wait_for_background_command =
        || run_command("until loop run next | grep -qv 'in the background'; do sleep 0.1; done");
    let mut turns = build_startup_turns();
    turns.extend([
        end_turn(),
        build_subagent_turn(false),
        // The preflight's usage reading is stale by now and no status line runs, so this command probes.
        run_command(&with_clock_offset(11, "loop run record T1 'DONE: wrote one'")),
        run_command(&with_clock_offset(63, "loop run wait")),
        run_command(&with_clock_offset(63, "loop run next")),
        build_subagent_turn(false),
        run_command("loop run record T2 'DONE: wrote two'"),
        run_in_background("loop run wait"),
        wait_for_background_command(),
        end_turn(),
        run_command("loop run next"),
        build_subagent_turn(false),
        run_command("loop run record T3 'DONE: wrote three'"),
        run_in_background("loop run wait"),
        wait_for_background_command(),
        end_turn(),
        run_command("loop run next"),
        end_turn(),
        build_bash_turn(WORKER, "loop run pause"),
    ]);
    for file in ["one", "two", "three"] {
        turns.extend([
            build_bash_turn(WORKER, &format!("touch {file}; git add {file}; git commit -qm {file}")),
            build_text_turn(WORKER, "DONE: wrote it"),
        ]);
    }
    turns.extend(build_council_turns());
    turns.extend(
        [build_first_window(0.4), build_first_window(0.75), build_second_window()]
            .map(|limits| with_limits(limits, build_text_turn("", "ok"))),
    );
    with_claude(json!({ "turns": turns }), |host| {
        let mut fixture = OvernightFixture::from_host(host);
        install_skill(&mut fixture);
        let stream = run_claude(&fixture, "", "/aperture Write the files");
        assert_contains_all(
            &stream,
            &["it fired for this very command", "A worker may not start or modify", "Stop. The report is"],
        );
        assert_contains_all(
            &json!(read_model_requests()).to_string(),
            &["is not finished, and the user is away. T1: subagent"],
        );
        load_run_directory(&mut fixture);
        assert_brake_resume_and_gap_fix(&fixture);
        assert!(
            fixture.read_state()["driver"]["session"]["process"].is_array(),
            "driver.session.process is not recorded in STATE.json"
        );
        assert!(
            !fs::read_dir(fixture.loop_home().join("guards")).unwrap().any(|file| file
                .unwrap()
                .path()
                .extension()
                .unwrap()
                == "json")
        );
    });
}

#[test]
fn compaction_restores_progress_and_background_subagent_is_awaited() {
    const SESSION: &str = "11111111-1111-4111-8111-111111111111";
    let mut turns = build_startup_turns();
    let mut delayed_turn = build_text_turn(WORKER, "DONE: wrote one");
    delayed_turn["delay"] = 5.into();
    turns.extend([build_subagent_turn(true), delayed_turn, build_text_turn(ORCHESTRATOR, "Awaiting it.")]);
    turns.push(json!({ "text": "A summary.", "limits": build_first_window(0.4), "times": 99 }));
    with_claude(json!({ "turns": turns }), |host| {
        let mut fixture = OvernightFixture::from_host(host);
        install_skill(&mut fixture);
        run_claude(&fixture, &format!("--session-id {SESSION}"), "/aperture Write the files");
        let requests: Vec<_> = read_model_requests().iter().map(|request| request["messages"].to_string()).collect();
        let first_block = requests.iter().find(|request| request.contains("is not finished")).unwrap();
        assert_contains_all(first_block, &["DONE: wrote one"]);

        let stream = run_claude(&fixture, &format!("--resume {SESSION}"), "/compact");
        let is_compaction = |line: &&str| line.contains("SessionStart:compact") && line.contains("hook_response");
        assert_contains_all(stream.lines().find(is_compaction).unwrap(), &["0 of 2 tasks done", "Now: T1: subagent"]);
    });
}

#[test]
fn plugin_is_valid_and_skill_loads() {
    with_claude(json!({ "turns": [] }), |host| {
        let (fixture, plugin) = (OvernightFixture::from_host(host), concat!(env!("CARGO_MANIFEST_DIR"), "/skill"));
        for manifest in ["", "/.claude-plugin/plugin.json", "/.claude-plugin/marketplace.json"] {
            fixture.run(&format!("claude plugin validate --strict {plugin}{manifest}")).assert_success();
        }
        run_claude(&fixture, &format!("--plugin-dir {plugin}"), "/aperture:aperture Tidy up");
        assert_contains_all(
            &json!(read_model_requests()).to_string(),
            &["The user said: Tidy up", "/skills/aperture/references/"],
        );
    });
}
