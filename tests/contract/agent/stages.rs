//! The stages of a job, from the tick verdict to publication on GitHub.

use serde_json::json;

use crate::support::{
    cli_fixture::GitHubServer,
    host::{TestHost, find_program},
    simulator_fixture::SimulatorFixture,
};

#[test]
fn work_needs_no_token_and_finish_runs_no_agent() {
    let mut fixture =
        SimulatorFixture::with_simulated_agent("echo x > b.txt; echo 0.5 > $LOOP_COST_FILE", "billing = 'api'");
    assert_eq!(fixture.run("loop-tick --no-dispatch").assert_success().stdout, "action=advance issue=1\n");
    fixture.host.unset_env("GH_TOKEN");
    fixture.take_request_log();
    fixture.run("loop work").assert_success();
    assert!(
        fixture.take_request_log().iter().all(|request| request["api"] == "git")
            && fixture.find_issue_branch(1).is_none()
    );

    fixture.github.configure_host(&mut fixture.host);
    fixture.run("loop finish 1").assert_success();
    assert_eq!((fixture.read_issue_file(1, "b.txt").as_str(), fixture.get_pull_requests().len()), ("x", 1));
    assert_eq!(fixture.run("loop finish 1").exit_code, Some(1));
    assert_eq!(fixture.run("loop status --json").parse_json()["today"]["usd"], 0.5);
}

#[test]
fn private_repo_job_spans_three_hosts_through_files() {
    let fixture = SimulatorFixture::with_simulated_agent("", "");
    fixture.call_control_api("repo", json!({"private": true}));
    fixture.run("loop-tick --no-dispatch --orders orders").assert_success();

    let worker = TestHost::new();
    let url = fixture.github.url.replace("://", "://x:token-loop-bot@");
    worker.run(&format!("git clone -q {url}/acme/widgets.git .")).assert_success();
    worker.run(&format!("git remote set-url origin {}/acme/widgets.git", fixture.github.url)).assert_success();
    worker.set_agent_script("echo x > b.txt");
    worker.write_config(&worker.format_agent_config(""));
    worker
        .run(&format!(
            "loop work --order {} --out out",
            fixture.host.project_directory().join("orders/1.json").display()
        ))
        .assert_success();

    fixture
        .github
        .create_host()
        .run(&format!("loop finish 1 --parcel {}", worker.project_directory().join("out").display()))
        .assert_success();
    assert_eq!((fixture.read_issue_file(1, "b.txt").as_str(), fixture.get_pull_requests().len()), ("x", 1));
}

#[test]
fn token_appears_in_no_command_line_or_file() {
    let fixture = SimulatorFixture::with_simulated_agent("env > b.txt", "");
    fixture.call_control_api("repo", json!({"private": true}));
    let script =
        format!("echo \"$@\" >> {:?}\nexec {:?} \"$@\"", fixture.host.scratch_path("git"), find_program("git"));
    fixture.host.write_executable("../bin/git", &script);
    fixture.run_full_tick();

    assert!(
        fixture.host.read_scratch_file("git").contains("push")
            && fixture.read_issue_file(1, "b.txt").contains("LOOP_ISSUE=1")
    );
    let base64_token = "eC1hY2Nlc3MtdG9rZW46dG9rZW4tbG9vcC1ib3Q";
    let grep_output =
        fixture.run(&format!("grep -rl -e token-loop-bot -e {base64_token} {}", fixture.host.path("").display()));
    assert_eq!(grep_output.stdout, "");
}

#[test]
fn next_tick_publishes_after_git_outage_without_rerunning_agent() {
    let fixture = SimulatorFixture::with_simulated_agent("echo ran >> $SCRATCH/runs; echo x > b.txt", "");
    fixture.call_control_api("faults", json!([{"path": "git-receive-pack", "times": null, "effect": {"status": 502}}]));
    assert_eq!(fixture.run("loop-tick").exit_code, Some(1));
    fixture.run("loop-tick");
    assert_eq!(fixture.find_issue_branch(1), None);

    fixture.call_control_api("faults", json!([]));
    fixture.run_full_tick();
    assert_eq!(
        (
            fixture.host.read_scratch_file("runs").as_str(),
            fixture.get_pull_requests().len(),
            fixture.get_attempt_count(1)
        ),
        ("ran\n", 1, 1)
    );
}

#[test]
fn push_with_lost_response_is_not_repeated() {
    let fixture = SimulatorFixture::with_simulated_agent("echo x > b.txt", "");
    fixture.call_control_api("faults", json!([{"method": "POST", "path": "git-receive-pack", "effect": "drop"}]));
    fixture.run_full_tick();
    let commit_count =
        fixture.host.run_remote_git(&format!("rev-list --count main..{}", fixture.find_issue_branch(1).unwrap()));
    assert_eq!((commit_count.as_str(), fixture.get_pull_requests().len()), ("1", 1));
}

#[test]
fn no_change_costs_attempt_and_failed_setup_does_not() {
    let mut fixture = SimulatorFixture::with_simulated_agent("true", "");
    fixture.run_full_tick();
    assert_eq!(
        (fixture.get_attempt_count(1), fixture.find_issue_branch(1), fixture.get_pull_requests().len()),
        (1, None, 0)
    );

    fixture.run("loop retry 1").assert_success();
    fixture.configure_agent("echo x > b.txt", "setup = ['echo no compiler; false']");
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
    assert_eq!((fixture.get_attempt_count(1), fixture.find_issue_branch(1)), (0, None));
    assert!(fixture.run("loop log 1").assert_success().stdout.contains("no compiler"));
    assert!(fixture.run_full_tick().starts_with("action=none"));
}

#[test]
fn pr_is_opened_only_after_gates_pass() {
    let fixture = SimulatorFixture::with_simulated_agent("touch $LOOP_ACTION", "gates = ['test -f resume']");
    fixture.run_full_tick();
    assert!(fixture.find_issue_branch(1).is_some() && fixture.get_pull_requests().is_empty());
    assert_eq!(fixture.run_full_tick(), "action=resume issue=1");
    assert_eq!(fixture.get_pull_requests().len(), 1);
}

#[test]
fn question_and_protected_path_escalate_immediately() {
    for (script, expected_text) in [
        ("echo 'NEEDS-HUMAN: In which language, @all?'", "\n\nIn which language, "),
        ("mkdir -p .github; echo x > .github/ci.yml", ".github/ci.yml"),
    ] {
        let fixture = SimulatorFixture::with_simulated_agent(script, "");
        fixture.run_full_tick();
        assert!(
            fixture.has_label(1, "needs-human") && fixture.get_comments(1).concat().contains(expected_text),
            "{}",
            fixture.get_comments(1).concat()
        );
        assert!(fixture.run_full_tick().starts_with("action=none") && fixture.find_issue_branch(1).is_none());
    }
}

#[test]
fn agent_resolves_base_conflict_without_costing_attempt() {
    let fixture = SimulatorFixture::with_simulated_agent("echo $LOOP_ACTION > README.md", "");
    fixture.run_full_tick();
    fixture.call_control_api("commit", json!({"branch": "main", "files": {"README.md": "theirs\n"}}));
    assert_eq!(fixture.run_full_tick(), "action=rebase pr=2");
    assert_eq!((fixture.read_issue_file(1, "README.md").as_str(), fixture.get_attempt_count(1)), ("rebase", 1));
    assert_eq!(fixture.run_full_tick(), "action=none reason=waiting");
}

const COUNCIL_SCRIPT: &str = r#"
    case "$LOOP_ROLE" in
    "") cp $SCRATCH/prompt $SCRATCH/$LOOP_ACTION; touch $LOOP_ACTION ;;
    Judge) if [ -f feedback ]; then echo '{"met": true, "summary": "Good.", "gaps": []}'
           else echo '{"met": false, "summary": "No.", "gaps": ["Greet by name."]}'; fi ;;
    *) [ -f $SCRATCH/silent ] || echo '{"refuted": false, "evidence": "Ran it.", "gaps": []}' ;;
    esac"#;

#[test]
fn council_gaps_become_feedback_and_approval_marks_pr_ready() {
    let fixture = SimulatorFixture::with_simulated_agent(COUNCIL_SCRIPT, "[council]\non_prs = true");
    fixture.run_full_tick();
    fixture.report_check(2, "success", "");
    assert_eq!(fixture.run_full_tick(), "action=review pr=2");
    assert!(fixture.fetch_item(2)["draft"] == true && fixture.fetch_item(2)["statuses"][0]["state"] == "failure");

    assert_eq!(fixture.run_full_tick(), "action=feedback pr=2");
    assert!(
        fixture.host.read_scratch_file("feedback").contains("Greet by name."),
        "{}",
        fixture.host.read_scratch_file("feedback")
    );
    fixture.report_check(2, "success", "");
    assert_eq!(fixture.run_full_tick(), "action=review pr=2");
    assert!(fixture.fetch_item(2)["draft"] == false && fixture.fetch_item(2)["statuses"][0]["state"] == "success");
    assert_eq!(fixture.run_full_tick(), "action=none reason=waiting");
    assert!(
        fixture.get_comments(2).concat().contains("```text\nNot met. No.\n\nGap 1: Greet by name."),
        "{}",
        fixture.get_comments(2).concat()
    );
}

#[test]
fn council_without_response_reports_unreviewed() {
    let fixture = SimulatorFixture::with_simulated_agent(COUNCIL_SCRIPT, "[council]\non_prs = true");
    std::fs::write(fixture.host.scratch_path("silent"), "").unwrap();
    fixture.run_full_tick();
    fixture.report_check(2, "success", "");
    let review_count = (0..10).take_while(|_| fixture.run_full_tick() == "action=review pr=2").count();
    let pull = fixture.fetch_item(2);
    assert!((1..=5).contains(&review_count) && pull["draft"] == true && pull["statuses"][0]["state"] != "success");
    assert!(
        fixture.has_label(2, "needs-human") && fixture.run("loop log 1").stdout.contains("Unreviewed. No answer from")
    );
}
