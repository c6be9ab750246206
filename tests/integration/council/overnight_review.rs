//! The council review of an overnight run.

use crate::support::{assertions::assert_contains_all, overnight_fixture::OvernightFixture};

const ONE_TASK: &str = "- [ ] Write one\n";
const NOT_MET_SCRIPT: &str = r#"echo '{"met": false, "summary": "No tests.", "gaps": ["Add tests"]}'; exit"#;

#[test]
fn gaps_become_tasks_and_all_members_review_again() {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script(&format!(
        r#"if [ "$caller" = QA ] && [ ! -e T2.txt ]; then echo '{{"refuted": true, "evidence": "nothing tests it"}}'; exit; fi
           if [ "$caller" = Judge ] && [ ! -e T2.txt ]; then {NOT_MET_SCRIPT}; fi"#
    ));
    fixture.prepare_run(ONE_TASK, "--role 'Lawyer: licences'").run_headless().assert_success();
    let council_roles = "Red Team\nQA\nObjective Owner\nArchitect\nEnd User\nLawyer\nJudge\n";
    assert_eq!(fixture.read_scratch_file("calls"), format!("T1\n{council_roles}T2\n{council_roles}"));
    assert_contains_all(&fixture.read_scratch_file("prompt T2"), &["Add tests"]);
    assert_contains_all(&fixture.read_scratch_file("prompt Lawyer"), &["licences"]);
    assert_contains_all(&fixture.read_report(), &["# Objective met", "round 1", "nothing tests it", "round 2"]);
}

#[test]
fn members_and_gates_cannot_modify_work() {
    let mut fixture = OvernightFixture::new();
    fixture.configure_agent("setup = [\"touch built\"]\ngates = [\"test -e built && touch coverage\"]");
    fixture.set_agent_script(r#"if [ -n "$LOOP_ROLE" ]; then test -e T1.txt -a ! -e meddled || exit 1; rm T1.txt; touch meddled; git commit -qam x; fi"#);
    fixture.prepare_run(ONE_TASK, "").run_headless().assert_success();
    assert_eq!(fixture.list_branch_files(), "README.md T1.txt");
}

#[test]
fn failed_gate_becomes_gap_without_running_reviewers() {
    let mut fixture = OvernightFixture::new();
    fixture.configure_agent("gates = [\"echo 1 test failed; false\"]");
    assert_eq!(fixture.prepare_run(ONE_TASK, "").run_headless().exit_code, Some(1));
    assert_eq!(fixture.read_scratch_file("calls"), "T1\nT2\nT3\n");
    assert_contains_all(&fixture.read_scratch_file("prompt T2"), &["Make the gate", "1 test failed"]);
    assert_contains_all(
        &fixture.read_report(),
        &["# Objective not met: the council round limit was reached (budget.council_rounds)"],
    );
}

#[test]
fn missing_member_response_leaves_work_unreviewed() {
    for invalid_response in
        ["exit 0", "echo 'looks fine'; exit", "echo '{\"refuted\": false, \"evidence\": \"\"}'; exit", "exit 1"]
    {
        let mut fixture = OvernightFixture::new();
        fixture.set_agent_script(&format!("if [ \"$caller\" = Architect ]; then {invalid_response}; fi"));
        fixture.prepare_run(ONE_TASK, "").edit_state("/budget/council_rounds", 2.into());
        assert_eq!(fixture.run_headless().exit_code, Some(1));
        assert_eq!(
            [fixture.count_calls("QA"), fixture.count_calls("Architect"), fixture.count_calls("Judge")],
            [1, 4, 0]
        );
        assert_contains_all(&fixture.read_report(), &["# Unreviewed", "**Architect** gave no answer"]);
    }
}
