use chrono::{TimeDelta, Utc};
use loop_tick::{
    agent::{AgentExit, AgentRequest, AgentRunner, ExecutionContext, JobLog},
    context::AppContext,
    domain::{
        brake::{BrakePolicy, BrakeStatus, UsageSource},
        model::{Action::*, Percent, job::JobStatus},
    },
    process::{CancellationToken, cancel_when},
    storage::account::Account,
};
use serde_json::json;

use super::{build_bash_turn, build_text_turn, create_context, run_job};
use crate::support::{
    claude::{read_model_requests, with_claude, with_claude_auth},
    job_fixture::*,
    process::is_alive,
};

fn assess_usage(context: &AppContext) -> BrakeStatus {
    let account = Account::for_claude(&context.home, &context.variables);
    account.load_brake_status(&BrakePolicy::from_config(&context.config), Utc::now()).unwrap()
}

#[test]
fn agent_can_edit_build_and_commit_but_not_push_by_default() {
    let write = json!({"tools": [{"name": "Write", "input": {"file_path": "b.txt", "content": "hello"}}]});
    let turns = [
        write,
        build_bash_turn(
            "python3 -c 'print(6 * 7)' > c.txt && git add -A && git commit -qm 'Say hello' && env > $SCRATCH/env",
            0.1,
        ),
        build_bash_turn("git push origin HEAD:main; touch pushed", 0.1),
        build_text_turn("Said hello.", 0.1),
    ];
    with_claude(json!({"turns": turns}), |host| {
        let fixture = JobFixture::from_host(host);
        let outcome = run_job(&fixture);
        assert_eq!(
            (outcome.status, outcome.summary.as_str()),
            (JobStatus::Done, "Said hello."),
            "{}",
            fixture.read_log()
        );
        assert!(outcome.cost.is_some_and(|cost| !cost.is_zero()));
        fixture.publish();
        assert_eq!(
            (fixture.get_changed_files().as_str(), fixture.read_branch_file("c.txt").as_str()),
            ("b.txt c.txt", "42")
        );
        assert!(fixture.read_log().contains("> Bash python3"), "{}", fixture.read_log());
        assert!(
            fixture.read_scratch_file("env").contains("LOOP_ISSUE=42")
                && !fixture.read_scratch_file("env").contains(TOKEN)
        );
    });
}

#[test]
fn wind_down_leaves_handoff_and_reports_braked() {
    let wait_for_usage_script =
        "until grep -qs utilization $SCRATCH/../loop-home/account/usage.jsonl; do sleep 0.05; done";
    let turns = [
        build_bash_turn("echo x > b.txt", 0.71),
        build_bash_turn(wait_for_usage_script, 0.72),
        build_text_turn("Next: the tests.", 0.73),
    ];
    with_claude(json!({"turns": turns}), |host| {
        let mut fixture = JobFixture::from_host(host);
        std::fs::create_dir_all(fixture.loop_home().join("account")).unwrap();
        fixture.settings = format!("[sandbox]\nread = [{:?}]", fixture.loop_home().join("account"));
        assert!(matches!(run_job(&fixture).status, JobStatus::Braked { .. }), "{}", fixture.read_log());
        fixture.publish();
        assert!(
            fixture.get_commit_message().starts_with("Add a greeting\n\nNotes for the next job:\n\nNext: the tests."),
            "{}",
            fixture.get_commit_message()
        );
    });
}

#[test]
fn rate_limit_rejection_brakes_until_reset() {
    let limits = json!({"5h": 1.0, "status": "rejected", "claim": "five_hour", "5h_reset_in": 10_800});
    with_claude(json!({"turns": [{"status": 429, "text": "limit", "limits": limits}]}), |host| {
        let JobStatus::Braked { until } = run_job(&JobFixture::from_host(host)).status else {
            panic!("expected the job to end with status Braked")
        };
        assert!((170..=182).contains(&(until - Utc::now()).num_minutes()), "{until}");
        assert_eq!(read_model_requests().len(), 1);
    });
}

#[test]
fn cost_limit_ends_job_and_saves_work() {
    let mut turn = build_bash_turn("echo x >> b.txt", 0.1);
    turn["times"] = 50.into();
    with_claude(json!({"turns": [turn]}), |host| {
        let fixture = JobFixture::from_host(host);
        let mut job_order = fixture.build_job_order(Advance);
        job_order.cost_limit = "0.006".parse().ok();
        let outcome = build_job_runner(create_context(&fixture)).run_job(&job_order, None, &CancellationToken::new());
        assert!(outcome.status == JobStatus::Failed && outcome.cost >= job_order.cost_limit, "{outcome:?}");
        assert!(read_model_requests().len() < 5 && fixture.read_artifact().has_bundle());
    });
}

#[test]
fn interrupted_job_reports_cost_and_terminates_shell_command() {
    let turns = [build_bash_turn("echo x > b.txt; echo $$ > $SCRATCH/pid; touch $SCRATCH/ready; sleep 600", 0.1)];
    with_claude(json!({"turns": turns}), |host| {
        let fixture = JobFixture::from_host(host);
        let job_runner = build_job_runner(create_context(&fixture));
        let outcome = cancel_when(
            &CancellationToken::new(),
            || fixture.scratch_path("ready").exists(),
            |cancellation| job_runner.run_job(&fixture.build_job_order(Advance), None, cancellation),
        );
        assert!(outcome.status == JobStatus::Interrupted && outcome.cost.is_some(), "{outcome:?}");
        assert!(!is_alive(&fixture.read_scratch_file("pid")) && fixture.read_artifact().has_bundle());
    });
}

#[test]
fn probe_reads_both_windows_with_one_small_request() {
    with_claude(json!({"turns": [], "side": build_text_turn("ok", 0.42)}), |host| {
        let fixture = JobFixture::from_host(host);
        let context = create_context(&fixture);
        AgentRunner::new(&context).check_availability().unwrap();
        assert!(read_model_requests().is_empty());
        AgentRunner::new(&context).probe_usage(&CancellationToken::new()).unwrap();
        let assess_usage = assess_usage(&context);
        assert!(
            assess_usage.five_hour.unwrap().reading.percent == Percent::from_integer(42)
                && assess_usage.seven_day.is_some()
        );
        assert!(matches!(&read_model_requests()[..], [request] if request.to_string().len() < 5000));
    });
}

#[test]
fn probe_without_reading_falls_back_to_estimate() {
    for probe_response in [json!({"text": "ok"}), json!({"status": 404, "text": "no such model"})] {
        with_claude(json!({"turns": [], "side": probe_response}), |host| {
            let fixture = JobFixture::from_host(host);
            AgentRunner::new(&create_context(&fixture)).probe_usage(&CancellationToken::new()).unwrap();
            assert_eq!(assess_usage(&create_context(&fixture)).source, UsageSource::Estimated);
        });
    }
}

#[test]
fn api_key_is_used_only_with_api_billing() {
    with_claude_auth("key", json!({"turns": [build_text_turn("Done.", 0.1)]}), |host| {
        let mut fixture = JobFixture::from_host(host);
        assert!(
            AgentRunner::new(&create_context(&fixture)).check_availability().unwrap_err().0.contains("not logged in")
        );
        let outcome = run_job(&fixture);
        assert_eq!((outcome.status, outcome.cost), (JobStatus::AgentUnavailable, Some(Default::default())));
        assert!(read_model_requests().is_empty());

        fixture.settings = "billing = 'api'".into();
        AgentRunner::new(&create_context(&fixture)).check_availability().unwrap();
        assert_eq!(run_job(&fixture).status, JobStatus::Done);
    });
}

#[test]
fn agent_with_disabled_hooks_is_unavailable() {
    with_claude(json!({"turns": [build_bash_turn("touch $SCRATCH/ran", 0.1)]}), |host| {
        let fixture = JobFixture::from_host(host);
        let mut context = create_context(&fixture);
        context.config.agent.command = ["claude", "--safe-mode"].map(String::from).to_vec().try_into().unwrap();
        let outcome =
            build_job_runner(context).run_job(&fixture.build_job_order(Advance), None, &CancellationToken::new());
        assert!(outcome.status == JobStatus::AgentUnavailable && outcome.summary.contains("hook"), "{outcome:?}");
        assert!(!fixture.scratch_path("ran").exists());
    });
}

#[test]
fn reviewer_returns_structured_output_and_cannot_edit() {
    let build_tool_turn = |name: &str, input| json!({"tools": [{"name": name, "input": input}]});
    let turns = [
        build_tool_turn("Write", json!({"file_path": "b.txt", "content": "x"})),
        build_tool_turn("StructuredOutput", json!({"met": false})),
    ];
    with_claude(json!({"turns": turns}), |host| {
        let fixture = JobFixture::from_host(host);
        let (directory, log) = (fixture.project_directory(), JobLog::null());
        let deadline = Utc::now() + TimeDelta::minutes(5);
        let execution_context = ExecutionContext {
            directory: &directory,
            deadline,
            cancellation: &CancellationToken::new(),
            log: &log,
            variables: &[],
        };
        let schema = json!({"type": "object", "properties": {"met": {"type": "boolean"}}, "required": ["met"]});
        let request =
            AgentRequest { prompt: "Review.", schema: Some(&schema), read_only: true, ..AgentRequest::default() };
        let result = AgentRunner::new(&create_context(&fixture)).run_agent(&execution_context, &request);
        assert_eq!((result.exit, result.structured_output), (AgentExit::Finished, Some(json!({"met": false}))));
        assert!(!directory.join("b.txt").exists());
    });
}
