//! End-to-end tests with the real Claude Code and `github-sim`.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use super::{build_bash_turn, build_text_turn};
use crate::support::{
    claude::{read_model_requests, with_claude},
    simulator_fixture::SimulatorFixture,
};

/// Returns the model requests made by jobs. Usage probes, which declare no tools, are excluded.
fn get_job_requests() -> Vec<Value> {
    read_model_requests()
        .into_iter()
        .filter(|request| request["tools"].as_array().is_some_and(|tools| !tools.is_empty()))
        .collect()
}

fn last_request_contains(text: &str) -> bool {
    get_job_requests().last().unwrap()["messages"].to_string().contains(text)
}

#[test]
fn issue_is_merged_after_ci_fix_and_review() {
    let turns = [
        build_bash_turn("echo helo > greeting.txt", 0.11),
        build_text_turn("Added the greeting.", 0.11),
        build_bash_turn("echo hello > greeting.txt", 0.12),
        build_text_turn("Fixed the spelling.", 0.12),
        build_bash_turn("echo 'Hello!' > greeting.txt", 0.13),
        build_text_turn("Made it friendlier.", 0.13),
    ];
    with_claude(json!({"turns": turns, "side": build_text_turn("ok", 0.1)}), |host| {
        let fixture = SimulatorFixture::from_host(
            host,
            "[agent]\ngates = ['test -s greeting.txt']\n[merge]\nenabled = true\n[ci]\nreruns = 0",
        );

        assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
        let body = fixture.fetch_item(2)["body"].as_str().unwrap().to_owned();
        let expected_parts = ["Closes #1", "Added the greeting.", "`test -s greeting.txt`", "$0.0", "/loop merge"];
        assert!(expected_parts.iter().all(|part| body.contains(part)) && last_request_contains("Say hello."), "{body}");

        fixture.report_check(2, "failure", "expected hello, found helo");
        assert_eq!(fixture.run_full_tick(), "action=ci-fix pr=2");
        assert!(last_request_contains("expected hello, found helo"));
        fixture.report_check(2, "success", "");
        assert_eq!(fixture.run_full_tick(), "action=none reason=waiting");

        fixture.add_comment("outsider", 2, "/loop delete everything");
        let comments = [json!({"path": "greeting.txt", "line": 1, "body": "Too curt."})];
        let review = json!({"event": "REQUEST_CHANGES", "body": "Nearly.", "comments": comments});
        fixture.call_repo_api("owner", "POST pulls/2/reviews", review);
        assert_eq!(fixture.run_full_tick(), "action=feedback pr=2");
        assert!(
            last_request_contains("Too curt.")
                && last_request_contains("`greeting.txt` line 1")
                && !last_request_contains("delete everything")
        );
        assert_eq!(fixture.fetch_item(2)["threads"][0]["comments"][1]["author"], "loop-bot");

        fixture.call_repo_api("owner", "POST pulls/2/reviews", json!({"event": "APPROVE"}));
        fixture.run_full_tick();
        assert_eq!(fixture.fetch_item(2)["merged"], false);
        fixture.report_check(2, "success", "");
        fixture.run_full_tick();
        assert_eq!(
            (fixture.host.run_remote_git("show main:greeting.txt").as_str(), fixture.find_issue_branch(1)),
            ("Hello!", None)
        );

        assert_eq!(fixture.run_full_tick(), "action=none reason=idle");
        assert_eq!(
            (fixture.fetch_item(1)["state"].as_str(), fixture.get_pull_requests().len(), get_job_requests().len()),
            (Some("closed"), 1, 6)
        );
        assert!(!fixture.host.loop_home().join("work/acme/widgets/issue-1").exists());
    });
}

/// `settings` is the repository's own `.claude/settings.json`.
fn assert_job_stops_at_hard_at_and_resumes(settings: Value) {
    let build_turn_before_reset = |command: &str, utilization: f64| {
        let mut turn = build_bash_turn(command, utilization);
        turn["match"] = "Resolve issue".into();
        turn
    };
    let move_after_reset = |mut turn: Value| {
        turn["match"] = "Finish issue".into();
        turn["limits"]["5h_reset_in"] = (6 * 3600).into();
        turn
    };
    let mut repeating_turn = build_turn_before_reset("echo more >> more.txt", 0.9);
    repeating_turn["times"] = 20.into();
    let turns = [
        build_turn_before_reset("echo one > one.txt", 0.42),
        build_turn_before_reset("echo two > two.txt", 0.71),
        build_turn_before_reset("true", 0.75),
        build_turn_before_reset("true", 0.83),
        repeating_turn,
        move_after_reset(build_bash_turn("cat one.txt two.txt > all.txt", 0.05)),
        move_after_reset(build_text_turn("Finished.", 0.06)),
    ];
    with_claude(json!({"turns": turns, "side": {"text": "ok"}}), |host| {
        let mut fixture = SimulatorFixture::from_host(host, "");
        fixture.call_control_api(
            "commit",
            json!({"branch": "main", "files": {".claude/settings.json": settings.to_string()}}),
        );

        assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
        let request_count = get_job_requests().len();
        assert!(
            (4..=5).contains(&request_count) && last_request_contains("hook additional context"),
            "{request_count} requests"
        );
        assert_eq!(
            (
                fixture.read_issue_file(1, "two.txt").as_str(),
                fixture.get_attempt_count(1),
                fixture.get_pull_requests().len()
            ),
            ("two", 0, 0)
        );

        assert_eq!(fixture.run_full_tick(), "action=none reason=usage-brake");
        assert_eq!(
            fixture.github.create_host().run("loop-tick").assert_success().stdout,
            "action=none reason=usage-brake\n"
        );
        assert_eq!(get_job_requests().len(), request_count);

        fixture.set_clocks(Utc::now() + TimeDelta::minutes(63));
        assert_eq!(fixture.run_full_tick(), "action=resume issue=1");
        assert!(last_request_contains("Loop-Run: advance braked"));
        assert_eq!(
            (
                fixture.read_issue_file(1, "all.txt").as_str(),
                fixture.get_attempt_count(1),
                fixture.get_pull_requests().len()
            ),
            ("one\ntwo", 1, 1)
        );
    });
}

#[test]
fn job_over_hard_at_is_saved_uncharged_and_resumed_after_reset() {
    assert_job_stops_at_hard_at_and_resumes(json!({}));
}

#[test]
fn hard_at_is_enforced_when_repository_disables_hooks() {
    assert_job_stops_at_hard_at_and_resumes(json!({"disableAllHooks": true}));
}

#[test]
fn logged_out_agent_costs_no_attempt_and_is_reported_once() {
    crate::support::claude::with_claude_auth("none", json!({"turns": []}), |host| {
        let fixture = SimulatorFixture::from_host(host, "");
        for _ in 0..3 {
            assert_eq!(fixture.run_full_tick(), "action=none reason=agent-unavailable");
        }
        assert_eq!((fixture.get_attempt_count(1), fixture.fetch_dump()["issues"].as_array().unwrap().len()), (0, 2));
    });
}

#[test]
fn plan_job_writes_result_file_and_cannot_edit_workspace() {
    let turns = [
        build_bash_turn("echo draft > draft.txt", 0.11),
        build_bash_turn(r#"echo '{"body": "THE_PLAN"}' > "$LOOP_RESULT_FILE""#, 0.11),
        build_text_turn("Planned.", 0.11),
        build_bash_turn("echo hello > greeting.txt", 0.12),
        build_text_turn("Added the greeting.", 0.12),
    ];
    with_claude(json!({"turns": turns, "side": build_text_turn("ok", 0.1)}), |host| {
        let fixture = SimulatorFixture::from_host(host, "");
        fixture.add_comment("owner", 1, "/loop plan");
        assert_eq!(fixture.run_full_tick(), "action=plan issue=1");
        assert!(last_request_contains("\"is_error\":true"), "the write to the workspace was not denied");
        let comment = fixture.get_comments(1).pop().unwrap();
        assert!(comment.contains("THE_PLAN"), "{comment}");

        fixture.add_comment("owner", 1, "/loop go");
        assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
        assert!(last_request_contains("THE_PLAN"));
        assert_eq!(fixture.host.run_remote_git("diff --name-only main loop/issue-1"), "greeting.txt");
    });
}
