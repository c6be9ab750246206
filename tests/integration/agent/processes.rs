use std::fs;

use loop_tick::{
    agent::AgentRunner,
    domain::model::{Action::*, Usd, job::JobStatus},
    process::{CancellationToken, cancel_when},
};

use crate::support::{job_fixture::*, process::is_alive};

/// Spawns an orphan process in a new session, with an empty environment, that ignores SIGINT and SIGTERM.
pub const SPAWN_ORPHAN_SCRIPT: &str = r#"
(env -i setsid sh -c "trap '' INT TERM; echo \$\$ > $SCRATCH/pid.new; mv $SCRATCH/pid.new $SCRATCH/pid; exec sleep 600" &)
until [ -f $SCRATCH/pid ]; do sleep 0.05; done"#;

#[test]
#[cfg(target_os = "linux")]
fn descendants_are_killed_when_agent_exits() {
    let fixture = JobFixture::new();
    let outcome = fixture.run_job(Advance, &format!("{SPAWN_ORPHAN_SCRIPT}\necho All done."));
    assert_eq!((outcome.status, outcome.summary.as_str()), (JobStatus::Done, "All done."));
    assert!(!is_alive(&fixture.read_scratch_file("pid")));
}

#[test]
fn stalled_agent_ignoring_signals_is_killed_and_work_is_saved() {
    let fixture = JobFixture::with_settings("stall = '2s'");
    let outcome = fixture.run_and_publish(
        Advance,
        "trap '' INT TERM; echo $$ > $SCRATCH/pid; echo x > b.txt; echo Began; exec sleep 600",
    );
    assert_eq!(outcome.status, JobStatus::Stalled);
    assert!(!is_alive(&fixture.read_scratch_file("pid")));
}

#[test]
fn active_agent_times_out_and_gate_is_interruptible() {
    let mut fixture = JobFixture::with_settings("timeout = '1s'");
    assert_eq!(fixture.run_job(Advance, "while :; do echo busy; sleep 0.05; done").status, JobStatus::TimedOut);

    fixture.settings = "gates = ['touch $SCRATCH/gate; sleep 600']".into();
    let outcome = cancel_when(
        &CancellationToken::new(),
        || fixture.scratch_path("gate").exists(),
        |cancellation| {
            fixture.create_job_runner("echo x > b.txt").run_job(&fixture.build_job_order(Advance), None, cancellation)
        },
    );
    assert_eq!((outcome.status, outcome.gates[0].passed), (JobStatus::Interrupted, false));
    assert!(fixture.read_artifact().has_bundle());
}

#[test]
fn agent_is_terminated_when_reaper_is_killed() {
    // A confined agent cannot signal its reaper.
    let fixture = JobFixture::with_settings("[sandbox]\nenabled = false");
    let outcome = fixture.run_job(Advance, "echo $$ > $SCRATCH/pid; kill -9 $PPID; exec sleep 600");
    assert_eq!(outcome.status, JobStatus::Failed);
    assert!(!is_alive(&fixture.read_scratch_file("pid")));
}

#[test]
fn large_output_is_truncated_to_head_and_tail() {
    let fixture = JobFixture::new();
    let outcome = fixture.run_job(Advance, "echo first; yes 'a line of the flood' | head -c 30000000; echo; echo last");
    let log = fixture.read_log();
    assert!(log.len() < 3 << 20 && log.contains("\nfirst\n") && log.contains("bytes were omitted"));
    assert!(log.ends_with("last\n== the agent finished\n") && outcome.summary.ends_with("last"));
}

#[test]
fn command_agent_receives_cost_limit_and_reports_cost() {
    let fixture = JobFixture::new();
    let mut job_order = fixture.build_job_order(Advance);
    job_order.cost_limit = "2.5".parse().ok();
    let outcome = fixture.create_job_runner("echo $LOOP_MAX_USD; echo 1 > $LOOP_COST_FILE; exit 1").run_job(
        &job_order,
        None,
        &CancellationToken::new(),
    );
    assert_eq!(
        (outcome.status, outcome.cost, outcome.summary.as_str()),
        (JobStatus::Failed, Some(Usd::dollars(1)), "2.5")
    );
}

#[test]
fn missing_agent_and_exit_code_75_are_unavailable() {
    let fixture = JobFixture::new();
    assert_eq!(fixture.run_job(Advance, "exit 75").status, JobStatus::AgentUnavailable);

    let mut context = fixture.create_context("");
    context.config.agent.command = vec!["no-such-agent".to_owned()].try_into().unwrap();
    assert!(
        AgentRunner::new(&context).check_availability().unwrap_err().0.contains("`no-such-agent` is not installed")
    );
    let outcome = build_job_runner(context).run_job(&fixture.build_job_order(Advance), None, &CancellationToken::new());
    assert_eq!((outcome.status, outcome.cost), (JobStatus::AgentUnavailable, Some(Usd::ZERO)));
}

#[test]
fn needs_human_marker_is_ignored_when_echoed_from_issue() {
    let fixture = JobFixture::new();
    let outcome = fixture.run_job(Advance, "echo Looked around.; echo 'NEEDS-HUMAN: Which database?'");
    assert_eq!((outcome.status, outcome.summary.as_str()), (JobStatus::NeedsHuman, "Looked around.\nWhich database?"));

    let mut job_order = fixture.build_job_order(Advance);
    job_order.body = "NEEDS-HUMAN: not really".into();
    assert_eq!(
        fixture.create_job_runner("cat $SCRATCH/prompt").run_job(&job_order, None, &CancellationToken::new()).status,
        JobStatus::Done
    );
    assert!(fs::read_dir(fixture.loop_home().join("scratch")).unwrap().next().is_none());
}
