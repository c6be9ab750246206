//! The limits of a subscription job that gets no usage readings, and of a job that is billed by token.

use chrono::Utc;
use loop_tick::{agent::AgentRunner, domain::model::job::JobStatus, process::CancellationToken};
use serde_json::{Value, json};

use super::{build_bash_turn, build_text_turn, create_context, run_job};
use crate::support::{
    claude::{read_model_requests, with_claude, with_claude_auth},
    job_fixture::*,
};

/// Builds a turn that costs about $2 and is used 30 times.
fn build_costly_turn(limits: Value) -> Value {
    let mut turn = build_bash_turn("echo x >> b.txt", 0.0);
    (turn["limits"], turn["usage"], turn["times"]) = (limits, json!({"output_tokens": 100_000}), 30.into());
    turn
}

fn assert_job_stops_near_blind_usd(turns: Value) {
    with_claude(json!({"turns": turns, "side": build_text_turn("ok", 0.0)}), |host| {
        let fixture = JobFixture { settings: "[brake]\nblind_usd = 5".into(), ..JobFixture::from_host(host) };
        AgentRunner::new(&create_context(&fixture)).probe_usage(&CancellationToken::new()).unwrap();

        let result = run_job(&fixture);

        assert!(matches!(result.status, JobStatus::Braked { .. }), "{result:?}");
        assert!((5.0..13.0).contains(&f64::from(result.cost.unwrap())), "{result:?}");
        assert!(fixture.read_artifact().has_bundle());
    });
}

#[test]
fn job_without_readings_stops_at_blind_usd_although_the_probe_had_one() {
    assert_job_stops_near_blind_usd(json!([build_costly_turn(Value::Null)]));
}

#[test]
fn job_whose_readings_cease_stops_at_blind_usd() {
    assert_job_stops_near_blind_usd(json!([build_bash_turn("true", 0.0), build_costly_turn(Value::Null)]));
}

#[test]
fn job_with_readings_is_not_limited_by_blind_usd() {
    let mut turn = build_costly_turn(json!({"5h": 0.1}));
    turn["times"] = 4.into();
    with_claude(json!({"turns": [turn, build_text_turn("Done.", 0.1)]}), |host| {
        let fixture = JobFixture { settings: "[brake]\nblind_usd = 1".into(), ..JobFixture::from_host(host) };
        assert_eq!((run_job(&fixture).status, read_model_requests().len()), (JobStatus::Done, 5));
    });
}

#[test]
fn full_subscription_window_does_not_hold_any_api_credential() {
    let turn = json!({"text": "Done.", "times": 3});
    with_claude_auth("none", json!({"turns": [turn]}), |host| {
        let mut fixture = JobFixture { settings: "billing = 'api'".into(), ..JobFixture::from_host(host) };
        fixture.report_usage("other", 95, Utc::now().timestamp() + 3600);
        for settings in [json!({"apiKeyHelper": "echo dummy-key"}), json!({"env": {"ANTHROPIC_API_KEY": "dummy-key"}})]
        {
            fixture.write_file("../home/.claude/settings.json", settings.to_string());
            assert_eq!(run_job(&fixture).status, JobStatus::Done, "{settings}: {}", fixture.read_log());
        }
        fixture.write_file("../home/.claude/settings.json", "{}");
        assert!(matches!(run_job(&fixture).status, JobStatus::Braked { .. }));
        fixture.host.set_env("ANTHROPIC_AUTH_TOKEN", "dummy-token");
        assert_eq!((run_job(&fixture).status, read_model_requests().len()), (JobStatus::Done, 3));
    });
}

#[test]
fn api_token_in_the_user_settings_is_refused_under_subscription_billing() {
    with_claude(json!({"turns": []}), |host| {
        let fixture = JobFixture::from_host(host);
        fixture.write_file("../home/.claude/settings.json", r#"{"env": {"ANTHROPIC_AUTH_TOKEN": "dummy-token"}}"#);
        let result = run_job(&fixture);
        assert!(result.status == JobStatus::AgentUnavailable && result.summary.contains("agent.billing"), "{result:?}");
        assert!(read_model_requests().is_empty());
    });
}
