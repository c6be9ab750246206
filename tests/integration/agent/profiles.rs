//! Profiles and fallback through the real binaries, for issues and overnight runs.

use loop_tick::domain::model::Time;
use serde_json::json;

use crate::support::{
    assertions::assert_contains,
    cli_fixture::CliFixture,
    github::OWNER,
    host::TestHost,
    overnight_fixture::{OvernightFixture, START_TIME, THREE_TASKS},
    wait::wait_until,
};

/// Runs the fixture's script with `PROFILE=second`. Its API billing exempts it from the subscription's brake.
fn format_second_profile(host: &TestHost) -> String {
    let script_path = host.agent_script_path();
    format!("[agent.profiles.second]\nbilling = 'api'\ncommand = ['env', 'PROFILE=second', 'sh', {script_path:?}]\n")
}

const RECORD_PROFILE: &str = "echo 0 > $LOOP_COST_FILE; echo ${LOOP_ACTION}:${PROFILE:-first} >> $SCRATCH/profiles";

fn list_started_profiles(host: &TestHost) -> Vec<String> {
    let mut profiles: Vec<_> = host.read_scratch_file("profiles").lines().map(String::from).collect();
    profiles.dedup();
    profiles
}

fn run_overnight(script: &str, toml_prefix: &str, prepare: impl FnOnce(&OvernightFixture)) -> Vec<String> {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script(&format!("{RECORD_PROFILE}; {script}"));
    fixture.configure_agent(&format!("{toml_prefix}\n{}", format_second_profile(&fixture)));
    prepare(&fixture);
    fixture.prepare_run(THREE_TASKS, "").run_headless().assert_success();
    assert_eq!(fixture.get_phase(), "DONE");
    list_started_profiles(&fixture)
}

#[test]
fn labelled_issue_is_run_by_its_profile() {
    let mut fixture = CliFixture::with_agent("", "");
    let profile = format_second_profile(&fixture.host);
    fixture.configure_agent(&format!("{RECORD_PROFILE}; echo x > b.txt"), &format!("{profile}labels = ['chore']"));
    fixture.add_label(OWNER, 42, "chore");

    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");

    assert_eq!(list_started_profiles(&fixture.host), ["advance:second"]);
}

#[test]
fn fallback_continues_from_the_work_of_an_agent_that_became_unavailable() {
    let mut fixture = CliFixture::with_agent("", "");
    let script = "if [ -z \"$PROFILE\" ]; then echo first > b.txt; exit 75; fi; cp b.txt c.txt";
    fixture.configure_agent(script, &format!("fallback = 'second'\n{}", format_second_profile(&fixture.host)));

    let verdicts = [fixture.run_full_tick(), fixture.run_full_tick()];

    assert_eq!(verdicts, ["action=advance issue=42", "action=resume issue=42"]);
    assert_eq!((fixture.read_issue_file(42, "c.txt").as_str(), fixture.host.count_calls("42")), ("first", 2));
}

#[test]
fn council_profile_runs_the_reviewers_and_no_task() {
    assert_eq!(run_overnight("", "[council]\nprofile = 'second'", |_| {}), ["task:first", "review:second"]);
}

#[test]
fn braked_run_continues_with_its_fallback() {
    let brake = |fixture: &OvernightFixture| fixture.set_usage(75, "2027-01-05T01:00:00Z");
    assert_eq!(run_overnight("", "fallback = 'second'", brake), ["task:second", "review:second"]);
}

#[test]
fn run_whose_agent_is_unavailable_continues_with_its_fallback() {
    let profiles = run_overnight("[ -n \"$PROFILE\" ] || exit 75", "fallback = 'second'", |_| {});
    assert_eq!(profiles, ["task:first", "task:second", "review:second"]);
}

/// The weekly reset is after the run's deadline. `[agent]` is exempt from the brake, and its fallback is not.
fn prepare_run_with_braked_fallback(script: &str) -> OvernightFixture {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script(script);
    let profile = format_second_profile(&fixture).replace("'api'", "'subscription'");
    fixture.configure_agent(&format!("billing = 'api'\nfallback = 'second'\n{profile}"));
    fixture.prepare_run(THREE_TASKS, "--stop-after-days 1");
    fixture
}

fn format_weekly_brake_input() -> String {
    let resets_at = START_TIME.parse::<Time>().unwrap().timestamp() + 3 * 86_400;
    json!({ "session_id": "s", "rate_limits": { "seven_day": { "used_percentage": 75, "resets_at": resets_at } } })
        .to_string()
}

/// Returns the cause and the duration in minutes of the run's first sleep.
fn wait_for_sleep(fixture: &OvernightFixture) -> (String, i64) {
    wait_until("the run has stopped", || !fixture.read_state()["halt"].is_null());
    let state = fixture.read_state();
    let wake_at: Time = serde_json::from_value(state["wake_at"].clone()).expect("the run has a wake time");
    (state["halt"].to_string(), (wake_at - START_TIME.parse::<Time>().unwrap()).num_minutes())
}

#[test]
fn outage_backs_off_if_the_fallback_is_braked() {
    let fixture = prepare_run_with_braked_fallback("exit 75");
    fixture.run_with_stdin("loop statusline", format_weekly_brake_input()).assert_success();

    let _driver = fixture.spawn_command("loop run go --headless");

    assert_contains(wait_for_sleep(&fixture).0, "outage");
    assert_eq!(fixture.get_called_tasks(), "T1");
}

#[test]
fn usage_sleep_of_a_fallback_ends_when_the_unavailable_account_is_retried() {
    let script = r#"[ -n "$PROFILE" ] || exit 75; touch "$SCRATCH/started"; until [ -e "$SCRATCH/braked" ]; do sleep 0.05; done"#;
    let fixture = prepare_run_with_braked_fallback(script);
    let _driver = fixture.spawn_command("loop run go --headless");
    fixture.wait_for_scratch_file("started");

    fixture.run_with_stdin("loop statusline", format_weekly_brake_input()).assert_success();
    fixture.write_file(fixture.scratch_path("braked"), "");

    let (cause, sleep_minutes) = wait_for_sleep(&fixture);
    assert_contains(cause, "usage");
    assert!((30..45).contains(&sleep_minutes), "{sleep_minutes}");
}

#[test]
fn switch_to_a_fallback_does_not_consume_the_retry_of_a_reviewer() {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script(
        r#"echo 0 > $LOOP_COST_FILE
        if [ -n "$LOOP_ROLE" ]; then [ -n "$PROFILE" ] || exit 75; is_first_call answer && echo invalid && exit; fi"#,
    );
    fixture.configure_agent(&format!("fallback = 'second'\n{}", format_second_profile(&fixture)));
    fixture.prepare_run(THREE_TASKS, "").edit_state("/budget/council_rounds", json!(1));

    fixture.run_headless().assert_success();

    assert_eq!(fixture.get_phase(), "DONE");
}
