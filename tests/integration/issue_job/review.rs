use crate::support::job_fixture::*;
use loop_tick::domain::model::{
    Action::*,
    job::{JobStatus, PushResult},
};

fn format_council_script(member_response: &str, judge_response: &str) -> String {
    format!(
        "if [ \"$LOOP_ROLE\" = Judge ]; then echo '{judge_response}'; else ls > $SCRATCH/seen; rm b.txt; echo '{member_response}'; fi"
    )
}

const NOT_REFUTED_RESPONSE: &str = r#"{"refuted": false, "evidence": "It greets.", "gaps": []}"#;
const MET_RESPONSE: &str = r#"{"met": true, "summary": "Fine.", "gaps": []}"#;

#[test]
fn council_sees_only_pushed_head_and_changes_nothing() {
    let fixture = JobFixture::with_settings("gates = ['touch made-by-gate']");
    fixture.run_and_publish(Advance, "echo x > b.txt");
    fixture.run_job(Feedback, "echo y > unpublished.txt");

    let outcome = fixture.run_job(Review, &format_council_script(NOT_REFUTED_RESPONSE, MET_RESPONSE));
    assert_eq!((outcome.status, outcome.gates.len()), (JobStatus::Reviewed { passed: true }, 1), "{}", outcome.summary);
    assert_eq!(
        (fixture.read_scratch_file("seen").trim_end(), fixture.publish()),
        ("a.txt\nb.txt", PushResult::Unchanged)
    );
    assert!(fixture.has_unpushed_work());
}

#[test]
fn missing_member_response_or_failed_gate_prevents_approval() {
    let mut fixture = JobFixture::new();
    fixture.run_and_publish(Advance, "echo x > b.txt");
    let outcome = fixture.run_job(Review, &format_council_script("", MET_RESPONSE));
    assert!(outcome.status == JobStatus::Failed && outcome.summary.contains("No answer from"), "{outcome:?}");

    fixture.settings = "gates = ['false']".into();
    assert_eq!(
        fixture.run_job(Review, &format_council_script(NOT_REFUTED_RESPONSE, MET_RESPONSE)).status,
        JobStatus::Reviewed { passed: false }
    );
}
