//! Counts the paid jobs of a night with flaky and unfixable checks, among other failures. Requires `github-sim`.
//!
//! The agent is a script that prints Claude Code's events. `LOOP_TEST_BIN_DIR` can select the binaries of a release.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::{
    measure::print_table_header,
    support::{github_simulator::GitHubSimulator, host::TestHost, simulator_fixture::SimulatorFixture},
};

const TICK_COUNT: i32 = 72;
const TICK_INTERVAL: TimeDelta = TimeDelta::minutes(10);
const MAX_FILE_BYTES: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
enum Scenario {
    Ordinary,
    FailingTest,
    FlakyTest,
    UnsignedCla,
    AlreadyFixed,
    ContentFilter,
    RefusedPush,
    OversizedFile,
}

use Scenario::*;

/// Each scenario with its name, and the jobs that an issue needs before it is merged or only a user can continue.
const SCENARIOS: [(Scenario, &str, usize); 8] = [
    (Ordinary, "Ordinary", 1),
    (FailingTest, "A test fails until it is fixed", 2),
    (FlakyTest, "A test fails until it is re-run", 1),
    (UnsignedCla, "A CLA check fails", 2),
    (AlreadyFixed, "Already fixed", 1),
    (ContentFilter, "A content filter refuses it (HTTP 400)", 1),
    (RefusedPush, "One push gets a 403", 1),
    (OversizedFile, "Every push is refused for a file's size", 2),
];

/// The scenario of each issue, from issue 1.
const QUEUE: [Scenario; 12] = [
    Ordinary,
    FlakyTest,
    UnsignedCla,
    Ordinary,
    AlreadyFixed,
    FailingTest,
    ContentFilter,
    Ordinary,
    RefusedPush,
    FlakyTest,
    OversizedFile,
    Ordinary,
];

pub fn run() {
    let mut fixture = create_fixture();
    let (start_time, mut job_counts) = (Utc::now(), [0; QUEUE.len()]);
    for tick_index in 0..TICK_COUNT {
        fixture.set_clocks(start_time + TICK_INTERVAL * tick_index);
        let verdict = fixture.run("loop-tick").stdout;
        let pull_requests = fixture.get_pull_requests();
        // No two issues change the same file, so there is no rebase, and every dispatch starts the agent.
        if let Some((_, number)) = verdict.trim().rsplit_once('=').filter(|_| !verdict.contains("action=none")) {
            let number: usize = number.parse().unwrap();
            let pull_request = pull_requests.iter().find(|pull_request| pull_request["number"] == number);
            job_counts[pull_request.map_or(number, parse_issue_number) - 1] += 1;
        }
        for pull_request in pull_requests.iter().filter(|pull_request| pull_request["state"] == "open") {
            run_ci_and_review(&fixture, pull_request, job_counts[parse_issue_number(pull_request) - 1]);
        }
    }
    let was_push_refused = fixture.take_request_log().iter().any(|entry| !entry["fault"].is_null());
    assert!(was_push_refused, "the 403 fault matched no push");
    print_results(&fixture, &job_counts);
}

fn create_fixture() -> SimulatorFixture {
    let config = format!(
        "[agent]\ncommand = {}\nbilling = 'api'\n[merge]\nenabled = true\n\
         [budget]\ndaily_action_ceiling = 100\ndaily_usd = 1000\nper_issue_usd = 1000",
        json!(["sh", "-c", build_agent_script()])
    );
    let fixture = SimulatorFixture::from_parts(GitHubSimulator::start(), TestHost::new(), &config);
    QUEUE.iter().for_each(|_| _ = fixture.queue_issue("Change a widget", ""));
    fixture.call_control_api("repo", json!({ "max_file_bytes": MAX_FILE_BYTES }));
    let build_refusal =
        |issue| json!({ "path": "git-receive-pack", "body": format!("issue-{issue}\\b"), "effect": { "status": 403 } });
    fixture.call_control_api("faults", list_issues(RefusedPush).map(build_refusal).collect());
    fixture.run("loop arm").assert_success();
    fixture
}

fn list_issues(scenario: Scenario) -> impl Iterator<Item = usize> {
    (1..=QUEUE.len()).filter(move |issue| QUEUE[issue - 1] == scenario)
}

/// The agent changes nothing where no change can help.
fn build_agent_script() -> String {
    let build_pattern = |scenario, action: &str| {
        list_issues(scenario).map(|issue| format!("{issue}-{action}")).collect::<Vec<_>>().join("|")
    };
    let events = [
        json!({ "type": "system", "subtype": "hook_response", "stderr": loop_tick::claude_code::HOOK_HANDSHAKE }),
        json!({ "type": "system", "subtype": "init" }),
        json!({ "type": "assistant", "message": { "content": [{ "type": "text", "text": "Reading the code." }] } }),
    ];
    let success = json!({
        "type": "result", "is_error": false, "terminal_reason": "completed", "total_cost_usd": 1, "result": "Done.",
    });
    let refusal = json!({
        "type": "result", "is_error": true, "terminal_reason": "api_error", "api_error_status": 400, "num_turns": 2,
        "total_cost_usd": 1, "result": "API Error: 400 Output blocked by content filtering policy",
    });
    format!(
        r#"[ -n "$LOOP_ISSUE" ] || exit 0
{}
case "$LOOP_ISSUE-$LOOP_ACTION" in
  {}) echo '{refusal}'; exit 1 ;;
  {}) seq {MAX_FILE_BYTES} > "$LOOP_ISSUE.txt" ;;
  {}) ;;
  *-advance|{}) echo "$LOOP_ACTION" >> "$LOOP_ISSUE.txt" ;;
esac
echo '{success}'"#,
        events.map(|event| format!("echo '{event}'")).join("\n"),
        build_pattern(ContentFilter, "*"),
        build_pattern(OversizedFile, "*"),
        build_pattern(AlreadyFixed, "*"),
        build_pattern(FailingTest, "ci-fix"),
    )
}

fn parse_issue_number(pull_request: &Value) -> usize {
    pull_request["head"].as_str().unwrap().trim_start_matches("loop/issue-").parse().unwrap()
}

/// Completes the checks of a new head or a re-run. A reviewer approves the head if its test passes.
fn run_ci_and_review(github: &GitHubSimulator, pull_request: &Value, job_count: usize) {
    let (pr, jobs) = (pull_request["number"].as_u64().unwrap(), pull_request["checks"].as_array().unwrap());
    if !jobs.is_empty() && jobs.iter().all(|job| job["status"] == "completed") {
        return;
    }
    let scenario = QUEUE[parse_issue_number(pull_request) - 1];
    if scenario == UnsignedCla {
        let route = format!("POST statuses/{}", pull_request["head_sha"].as_str().unwrap());
        github.call_repo_api("review-bot[bot]", &route, json!({ "context": "license/cla", "state": "failure" }));
    }
    if (scenario == FlakyTest && jobs.is_empty()) || (scenario == FailingTest && job_count < 2) {
        return github.report_check(pr, "failure", "1 test failed");
    }
    github.report_check(pr, "success", "");
    github.call_repo_api("maintainer", &format!("POST pulls/{pr}/reviews"), json!({ "event": "APPROVE" }));
}

fn print_results(github: &GitHubSimulator, job_counts: &[usize]) {
    let pull_requests = github.get_pull_requests();
    let find_pr = |issue| pull_requests.iter().find(|pull_request| parse_issue_number(pull_request) == issue);
    let is_merged = |issue: &usize| find_pr(*issue).is_some_and(|pull_request| pull_request["merged"] == true);
    let is_escalated = |issue: &usize| {
        let number = find_pr(*issue).map_or(*issue as u64, |pull_request| pull_request["number"].as_u64().unwrap());
        github.has_label(number, "needs-human")
    };
    print_table_header(&["Scenario", "Issues", "Merged", "Escalated", "Paid jobs", "Jobs needed"]);
    let print_row =
        |name: &str, counts: [usize; 5]| println!("| {name} | {} |", counts.map(|count| count.to_string()).join(" | "));
    let mut totals = [0; 5];
    for (scenario, name, needed_job_count) in SCENARIOS {
        let issues = || list_issues(scenario);
        let counts = [
            issues().count(),
            issues().filter(is_merged).count(),
            issues().filter(is_escalated).count(),
            issues().map(|issue| job_counts[issue - 1]).sum(),
            issues().count() * needed_job_count,
        ];
        print_row(name, counts);
        totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
    }
    print_row("Total", totals);
    let [_, merged_count, escalated_count, job_count, _] = totals.map(|count| count as f64);
    println!(
        "\nPaid jobs per merged issue: {:.2}. Per finished issue, merged or escalated: {:.2}.",
        job_count / merged_count,
        job_count / (merged_count + escalated_count)
    );
}
