//! Ticks that are killed, signalled, disarmed or run concurrently.

use crate::support::{
    process::{BackgroundProcess, Signal, is_alive},
    simulator_fixture::SimulatorFixture,
    wait::wait_until,
};

/// Writes half of the output and hangs. With action `resume`, it completes.
const PARTIAL_WORK_SCRIPT: &str = r#"
    if [ $LOOP_ACTION = resume ]; then cat half.txt > whole.txt; exit; fi
    echo half > half.txt
    setsid sh -c "trap '' INT TERM; echo \$\$ > $SCRATCH/pid; touch $SCRATCH/ready; exec sleep 600" &
    sleep 600"#;

/// Starts a tick, and waits for its agent to create `$SCRATCH/ready`.
fn spawn_tick_and_wait_for_agent(fixture: &SimulatorFixture) -> BackgroundProcess {
    let tick = fixture.host.spawn_command("loop-tick");
    fixture.host.wait_for_scratch_file("ready");
    tick
}

#[test]
fn killed_tick_terminates_agent_and_next_tick_recovers_work() {
    let fixture = SimulatorFixture::with_simulated_agent(PARTIAL_WORK_SCRIPT, "");
    let mut tick = spawn_tick_and_wait_for_agent(&fixture);
    assert_eq!(fixture.run_full_tick(), "action=none reason=in-flight");
    tick.send_signal(Signal::KILL);
    tick.wait_for_exit();
    wait_until("the agent's process tree has exited", || !is_alive(&fixture.host.read_scratch_file("pid")));

    assert_eq!(fixture.run_full_tick(), "action=resume issue=1");
    assert_eq!(
        (
            fixture.read_issue_file(1, "whole.txt").as_str(),
            fixture.get_pull_requests().len(),
            fixture.get_attempt_count(1)
        ),
        ("half", 1, 2)
    );
}

#[test]
fn terminated_tick_pushes_work_and_charges_no_attempt() {
    let fixture = SimulatorFixture::with_simulated_agent(PARTIAL_WORK_SCRIPT, "");
    let mut tick = spawn_tick_and_wait_for_agent(&fixture);
    tick.send_signal(Signal::TERM);
    tick.wait_for_exit();
    assert!(!is_alive(&fixture.host.read_scratch_file("pid")));
    assert_eq!(
        (
            fixture.read_issue_file(1, "half.txt").as_str(),
            fixture.get_pull_requests().len(),
            fixture.get_attempt_count(1)
        ),
        ("half", 0, 0)
    );
}

#[test]
fn disarm_now_stops_agent_and_defers_push_until_armed() {
    let fixture = SimulatorFixture::with_simulated_agent(PARTIAL_WORK_SCRIPT, "");
    let mut tick = spawn_tick_and_wait_for_agent(&fixture);
    fixture.run("loop disarm --now").assert_success();
    tick.wait_for_exit();
    assert!(!is_alive(&fixture.host.read_scratch_file("pid")) && fixture.find_issue_branch(1).is_none());
    assert_eq!(fixture.run_full_tick(), "action=none reason=disarmed");

    fixture.run("loop arm").assert_success();
    assert!(fixture.run("loop why 1").assert_success().stdout.contains("workspaces/1/tree"));
    assert_eq!(fixture.run_full_tick(), "action=resume issue=1");
    assert_eq!(fixture.read_issue_file(1, "whole.txt"), "half");
}

#[test]
fn job_with_expired_lease_pushes_nothing_and_is_recovered() {
    let script = "[ $LOOP_ACTION = resume ] && exit; echo x > b.txt; touch $SCRATCH/ready
                  until [ -f $SCRATCH/awake ]; do sleep 0.05; done";
    let fixture = SimulatorFixture::with_simulated_agent(script, "");
    let mut tick = spawn_tick_and_wait_for_agent(&fixture);
    fixture.set_now(&(chrono::Utc::now() + chrono::TimeDelta::hours(8)).to_rfc3339());
    std::fs::write(fixture.host.scratch_path("awake"), "").unwrap();
    tick.wait_for_exit();
    assert_eq!(fixture.find_issue_branch(1), None);

    assert_eq!(fixture.run_full_tick(), "action=resume issue=1");
    assert_eq!((fixture.read_issue_file(1, "b.txt").as_str(), fixture.get_pull_requests().len()), ("x", 1));
}

#[test]
fn parallel_agents_use_separate_workspaces() {
    let script = "echo $LOOP_ISSUE > $LOOP_ISSUE.txt; touch $SCRATCH/$LOOP_ISSUE
                  until [ -f $SCRATCH/1 ] && [ -f $SCRATCH/2 ]; do sleep 0.05; done";
    let fixture = SimulatorFixture::with_simulated_agent(script, "timeout = '1m'\n[queue]\nmax_parallel = 2");
    fixture.queue_issue("Second", "");
    fixture.queue_issue("Third", "");
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1\naction=advance issue=2");

    let get_changed_files = |pull: &serde_json::Value| {
        fixture.host.run_remote_git(&format!("diff --name-only main...{}", pull["head"].as_str().unwrap()))
    };
    let mut changes: Vec<_> = fixture.get_pull_requests().iter().map(get_changed_files).collect();
    changes.sort();
    assert_eq!(changes, ["1.txt", "2.txt"]);
}
