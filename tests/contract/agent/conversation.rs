//! Failed gates and held work return to the same conversation of the real Claude Code.

use loop_tick::{
    domain::model::{Action::Advance, job::JobStatus},
    process::CancellationToken,
};
use serde_json::{Value, json};

use super::{build_bash_turn, build_text_turn, create_context, run_job};
use crate::support::{
    assertions::assert_contains_all,
    claude::{read_model_requests, with_claude},
    job_fixture::*,
};

const FIXABLE_GATE: &str = "gates = ['test -e fixed.txt || { echo FAILURE_$((6 * 7)); exit 1; }']";

/// Builds a script whose turn number N runs `commands[N]`, and then ends with the message `Turn N.`.
fn build_script(commands: &[&str]) -> Value {
    let build_turns = |(index, command): (usize, &&str)| {
        [build_bash_turn(command, 0.1), build_text_turn(&format!("Turn {index}."), 0.1)]
    };
    json!({"turns": commands.iter().enumerate().flat_map(build_turns).collect::<Vec<_>>()})
}

fn with_settings(settings: &str, script: Value, test_body: impl FnOnce(JobFixture)) {
    with_claude(script, |host| test_body(JobFixture { settings: settings.into(), ..JobFixture::from_host(host) }));
}

#[test]
fn failed_gate_is_fixed_in_the_same_conversation() {
    let script = build_script(&["echo x > b.txt; git add -A; git commit -qm 'Add b'", "touch fixed.txt"]);
    with_settings(FIXABLE_GATE, script, |fixture| {
        let result = run_job(&fixture);
        fixture.publish();

        assert_eq!((result.status, result.gates[0].passed), (JobStatus::Done, true), "{}", fixture.read_log());
        assert_contains_all(&read_model_requests()[2].to_string(), &["Say hello.", "Turn 0.", "FAILURE_42"]);
        assert_eq!((result.cost, fixture.get_changed_files().as_str()), ("0.01".parse().ok(), "b.txt fixed.txt"));
        assert!(
            fixture.get_commit_message().starts_with("Add b\n\nTurn 0.\n\nTurn 1."),
            "{}",
            fixture.get_commit_message()
        );
        assert_eq!(fixture.run_remote_git(&format!("rev-list --count main..{BRANCH}")), "1");
    });
}

#[test]
fn retries_end_at_gate_retries() {
    let script = build_script(&["echo x >> b.txt"; 6]);
    with_claude(script, |host| {
        let mut fixture = JobFixture::from_host(host);
        for (setting, expected_request_count) in [("gate_retries = 0", 2), ("", 8)] {
            fixture.settings = format!("{FIXABLE_GATE}\n{setting}");
            let status = run_job(&fixture).status;
            assert_eq!((status, read_model_requests().len()), (JobStatus::GatesFailed, expected_request_count));
        }
    });
}

#[test]
fn changes_of_a_failed_gate_are_neither_published_nor_seen_by_the_next_gate() {
    let gate = "test -e report.txt && exit; touch report.txt; echo gate > a.txt; mkdir -p build; touch build/o; exit 1";
    let settings = format!("setup = ['touch generated.txt']\ngates = [{gate:?}]\ngate_retries = 1");
    with_settings(
        &settings,
        build_script(&["echo x > b.txt", "cat a.txt generated.txt build/o >> b.txt"]),
        |fixture| {
            let result = run_job(&fixture);
            fixture.publish();

            assert_eq!((result.status, result.ignored_new_paths), (JobStatus::GatesFailed, vec![]));
            assert_eq!(
                (fixture.get_changed_files(), fixture.read_branch_file("b.txt")),
                ("b.txt".into(), "x\none".into())
            );
            assert!(!read_model_requests()[3].to_string().contains("No such file"));
        },
    );
}

#[test]
fn retry_shares_the_cost_limit_and_keeps_the_work() {
    let mut script = build_script(&["echo x > b.txt", "echo x >> c.txt"]);
    script["turns"][2]["times"] = 50.into();
    with_settings(FIXABLE_GATE, script, |fixture| {
        let mut order = fixture.build_job_order(Advance);
        order.cost_limit = "0.009".parse().ok();
        let result = build_job_runner(create_context(&fixture)).run_job(&order, None, &CancellationToken::new());
        fixture.publish();

        assert_eq!(
            (result.status, result.cost, read_model_requests().len()),
            (JobStatus::Failed, "0.01".parse().ok(), 4)
        );
        assert_eq!(fixture.get_changed_files(), "b.txt c.txt");
        assert_contains_all(&fixture.get_commit_message(), &["FAILURE_42"]);
    });
}

#[test]
fn content_check_runs_after_a_gate_retry_and_returns_to_the_same_conversation() {
    let commands = ["echo x > b.txt", "touch fixed.txt; echo x > .github/ci.yml", "echo still > c.txt"];
    with_settings(FIXABLE_GATE, build_script(&commands), |fixture| {
        let result = run_job(&fixture);

        assert_eq!((fixture.publish_held_work(), result.gates), (vec![".github/ci.yml".into()], vec![]));
        let requests = read_model_requests();
        assert_contains_all(&requests[4].to_string(), &["Turn 0.", "Turn 1.", "Your work is held"]);
        assert_eq!((requests.len(), fixture.get_branch_head(BRANCH)), (6, None));
    });
}

#[test]
fn background_process_is_terminated_before_the_gates() {
    let command = "touch b.txt; (setsid flock $SCRATCH/lock sh -c 'touch $SCRATCH/ready; sleep 600' >/dev/null 2>&1 &); \
                   until [ -e $SCRATCH/ready ]; do sleep 0.05; done";
    with_settings("gates = ['flock -n $SCRATCH/lock true']", build_script(&[command]), |fixture| {
        assert_eq!((run_job(&fixture).status, read_model_requests().len()), (JobStatus::Done, 2));
        assert!(fixture.scratch_path("ready").exists());
    });
}

#[test]
fn failed_gate_is_not_retried_past_brake_at() {
    let turns = [build_bash_turn("echo x > b.txt", 0.1), build_text_turn("Done.", 0.75)];
    with_settings(FIXABLE_GATE, json!({"turns": turns}), |fixture| {
        let result = run_job(&fixture);
        fixture.publish();

        assert!(matches!(result.status, JobStatus::Braked { .. }), "{result:?}");
        assert_eq!((read_model_requests().len(), fixture.get_changed_files().as_str()), (2, "b.txt"));
    });
}

#[test]
fn content_error_fails_the_job() {
    let turn = json!({"status": 400, "text": "Output blocked by content filtering policy", "times": 9});
    with_settings("", json!({"turns": [turn]}), |fixture| {
        let result = run_job(&fixture);
        assert!(result.status == JobStatus::Failed && result.summary.contains("content filtering"), "{result:?}");
    });
}

#[test]
fn exhausted_credit_is_an_outage() {
    let turn =
        json!({"status": 400, "text": "Your credit balance is too low to access the Anthropic API.", "times": 9});
    with_settings("", json!({"turns": [turn]}), |fixture| {
        assert_eq!(run_job(&fixture).status, JobStatus::AgentUnavailable);
    });
}
