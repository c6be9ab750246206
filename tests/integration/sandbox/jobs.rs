//! The confinement of issue jobs and overnight runs.

use loop_tick::domain::model::{Action::Advance, IssueNumber, Usd, job::JobStatus};

use super::*;
use crate::support::{
    assertions::{assert_contains, assert_contains_all},
    cli_fixture::CliFixture,
    job_fixture::JobFixture,
    overnight_fixture::OvernightFixture,
};

#[test]
fn setup_agent_and_gates_cannot_access_private_files() {
    let mut fixture = CliFixture::with_agent("", "");
    let probes = create_private_files(&fixture.host);
    let [setup, agent, gate] = ["setup", "agent", "gate"].map(|name| write_probe_command(&fixture.host, name, &probes));
    fixture
        .configure_agent(&format!("{agent}; echo hello > a.txt"), &format!("setup = [{setup:?}]\ngates = [{gate:?}]"));
    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");
    assert_eq!(["setup", "agent", "gate"].map(|name| fixture.host.read_scratch_file(name)), ["end\n"; 3]);
    assert_eq!(fixture.read_issue_file(42, "a.txt"), "hello");
}

#[test]
fn disabled_sandbox_lets_every_probe_succeed() {
    let mut fixture = CliFixture::with_agent("", "");
    let probes = create_private_files(&fixture.host);
    fixture.configure_agent(&write_probe_command(&fixture.host, "agent", &probes), "[sandbox]\nenabled = false");
    fixture.run_full_tick();
    assert_eq!(fixture.host.read_scratch_file("agent").lines().count(), probes.len() + 1);
}

#[test]
fn job_cannot_access_another_workspace_even_through_alternates() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, "echo work > b.txt");
    let other_workspace = fixture.wait_for_unpushed_work().display().to_string();
    let probes = build_probes([
        ("read", &format!("cat {other_workspace}/b.txt")),
        ("write", &format!("touch {other_workspace}/c.txt")),
        ("read objects", &format!("ls {other_workspace}/.git/objects")),
        ("own history", "git log -1"),
    ]);
    let plant_alternates = format!("echo {other_workspace}/.git/objects >> .git/objects/info/alternates");
    let fixture = JobFixture { settings: format!("setup = [{plant_alternates:?}]"), ..fixture };
    let mut order = fixture.build_job_order(Advance);
    (order.issue, order.branch) = (IssueNumber(43), "loop/issue-43".into());
    fixture.create_job_runner(&write_probe_command(&fixture, "agent", &probes)).run_job(
        &order,
        None,
        &Default::default(),
    );
    assert_eq!(fixture.read_scratch_file("agent"), "own history\nend\n");
}

#[test]
fn job_cannot_push_to_a_local_remote() {
    let fixture = JobFixture::new();
    let remote = fixture.remote_directory.display();
    fixture.run_job(Advance, &format!("git push {remote} HEAD:refs/heads/from-agent; echo $? > $SCRATCH/status"));
    assert_eq!((fixture.read_scratch_file("status").as_str(), fixture.get_branch_head("from-agent")), ("128\n", None));
}

#[test]
fn sandbox_table_of_the_jobs_own_branch_is_ignored() {
    let fixture = JobFixture::with_settings("protected_paths = []");
    fixture.run_and_publish(Advance, r#"printf '[sandbox]\nenabled = false\n' > .github/loop.toml"#);
    fixture.run_job(Advance, &write_probe_command(&fixture, "agent", &create_private_files(&fixture)));
    assert_eq!(fixture.read_scratch_file("agent"), "end\n");
}

#[test]
fn temporary_directory_lasts_for_one_job() {
    let fixture = JobFixture::with_settings(
        r#"setup = ['mkdir "$TMPDIR/a"']
        gates = ['test -d "$TMPDIR/a" -a -d "$TMPDIR/b"']"#,
    );
    let script = r#"mkdir -p "$TMPDIR/b/c"; chmod 500 "$TMPDIR/b"; echo "$TMPDIR" | tee b.txt > $SCRATCH/path"#;
    assert_eq!(fixture.run_job(Advance, script).status, JobStatus::Done);
    assert!(!fs::exists(fixture.read_scratch_file("path").trim()).unwrap());
}

#[test]
fn cache_is_shared_by_the_jobs_of_one_repository_only() {
    let fixture = JobFixture::new();
    let script =
        r#"echo job >> "$XDG_CACHE_HOME/count"; cat "$XDG_CACHE_HOME/count"; echo "$XDG_CACHE_HOME" > $SCRATCH/cache"#;
    fixture.run_job(Advance, script);
    assert_eq!(fixture.run_job(Advance, script).summary, "job\njob");

    let probes =
        build_probes([("read", r#"cat "$(cat "$SCRATCH/cache")/count""#), ("own", r#"touch "$XDG_CACHE_HOME/a""#)]);
    let context = fixture.create_context(&write_probe_command(&fixture, "agent", &probes));
    let runner = loop_tick::issue_job::IssueJobRunner::new(context, &"acme/other".parse().unwrap(), "../remote.git");
    runner.run_job(&fixture.build_job_order(Advance), None, &Default::default());
    assert_eq!(fixture.read_scratch_file("agent"), "own\nend\n");
}

#[test]
fn controller_follows_no_symlink_in_place_of_the_cost_file() {
    let fixture = JobFixture::new();
    let private_file = fixture.write_file("../home/number", "7");
    let result = fixture.run_job(Advance, &format!("ln -s {} \"$LOOP_COST_FILE\"", private_file.display()));
    assert_eq!(result.cost, None);
    assert_eq!(fixture.run_job(Advance, "echo 7 > \"$LOOP_COST_FILE\"").cost, Some(Usd::dollars(7)));
}

#[test]
fn job_cannot_change_its_policy() {
    let fixture = JobFixture::new();
    let probes = build_probes([
        ("find", r#"test -s "${LOOP_COST_FILE%/*/*}/sandbox.json""#),
        ("append", r#"echo >> "${LOOP_COST_FILE%/*/*}/sandbox.json""#),
        ("replace output directory", r#"rmdir "${LOOP_COST_FILE%/*}""#),
        ("replace cache directory", r#"mv "$CARGO_HOME" "$TMPDIR/moved" || test ! -d "$CARGO_HOME""#),
    ]);
    fixture.run_job(Advance, &write_probe_command(&fixture, "agent", &probes));
    assert_eq!(fixture.read_scratch_file("agent"), "find\nend\n");
}

#[test]
fn overnight_worker_and_council_are_confined() {
    let mut fixture = OvernightFixture::new();
    let mut probes = create_private_files(&fixture);
    let worker = write_probe_command(&fixture, "worker", &probes);
    probes.extend(build_probes([
        ("write work", r#"echo >> "$(cat "$SCRATCH/workspace")/T1.txt""#),
        ("history", "git log"),
    ]));
    let member = write_probe_command(&fixture, "member", &probes);
    fixture.set_agent_script(&format!(
        r#"if [ -z "$LOOP_ROLE" ]; then pwd > $SCRATCH/workspace; {worker}; else {member}; fi"#
    ));
    fixture.prepare_run("- [ ] T1 Write one\n", "").run_headless().assert_success();
    assert_eq!(["worker", "member"].map(|name| fixture.read_scratch_file(name)), ["end\n", "history\nend\n"]);
}

#[test]
fn denied_path_is_named_in_log_why_and_notice() {
    let mut fixture = CliFixture::with_agent("", "");
    fixture.host.write_file("../home/data/rows.csv", "a\n");
    fixture.configure_agent("echo hello > a.txt", "gates = ['cat ~/data/rows.csv']\n[budget]\nper_issue_attempts = 1");
    fixture.run_full_tick();
    let explanation = ["denied access to ~/data/rows.csv", "sandbox.read"];
    assert_contains_all(&fixture.run("loop log 42").stdout, &explanation);
    assert_contains_all(
        fixture.run("loop why 42 --json").parse_json()["sandbox_denial"].as_str().unwrap(),
        &explanation,
    );
    assert_contains(fixture.run("loop why 42").stdout, "sandbox.read");
    fixture.run_tick();
    assert_contains_all(&fixture.get_item(42).comments().concat(), &explanation);
}

#[test]
fn denied_write_of_setup_names_the_write_key() {
    let result = JobFixture::with_settings("setup = ['mkdir ~/.tool']").run_job(Advance, "");
    assert_eq!(result.status, JobStatus::SetupFailed);
    assert_contains(result.summary, "~/.tool: if jobs need it, add it to sandbox.write");
}

#[test]
fn privacy_opt_outs_reach_the_agent_and_the_schedule() {
    let names =
        ["DO_NOT_TRACK", "DISABLE_TELEMETRY", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "NEXT_TELEMETRY_DISABLED"];
    let mut fixture = CliFixture::with_agent("env > $SCRATCH/env", "");
    names.iter().for_each(|name| fixture.host.set_env(name, "1"));
    fixture.run_full_tick();
    assert_contains_all(&fixture.host.read_scratch_file("env"), &names);
    assert_contains_all(&fixture.run("loop schedule systemd --no-check").assert_success().stdout, &names);
}
