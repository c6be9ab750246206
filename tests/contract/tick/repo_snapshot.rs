use serde_json::{Value, json};

use crate::support::simulator_fixture::SimulatorFixture;

fn seed_repository(fixture: &SimulatorFixture, issues: std::ops::Range<u64>, pulls: std::ops::Range<u64>) {
    let issues: Vec<_> = issues.map(|n| json!({ "title": format!("Issue {n}"), "labels": ["planned"] })).collect();
    let pulls: Vec<Value> = pulls.map(|n| json!({ "branch": format!("loop/issue-{n}"), "title": "Work" })).collect();
    fixture.call_control_api("seed", json!({ "issues": issues, "pulls": pulls }));
}

#[test]
fn idle_tick_makes_one_request_and_dispatch_makes_four() {
    let fixture = SimulatorFixture::new_armed("");
    seed_repository(&fixture, 0..30, 1..11);
    let unrelated_prs: Vec<_> =
        (0..30).map(|n| json!({ "branch": format!("feature-{n}"), "title": "Not the loop's" })).collect();
    fixture.call_control_api("seed", json!({ "pulls": unrelated_prs }));

    assert_eq!(fixture.measure_api_usage(|| assert_eq!(fixture.run_tick(), "action=none reason=waiting")), (1, 2, 0));

    fixture.host.write_config("[queue]\nmax_open_prs = 20");
    let (requests, _, writes) = fixture.measure_api_usage(|| assert_eq!(fixture.run_tick(), "action=advance issue=11"));
    assert_eq!((requests, writes), (4, 1));
}

#[test]
fn issues_and_prs_are_paginated() {
    let fixture = SimulatorFixture::new_armed("[queue]\nmax_open_prs = 0");
    seed_repository(&fixture, 0..100, 1..51);
    assert_eq!(fixture.measure_api_usage(|| drop(fixture.run_tick())).0, 2);

    seed_repository(&fixture, 100..249, 51..121);
    let critical = fixture.call_control_api(
        "seed",
        json!({ "issues": [{ "title": "Now", "labels": ["Planned", "priority:critical"] }] }),
    );
    let last_pull =
        fixture.fetch_dump()["pulls"].as_array().unwrap().iter().find(|pull| pull["head"] == "loop/issue-99").unwrap()
            ["number"]
            .clone();
    fixture.call_control_api("check", json!({ "pr": last_pull, "name": "test", "conclusion": "failure" }));
    fixture.host.write_config("[queue]\nmax_open_prs = 200\nmax_parallel = 2\n[ci]\nreruns = 0");

    assert_eq!(
        fixture.run_tick(),
        format!("action=ci-fix pr={last_pull}\naction=advance issue={}", critical["issues"][0])
    );
}

#[test]
fn checks_comments_and_reviews_are_paginated() {
    let fixture = SimulatorFixture::new_armed("[ci]\nreruns = 0");
    let pr = fixture.create_pull_request(fixture.queue_issue("Add a thing", ""));
    fixture.call_control_api("check", json!({ "pr": pr, "name": "first", "conclusion": "failure" }));
    for n in 0..105 {
        fixture.call_control_api("check", json!({ "pr": pr, "name": format!("shard {n}") }));
    }
    assert_eq!(fixture.run_tick(), format!("action=ci-fix pr={pr}"));
    fixture.run("loop finish 1").assert_success();
    fixture.call_control_api("check", json!({ "pr": pr, "name": "first", "rerun": true }));
    assert_eq!(fixture.run_tick(), "action=none reason=waiting");

    fixture.add_comment("maintainer", 1, "/loop pause");
    fixture.call_repo_api(
        "maintainer",
        &format!("POST pulls/{pr}/reviews"),
        json!({ "event": "REQUEST_CHANGES", "body": "No" }),
    );
    for _ in 0..105 {
        fixture.add_comment("outsider", 1, "+1");
        fixture.add_comment("outsider", pr, "+1");
        let comment = json!({ "path": "a.txt", "line": 1, "body": "+1" });
        fixture.call_repo_api(
            "outsider",
            &format!("POST pulls/{pr}/reviews"),
            json!({ "event": "COMMENT", "comments": [comment] }),
        );
    }
    assert_eq!(fixture.run_tick(), "action=none reason=waiting");
    assert_eq!(fixture.get_status()["issues"][0]["needs_human"], true);
    fixture.run("loop retry 1").assert_success();
    assert_eq!(fixture.run_tick(), format!("action=feedback pr={pr}"));
}

#[test]
fn every_token_type_sees_failed_check_on_renamed_enterprise_repo() {
    for token in ["token-loop-bot", "pat-loop-bot", "token-github-actions[bot]"] {
        let mut fixture = SimulatorFixture::new_armed("[budget]\nper_issue_attempts = 1\n[ci]\nreruns = 0");
        let pr = fixture.create_pull_request(fixture.queue_issue("Add a thing", ""));
        fixture.call_control_api("check", json!({ "pr": pr, "name": "test", "conclusion": "failure", "log": "boom" }));
        fixture.call_control_api("repo", json!({ "rename_to": "gadgets" }));
        fixture.host.set_env("GH_TOKEN", format!("{token}\n"));
        fixture.host.set_env("GITHUB_API_URL", format!("{}/api/v3/", fixture.github.url));

        assert_eq!(
            fixture.run("loop-tick --no-dispatch --orders out").assert_success().stdout,
            "action=ci-fix pr=2\n",
            "{token}"
        );
        assert!(std::fs::read_to_string(fixture.host.project_directory().join("out/1.json")).unwrap().contains("boom"));
        fixture.run("loop finish 2 --failed").assert_success();
        assert_eq!(fixture.run_tick(), "action=none reason=attempt-budget");
        assert_eq!((fixture.get_comments(pr).len(), fixture.get_comments(1).len()), (1, 0));
    }
}

#[test]
fn blocked_issues_wait_at_one_request_per_tick() {
    let fixture = SimulatorFixture::new_armed("");
    fixture.call_control_api("seed", json!({ "issues": [{ "title": "By hand" }] }));
    fixture.queue_issue("Named", "Blocked by #1");
    fixture.queue_issue("Linked", "");
    let blocker = fixture.call_repo_api("owner", "GET issues/1", json!(null))["id"].clone();
    fixture.call_repo_api("owner", "POST issues/3/dependencies/blocked_by", json!({ "issue_id": blocker }));

    assert_eq!(fixture.run_tick(), "action=none reason=waiting");
    assert_eq!(fixture.measure_api_usage(|| drop(fixture.run_tick())), (1, 2, 0));

    fixture.call_repo_api("owner", "PATCH issues/1", json!({ "state": "closed" }));
    fixture.host.write_config("[queue]\nmax_parallel = 2");
    assert_eq!(fixture.run_tick(), "action=advance issue=2\naction=advance issue=3");
}

#[test]
fn state_can_be_stored_in_another_repository() {
    let sim = crate::support::github_simulator::GitHubSimulator::start();
    sim.call_control_api("repo", json!({ "repo": "acme/ledger", "private": true }));
    sim.queue_issue("Add a thing", "");
    let host = sim.create_host();
    host.write_config("[state]\nrepo = \"acme/ledger\"");

    host.run("loop arm").assert_success();

    assert_eq!(host.run("loop-tick --no-dispatch").assert_success().stdout, "action=advance issue=1\n");
    assert!(sim.fetch_dump()["branches"].get("loop-state").is_none());
}
