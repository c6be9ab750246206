use crate::support::{assertions::assert_contains, cli_fixture::CliFixture, github::OWNER};

/// The plan job also changes, adds and commits files.
const PLAN_SCRIPT: &str = r#"
if [ "$LOOP_ACTION" = plan ]; then
  echo draft > committed.txt; git add -A; git commit -qm draft; echo draft > untracked.txt
  echo '{"body": "THE_PLAN"}' > "$LOOP_RESULT_FILE"; echo "$LOOP_READ_ONLY" > "$SCRATCH/read_only"
else
  ls > "$SCRATCH/files"; echo hello > a.txt
fi"#;

fn create_approved_fixture() -> CliFixture {
    let fixture = CliFixture::with_agent(PLAN_SCRIPT, "");
    fixture.add_label(OWNER, 42, "plan-first");
    assert_eq!(fixture.run_full_tick(), "action=plan issue=42");
    assert_contains(fixture.run("loop status").assert_success().stdout, "its plan awaits approval");
    fixture.add_comment(OWNER, 42, "/loop go");
    fixture
}

#[test]
fn files_of_plan_job_are_not_published_or_inherited() {
    let fixture = create_approved_fixture();
    assert_eq!((fixture.find_issue_branch(42), fixture.host.read_scratch_file("read_only").trim()), (None, "1"));
    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");
    let files = fixture.host.read_scratch_file("files");
    assert!(!files.contains("committed.txt") && !files.contains("untracked.txt"), "{files}");
    assert_eq!(fixture.host.read_scratch_file("prompt").matches("THE_PLAN").count(), 1);
}

#[test]
fn approved_plan_is_appended_to_template_without_context() {
    let fixture = create_approved_fixture();
    let prompts_directory = fixture.host.loop_home().join("prompts");
    std::fs::create_dir_all(&prompts_directory).unwrap();
    std::fs::write(prompts_directory.join("advance.md"), "Do {{ title }}.").unwrap();
    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");
    assert_contains(fixture.host.read_scratch_file("prompt"), "THE_PLAN");
}
