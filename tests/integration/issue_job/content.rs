//! The content check.

use std::fs;

use loop_tick::{
    domain::model::{
        Action::*,
        Usd,
        hold::{self, Hold},
        job::{JobOrder, JobStatus, PushResult},
    },
    issue_job::JobArtifact,
};

use crate::support::{
    assertions::assert_contains_all,
    cli_fixture::CliFixture,
    job_fixture::*,
    secrets::{generate_api_key, generate_private_key},
};

fn expect_holds(push_result: PushResult) -> Vec<Hold> {
    let PushResult::Held { holds } = push_result else { panic!("expected held work, found {push_result:?}") };
    holds
}

#[test]
fn each_rule_holds_work_after_one_retry() {
    let fixture = JobFixture::with_settings(
        "protected_paths = ['secrets/']\ngates = ['touch $SCRATCH/gate']\n[git]\nmax_file_mb = 1\nmax_new_files = 5",
    );
    let key = generate_api_key();
    let script = format!(
        "mkdir -p secrets modules; touch secrets/list modules/1 modules/2 modules/3
         printf '\\nKEY={key}' > .env; head -c 1048577 /dev/zero > dump.bin"
    );
    fixture.run_job(Advance, &script);

    let holds = expect_holds(fixture.publish());

    let hold_list = hold::format_holds(&holds);
    let expected = [
        "modules: the work adds 6 files, more than git.max_new_files (5)",
        "dump.bin: has 1.0 MB, more than git.max_file_mb (1)",
        ".env: line 2 adds a secret (an Anthropic key)",
        "secrets/list: matches agent.protected_paths",
    ];
    assert_contains_all(&hold_list, &expected);
    assert_contains_all(&fixture.read_scratch_file("prompt"), &expected);
    assert!(holds.len() == 4 && hold::needs_user(&holds) && !hold_list.contains(&key), "{hold_list}");
    assert_eq!((fixture.count_calls("42"), fixture.get_branch_head(BRANCH)), (2, None));
    assert!(fixture.has_unpushed_work() && !fixture.scratch_path("gate").exists());
}

#[test]
fn work_is_published_once_agent_removes_committed_key() {
    let fixture = JobFixture::with_settings("gates = ['test ! -e deploy_key']");
    fs::write(fixture.scratch_path("key"), generate_private_key("PRIVATE KEY")).unwrap();
    let script = "if grep -q 'deploy_key: line 1' $SCRATCH/prompt; then rm deploy_key; echo Removed.
                  else cp $SCRATCH/key deploy_key; echo x > b.txt; git add -A; git commit -qm Deploy; echo Added.; fi";

    let result = fixture.run_and_publish(Advance, script);

    assert_eq!(
        (result.status, result.summary.as_str(), result.gates.len()),
        (JobStatus::Done, "Added.\n\nRemoved.", 1)
    );
    assert_eq!(fixture.run_remote_git(&format!("log --format= --name-only main..{BRANCH}")), "b.txt");
}

#[test]
fn retry_gets_only_the_remainder_of_the_cost_limit() {
    let fixture = JobFixture::new();
    let order = JobOrder { cost_limit: Some(Usd::dollars(5)), ..fixture.build_job_order(Advance) };
    let script = "echo $LOOP_MAX_USD >> $SCRATCH/limits; echo 2 > $LOOP_COST_FILE; touch .mcp.json";

    let result = fixture.create_job_runner(script).run_job(&order, None, &Default::default());

    let limits: Vec<f64> = fixture.read_scratch_file("limits").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!((limits, result.cost), (vec![5.0, 3.0], Some(Usd::dollars(4))));
}

#[test]
fn next_job_is_the_retry_if_the_cost_is_unknown() {
    let fixture = JobFixture::new();
    let order = JobOrder { cost_limit: Some(Usd::dollars(5)), ..fixture.build_job_order(Advance) };
    for (call_count, needs_user) in [(1, false), (2, true)] {
        fixture.create_job_runner("touch .mcp.json").run_job(&order, None, &Default::default());
        let holds = expect_holds(fixture.publish());
        assert_eq!((fixture.count_calls("42"), hold::needs_user(&holds)), (call_count, needs_user));
    }
    assert!(fixture.read_scratch_file("prompt").contains(".mcp.json: matches agent.protected_paths"));
}

#[test]
fn content_that_the_base_has_is_published() {
    let fixture = JobFixture::with_settings("[git]\nmax_file_mb = 1\nmax_new_files = 1");
    let setup_script = format!("echo KEY={} > settings; head -c 1048577 /dev/zero > large.bin", generate_api_key());
    fixture.push_as_user("main", &setup_script);
    let script = "echo PORT=80 >> settings; git mv large.bin moved.bin; echo KEY=your-api-key-here > .env.example";
    fixture.run_and_publish(Advance, script);
    assert_eq!(
        (fixture.get_changed_files().as_str(), fixture.count_calls("42")),
        (".env.example moved.bin settings", 1)
    );
}

#[test]
fn publisher_repeats_the_check() {
    let fixture = JobFixture::new();
    fixture.run_job(Advance, &format!("echo {} > .env", generate_api_key()));
    let mut artifact = fixture.read_artifact();
    artifact.result.holds.clear();

    let holds = expect_holds(fixture.create_job_runner("").publish(&artifact, &get_token(), &mut || Ok(())));

    assert_eq!(
        (holds[0].path.as_str(), hold::needs_user(&holds), fixture.get_branch_head(BRANCH)),
        (".env", true, None)
    );
}

#[test]
fn exported_artifact_omits_only_a_bundle_with_a_secret() {
    for (script, has_bundle) in
        [(format!("echo {} > .env", generate_api_key()), false), ("touch .mcp.json".into(), true)]
    {
        let fixture = JobFixture::new();
        fixture.run_job(Advance, &script);
        fixture.create_job_runner("").export_artifact(&fixture.read_artifact().order, &fixture.path("export")).unwrap();
        let artifact = JobArtifact::read(&fixture.path("export")).unwrap();
        assert_eq!((artifact.has_bundle(), hold::needs_user(&artifact.result.holds)), (has_bundle, true));
    }
}

#[test]
fn secret_in_commit_subject_is_redacted() {
    let (fixture, key) = (JobFixture::new(), generate_api_key());
    let subject = format!("{} {key}", "Long subject ".repeat(4));
    fixture.run_and_publish(Advance, &format!("echo x > b.txt; git add -A; git commit -qm '{subject}'; echo {key}"));
    assert!(!fixture.get_commit_message().contains("sk-ant"), "{}", fixture.get_commit_message());
}

#[test]
fn notice_names_the_file_and_the_rule() {
    let key = generate_api_key();
    let fixture = CliFixture::with_agent(&format!("echo {key} > deploy.env"), "");
    fixture.run_full_tick();
    let comments = fixture.get_item(42).comments().concat();
    assert_contains_all(&comments, &["is held", "deploy.env: line 1 adds a secret"]);
    assert!(!comments.contains(&key) && fixture.find_issue_branch(42).is_none());
    assert!(fixture.run_full_tick().starts_with("action=none"));
}
