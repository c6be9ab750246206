//! Jobs that report no cost.

use super::{HeadlessRun, ONE_TASK, create_repository};
use crate::support::{assertions::assert_contains, overnight_fixture::OvernightFixture};

#[test]
fn overnight_task_is_charged_its_whole_reservation() {
    let fixture = OvernightFixture::new();
    fixture.set_agent_script("exit 1");

    let state = HeadlessRun::start(&fixture, ONE_TASK, "--usd 5").wait_for_stop();

    assert_eq!((state["spent_usd"].as_f64(), state["halt"]["limit"].as_str()), (Some(5.0), Some("dollars")));
    assert_eq!(fixture.get_called_tasks(), "T1");
    assert_contains(
        fixture.run("loop run report").stdout,
        "$0.00 reported by agents, at list prices, and $5.00 reserved, not reported",
    );
}

#[test]
fn issue_job_is_shown_as_reserved_and_not_as_a_cost() {
    let fixture = create_repository("", "daily_usd = 20\nper_run_usd = 3");

    assert_contains(fixture.run("loop-tick").assert_success().stderr, "for $3.00 reserved, not reported");

    assert_contains(fixture.run("loop status").stdout, "$3.00 of $20.00  $3.00 reserved, not reported");
}

#[test]
fn council_members_divide_the_reservation_of_a_review() {
    let script = r#"[ -z "$LOOP_ROLE" ] || echo "$LOOP_MAX_USD" >> "$SCRATCH/limits""#;
    let fixture = create_repository(script, "per_run_usd = 8\n[council]\non_prs = true");
    fixture.run_full_tick();

    assert_eq!(fixture.run_full_tick(), "action=review pr=43");

    assert_eq!(fixture.host.read_scratch_file("limits"), "2\n2\n2\n2\n");
    assert_eq!(fixture.run("loop status --json").parse_json()["today"]["unreported_usd"], 16.0);
}
