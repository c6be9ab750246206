//! Workflow jobs from issue to pull request, including failures.

use std::{env, fs};

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::emulator::{ARM_WORKFLOW, ActionsEmulator, TICK_WORKFLOW};
use crate::support::claude::with_claude;

pub const GREETING_SCRIPT: &str = "echo hello > greeting-$LOOP_ISSUE.txt";

pub fn format_agent_config(script: &str) -> String {
    format!("[agent]\nkind = 'command'\ncommand = ['sh', '-c', '''{script}''']\nenv = ['NPM_TOKEN']\n")
}

fn add_custom_step(emulator: &ActionsEmulator, script: &str) {
    let path = format!(".github/workflows/{TICK_WORKFLOW}");
    let text = fs::read_to_string(emulator.user_host.project_directory().join(&path)).unwrap();
    emulator.user_host.write_file(path, text.replace("      # <<<", &format!("      - run: {script}\n      # <<<")));
    emulator.commit_and_push();
}

pub fn read_state(emulator: &ActionsEmulator) -> Value {
    serde_json::from_str(&emulator.user_host.run_remote_git("show loop-state:state.json")).unwrap()
}

#[test]
fn claude_opens_pr_without_publishing_transcript() {
    let command = "echo hello > greeting.txt; echo said-in-passing";
    let turns = [json!({"tools": [{"name": "Bash", "input": {"command": command}}]}), json!({"text": "Greeted."})];
    with_claude(json!({ "turns": turns }), |_| {
        let mut emulator = ActionsEmulator::new_armed("[agent]\ngates = ['test -s greeting.txt']");
        // The mock has installed Claude Code already.
        emulator.write_script("bin/npm", "echo npm \"$@\"");
        emulator.runner_env["PATH"] =
            format!("{}:{}", emulator.user_host.path("bin").display(), env::var("PATH").unwrap()).into();
        for name in ["ANTHROPIC_BASE_URL", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"] {
            emulator.runner_env[name] = env::var(name).unwrap().into();
        }
        emulator.secrets["CLAUDE_CODE_OAUTH_TOKEN"] = env::var("CLAUDE_CODE_OAUTH_TOKEN").unwrap().into();

        let run = emulator
            .trigger_event(TICK_WORKFLOW, "issues", json!({ "action": "labeled", "label": { "name": "planned" } }))
            .assert_success();
        assert_eq!(run.job_ids(), ["decide", "work", "finish"]);
        let pull = emulator.sim.fetch_item(2);
        assert_eq!(pull["author"], "github-actions[bot]", "{}", run.logs());
        assert!(pull["body"].as_str().unwrap().contains("Greeted."));
        assert_eq!(emulator.user_host.run_remote_git(&format!("show {}:greeting.txt", pull["head"])), "hello");
        assert!(run.jobs[0].summary.contains("start no CI"));
        assert!(run.jobs[1].log.contains("npm install --global @anthropic-ai/claude-code@2."));
        assert!(run.jobs[1].requests.iter().all(|request| request["api"] == "git" && request["kind"] == "read"));

        let artifacts =
            emulator.user_host.run(&format!("grep -ra '' {}", run.artifacts.path().display())).assert_success().stdout;
        assert!(!(run.logs() + &artifacts).contains("said-in-passing") && run.find_artifact("transcript").is_none());
        assert_eq!(emulator.trigger_schedule().assert_success().job_ids(), ["decide"]);
    });
}

#[test]
fn private_repo_runs_two_agents_without_token_and_handles_review() {
    let dump_env_script = "env; mytool >> greeting-$LOOP_ISSUE.txt";
    let mut emulator =
        ActionsEmulator::new_armed(&(format_agent_config(dump_env_script) + "[queue]\nmax_parallel = 2"));
    emulator.sim.call_control_api("repo", json!({ "private": true, "permissions": { "outsider": "read" } }));
    emulator.secrets["LOOP_GITHUB_TOKEN"] = "token-loop-bot".into();
    emulator.write_script("tools/mytool", "echo hello");
    add_custom_step(&emulator, &format!("echo {} >> $GITHUB_PATH", emulator.user_host.path("tools").display()));
    emulator.sim.queue_issue("Add another", "");

    let run = emulator.trigger_schedule().assert_success();
    assert_eq!(run.job_ids(), ["decide", "work", "work", "finish", "finish"]);
    for (issue, pull) in [(1, emulator.sim.fetch_item(3)), (2, emulator.sim.fetch_item(4))] {
        assert_eq!(pull["author"], "loop-bot", "{}", run.logs());
        assert_eq!(
            emulator.user_host.run_remote_git(&format!("diff --name-only main {}", pull["head"])),
            format!("greeting-{issue}.txt")
        );
    }
    let transcript = fs::read_to_string(run.find_artifact("transcript-1").unwrap().join("transcript.log")).unwrap();
    assert!(transcript.contains("LOOP_ISSUE=1") && !transcript.contains("TOKEN"), "{transcript}");
    assert!(!run.jobs[0].summary.contains("start no CI"));

    emulator.sim.call_repo_api(
        "owner",
        "POST pulls/3/reviews",
        json!({ "event": "REQUEST_CHANGES", "body": "Twice, please." }),
    );
    emulator.trigger_event(TICK_WORKFLOW, "workflow_dispatch", json!({})).assert_success();
    assert_eq!(
        emulator.user_host.run_remote_git(&format!("show {}:greeting-1.txt", emulator.sim.fetch_item(3)["head"])),
        "hello\nhello"
    );
}

#[test]
fn unpushable_work_is_uploaded_and_linked_in_escalation() {
    let emulator = ActionsEmulator::new_armed(&format_agent_config("echo mine > .github/CODEOWNERS"));
    let run = emulator.trigger_schedule().assert_success();
    let comment = emulator.sim.fetch_item(1)["comments"][0]["body"].to_string();
    assert!(comment.contains("/acme/widgets/actions/runs/77"), "{comment}");
    assert_eq!(emulator.user_host.run_remote_git("branch --list loop/*"), "");
    let bundle = run.find_artifact("work-1").unwrap().join("work.bundle");
    emulator.user_host.run(&format!("git fetch {} refs/loop/parcel:rescued", bundle.display())).assert_success();
    assert_eq!(emulator.user_host.run("git show rescued:.github/CODEOWNERS").stdout, "mine\n");
}

#[test]
fn next_job_continues_from_kept_artifact() {
    let script =
        "if [ -e first.txt ]; then rm -f .github/CODEOWNERS; else echo first | tee first.txt .github/CODEOWNERS; fi";
    let script = format!("if [ $LOOP_ACTION = resume ] || [ ! -e first.txt ]; then {script}; fi");
    let emulator = ActionsEmulator::new_armed(&format_agent_config(&script));
    emulator.trigger_schedule().assert_success();
    assert_eq!(emulator.user_host.run_remote_git("branch --list loop/*"), "");
    emulator.user_host.run("loop retry 1").assert_success();
    let logs = emulator.trigger_schedule().assert_success().logs();
    assert!(logs.contains("action=resume issue=1"), "{logs}");
    assert_eq!(emulator.user_host.run_remote_git("diff --name-only main loop/issue-1"), "first.txt");
    assert_eq!(read_state(&emulator)["items"]["1"]["kept_artifact"], Value::Null);
}

#[test]
fn refused_push_is_retried_from_artifact_without_agent() {
    let emulator = ActionsEmulator::new_armed(&format_agent_config(GREETING_SCRIPT));
    emulator.user_host.run_remote_git("branch loop main");
    emulator.trigger_schedule().assert_success();
    assert_eq!(emulator.trigger_schedule().assert_success().job_ids(), ["decide"]);
    emulator.user_host.run_remote_git("branch -D loop");
    emulator.sim.call_control_api("clock", json!({ "now": Utc::now() + TimeDelta::hours(7) }));
    assert_eq!(emulator.trigger_schedule().assert_success().job_ids(), ["decide", "retry"]);
    assert_eq!(emulator.sim.fetch_item(3)["head"], "loop/issue-1");
    let state = read_state(&emulator);
    assert_eq!((&state["pending_pushes"], &state["items"]["1"]["attempts"]), (&Value::Null, &json!(1)));
}

#[test]
fn work_containing_secret_is_neither_uploaded_nor_pushed() {
    let mut emulator = ActionsEmulator::new_armed(&format_agent_config("echo $NPM_TOKEN | tee .npmrc"));
    emulator.secrets["NPM_TOKEN"] = "a-secret-that-only-the-agent-has".into();
    let run = emulator.trigger_schedule().assert_success();
    assert!(!run.find_artifact("work-1").unwrap().join("work.bundle").exists());
    let issue = emulator.sim.fetch_item(1).to_string();
    assert!(issue.contains("needs-human") && issue.contains(".npmrc: line 1 adds a secret"), "{issue}");
    let manifest = fs::read_to_string(run.find_artifact("work-1").unwrap().join("parcel.json")).unwrap();
    assert!(![issue, manifest, run.logs()].concat().contains("a-secret-that"));
    assert_eq!(emulator.user_host.run_remote_git("branch --list loop/*"), "");
}

#[test]
fn failed_toolchain_step_costs_no_attempt_and_rerun_skips_agent() {
    let emulator = ActionsEmulator::new_armed(&format_agent_config(GREETING_SCRIPT));
    add_custom_step(&emulator, "exit 1");
    let run = emulator.trigger_schedule();
    assert_eq!(run.jobs.iter().map(|job| job.has_failed).collect::<Vec<_>>(), [false, true, false], "{}", run.logs());
    let state = read_state(&emulator);
    assert_eq!((&state["leases"], &state["items"]["1"]["attempts"]), (&json!([]), &Value::Null));
    assert_eq!(state["items"]["1"]["tried"][0]["result"], "setup-failed");
    assert_eq!(emulator.rerun_from_job(run, "work").job_ids(), ["finish"]);
}

#[test]
fn crashed_runner_counts_attempt_and_releases_lease() {
    let emulator = ActionsEmulator::new_armed(&format_agent_config(GREETING_SCRIPT));
    add_custom_step(&emulator, "rm -r $RUNNER_TEMP/loop-tick.*");
    let run = emulator.trigger_schedule();
    assert!(run.find_artifact("work").is_none() && !run.jobs[2].has_failed, "{}", run.logs());
    let state = read_state(&emulator);
    assert_eq!((&state["leases"], &state["items"]["1"]["attempts"]), (&json!([]), &json!(1)));
}

#[test]
fn expiry_disables_workflow_and_manual_dispatch_arms_and_disarms() {
    let emulator = ActionsEmulator::new_armed(&format_agent_config(GREETING_SCRIPT));
    let dispatch_arm_workflow = |command, days| {
        emulator.trigger_event(
            ARM_WORKFLOW,
            "workflow_dispatch",
            json!({ "inputs": { "command": command, "days": days } }),
        )
    };
    emulator.sim.call_control_api("clock", json!({ "now": Utc::now() + TimeDelta::days(8) }));
    assert!(emulator.trigger_schedule().assert_success().logs().contains("reason=expired"));
    assert_eq!(emulator.sim.fetch_item(2)["title"], "Loop disarmed: stop-after expired");
    assert_eq!(emulator.trigger_schedule().job_ids(), [""; 0]);

    assert!(dispatch_arm_workflow("arm", "1; touch x").jobs[0].has_failed);
    let arm_run = dispatch_arm_workflow("arm", "0.5").assert_success();
    assert!(arm_run.jobs[0].summary.contains("12h"), "{}", arm_run.logs());
    assert_eq!(
        emulator.sim.fetch_dump()["dispatches"][1],
        json!({ "workflow": TICK_WORKFLOW, "ref": "main", "inputs": {} })
    );
    assert_eq!(emulator.trigger_schedule().assert_success().job_ids(), ["decide", "work", "finish"]);

    dispatch_arm_workflow("disarm --now", "").assert_success();
    assert!(emulator.trigger_schedule().assert_success().logs().contains("reason=disarmed"));
    assert_eq!(emulator.trigger_schedule().job_ids(), [""; 0]);
    assert!(emulator.user_host.run("loop arm").assert_success().stdout.contains("Enabled loop-tick.yml again"));
    assert_eq!(emulator.trigger_schedule().assert_success().job_ids(), ["decide"]);
}

#[test]
fn own_workflow_jobs_are_ignored_as_pr_checks() {
    let emulator = ActionsEmulator::new_armed(&(format_agent_config(GREETING_SCRIPT) + "[merge]\nenabled = true"));
    emulator.trigger_schedule().assert_success();
    emulator.sim.call_repo_api("owner", "POST pulls/2/reviews", json!({ "event": "APPROVE" }));
    emulator.sim.call_control_api("check", json!({ "pr": 2, "name": "loop-tick / wake" }));
    assert!(emulator.trigger_schedule().assert_success().logs().contains("no check has reported"));
    emulator.sim.call_control_api("check", json!({ "pr": 2, "name": "loop-tick / wake", "conclusion": "failure" }));
    emulator.sim.call_control_api("check", json!({ "pr": 2, "name": "test" }));
    assert_eq!(emulator.trigger_schedule().assert_success().job_ids(), ["decide"]);
    assert_eq!(emulator.sim.fetch_item(2)["merged"], true);
}
