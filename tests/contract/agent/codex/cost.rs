//! Token prices, the cost limit and `brake.blind_usd`.

use loop_tick::{
    agent::{AgentExit, AgentRequest},
    domain::model::Usd,
};
use serde_json::{Value, json};

use super::{API_BILLING, CodexFixture, build_script, build_spawn_call};
use crate::support::{
    assertions::assert_contains,
    codex::{read_model_requests, with_codex, with_codex_auth},
    wait::wait_until,
};

/// Builds `count` responses of one dollar each without a usage reading, followed by one that does not arrive in time.
fn build_dollar_turns(count: u32) -> [Value; 2] {
    let turn = json!({"commands": ["true"], "usage": {"input_tokens": 0, "output_tokens": 10_000}, "times": count});
    [turn, json!({"text": "Too late.", "delay": 60})]
}

#[test]
fn job_stops_before_its_cost_limit_and_counts_the_aborted_request() {
    with_codex_auth("key", build_script(build_dollar_turns(3)), |host| {
        let request = AgentRequest { cost_limit: Some(Usd::dollars(4)), ..Default::default() };

        let result = CodexFixture::new(host, API_BILLING).run_agent(request);

        assert_eq!((result.exit, result.cost), (AgentExit::Failed, Some(Usd::dollars(4))));
        assert_contains(result.text, "cost limit of $4.00");
        assert!(read_model_requests().len() <= 4);
    });
}

#[test]
fn zero_cost_limit_sends_no_request() {
    with_codex_auth("key", build_script([]), |host| {
        let request = AgentRequest { cost_limit: Some(Usd::ZERO), ..Default::default() };

        let result = CodexFixture::new(host, API_BILLING).run_agent(request);

        assert_eq!((result.exit, result.cost, read_model_requests().len()), (AgentExit::Failed, Some(Usd::ZERO), 0));
    });
}

#[test]
fn subscription_job_without_readings_is_stopped_at_blind_usd() {
    with_codex(build_script(build_dollar_turns(2)), |host| {
        let fixture = CodexFixture::new(host, "price = { input = 0, output = 100 }\n[brake]\nblind_usd = 2");

        let result = fixture.run_default_request();

        assert!(matches!(result.exit, AgentExit::Braked { .. }), "{result:?}");
        assert_contains(fixture.read_log(), "brake.blind_usd");
        assert!(read_model_requests().len() <= 3);
    });
}

#[test]
fn job_stops_at_blind_usd_although_other_processes_reset_the_estimate() {
    let [mut turn, final_turn] = build_dollar_turns(4);
    turn["commands"] = json!(["touch request; while [ -e request ]; do sleep 0.05; done"]);
    with_codex(build_script([turn, final_turn]), |host| {
        let fixture = CodexFixture::new(host, "price = { input = 0, output = 100 }\n[brake]\nblind_usd = 4");
        let (account, request_path) = (fixture.context.account(), fixture.host.project_directory().join("request"));
        let probe_thread = std::thread::spawn(move || {
            let resets_at = chrono::Utc::now().timestamp() + 3600;
            let reading = json!({"unifiedWindows": {"five_hour": {"utilization": 0, "resetsAt": resets_at}}});
            for _ in 0..4 {
                wait_until("a command requests a reading", || request_path.exists());
                account.record_stream_event(&reading, chrono::Utc::now()).unwrap();
                std::fs::remove_file(&request_path).unwrap();
            }
        });

        let result = fixture.run_default_request();

        probe_thread.join().unwrap();
        assert_eq!(result.exit, AgentExit::Failed, "{result:?}");
        assert_contains(result.text, "brake.blind_usd");
    });
}

#[test]
fn api_key_variable_is_used_without_replacing_the_stored_login_or_reading_its_windows() {
    let turns = [
        json!({"commands": ["env > env.txt"], "limits": {"primary": 95}, "usage": {"output_tokens": 10_000}}),
        json!({"text": "Done.", "usage": {"output_tokens": 0}}),
    ];
    with_codex(build_script(turns), |mut host| {
        host.set_env("CODEX_API_KEY", "sk-FAKE-from-the-environment");
        let login = host.read_file("../home/.codex/auth.json");
        let fixture = CodexFixture::new(host, API_BILLING);

        let result = fixture.run_default_request();

        assert_eq!((result.exit, result.cost), (AgentExit::Finished, Some(Usd::dollars(1))));
        assert_eq!(fixture.host.read_file("../home/.codex/auth.json"), login);
        assert!(!fixture.host.read_file("env.txt").contains("sk-FAKE"));
    });
}

#[test]
fn subagent_tokens_are_counted() {
    let build_turn = |key: &str, value: Value, prompt: &str| json!({"match": prompt, key: value, "usage": {"output_tokens": 10_000}});
    let wait_call = json!({"namespace": "collaboration", "name": "wait_agent", "arguments": {}});
    let turns = [
        build_turn("tools", json!([build_spawn_call()]), "Say hello"),
        build_turn("tools", json!([wait_call]), "Say hello"),
        build_turn("text", json!("Main answer."), "Say hello"),
        build_turn("text", json!("Subagent answer."), "SUBAGENT_TASK"),
    ];
    with_codex_auth("key", build_script(turns), |host| {
        let result = CodexFixture::new(host, API_BILLING).run_default_request();

        assert_eq!((result.text.as_str(), result.cost), ("Main answer.", Some(Usd::dollars(4))));
    });
}

#[test]
fn plan_with_only_a_weekly_window_is_not_estimated() {
    let limits = json!({"primary": 20, "primary_minutes": 10_080});
    let turns = [json!({"commands": ["true"], "limits": limits}), json!({"text": "Done.", "limits": limits})];
    with_codex(json!({"limits": limits, "turns": turns}), |host| {
        let fixture = CodexFixture::new(host, "[brake]\nblind_usd = 0");

        assert_eq!(fixture.run_default_request().exit, AgentExit::Finished);

        assert_contains(fixture.host.run("loop doctor --config ../loop.toml").stdout, "seven-day window 20%");
    });
}
