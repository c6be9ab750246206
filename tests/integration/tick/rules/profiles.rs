//! Which profile runs a job, and what holds it.

use super::*;

const LABELLED_PROFILE: &str = "[agent.profiles.small]\nmodel = 'haiku'\nlabels = ['Chore']\n";
const SECOND_ACCOUNT: &str = "[agent]\nfallback = 'second'\n[agent.profiles.second]\nkind = 'codex'\n";

fn run_and_get_profile(fixture: &TickFixture, expected_verdict: &str, job: FakeJob) -> String {
    fixture.run_job(expected_verdict, job).profile.to_string()
}

fn build_braked_job(fixture: &TickFixture, hours: i32) -> FakeJob {
    FakeJob::with_status(JobStatus::Braked { until: fixture.now() + HOUR * hours })
}

#[test]
fn label_selects_a_profile_only_if_a_writer_applied_it() {
    for (login, expected_profile) in [(OWNER, "agent.profiles.small"), (READER, "agent")] {
        let fixture = TickFixture::with_queued_issue(LABELLED_PROFILE);
        fixture.add_label(login, 42, "chore");
        assert_eq!(run_and_get_profile(&fixture, "advance 42", FakeJob::successful()), expected_profile);
    }
}

#[test]
fn action_selects_a_profile_for_that_action_only() {
    let fixture = TickFixture::with_queued_issue("[agent.profiles.small]\nactions = ['rebase']");
    assert_eq!(run_and_get_profile(&fixture, "advance 42", FakeJob::successful()), "agent");
    fixture.set_merge_conflict(43);
    assert_eq!(run_and_get_profile(&fixture, "rebase 43", FakeJob::successful()), "agent.profiles.small");
}

#[test]
fn council_profile_runs_the_review_only() {
    let fixture =
        TickFixture::with_queued_issue("[council]\non_prs = true\nprofile = 'strict'\n[agent.profiles.strict]");
    assert_eq!(run_and_get_profile(&fixture, "advance 42", FakeJob::successful()), "agent");
    fixture.advance_clock(HOUR);
    assert_eq!(fixture.start_job("review 43").profile.to_string(), "agent.profiles.strict");
}

#[test]
fn fallback_works_until_both_accounts_are_braked_and_the_first_reset_ends_the_wait() {
    let fixture = TickFixture::with_queued_issue(SECOND_ACCOUNT);
    let first_reset = fixture.now() + HOUR * 2;
    assert_eq!(run_and_get_profile(&fixture, "advance 42", build_braked_job(&fixture, 2)), "agent");
    assert_eq!(run_and_get_profile(&fixture, "advance 42", build_braked_job(&fixture, 4)), "agent.profiles.second");

    fixture.assert_steady_state("usage-brake");
    assert_eq!((fixture.get_stop_reason().until, fixture.get_counters(42).0), (Some(first_reset), 0));
    fixture.advance_clock(HOUR * 2);
    assert_eq!(run_and_get_profile(&fixture, "advance 42", FakeJob::successful()), "agent");
}

#[test]
fn fallback_on_the_same_account_is_braked_too() {
    let fixture = TickFixture::with_queued_issue(&format!("[agent]\nfallback = 'small'\n{LABELLED_PROFILE}"));
    fixture.run_job("advance 42", build_braked_job(&fixture, 2));
    fixture.assert_steady_state("usage-brake");
}

#[test]
fn braked_account_holds_only_the_issues_that_need_it() {
    let fixture = TickFixture::with_queued_issue("[agent.profiles.second]\nkind = 'codex'\nlabels = ['codex']");
    fixture.run_job("advance 42", build_braked_job(&fixture, 2));
    fixture.assert_steady_state("usage-brake");

    let issue = fixture.queue_issue("Second", "");
    fixture.add_label(OWNER, issue, "codex");

    assert_eq!(fixture.start_job(&format!("advance {issue}")).profile.to_string(), "agent.profiles.second");
    assert_contains(fixture.describe_issue(42), "held by usage-brake");
}

#[test]
fn unavailable_agent_falls_back_in_the_same_tick_and_its_notice_stays_open() {
    let fixture = TickFixture::with_queued_issue(SECOND_ACCOUNT);
    fixture.host.state().agent_error = Some("claude is not installed".into());

    assert_eq!(run_and_get_profile(&fixture, "advance 42", FakeJob::successful()), "agent.profiles.second");

    assert!(fixture.get_item(43).is_open() && fixture.get_state().holds.outage.is_some());
}

#[test]
fn lease_lasts_as_long_as_the_slowest_profile() {
    let fixture = TickFixture::with_queued_issue("[agent.profiles.slow]\ntimeout = '5h'\nactions = ['advance']");
    assert!(fixture.start_job("advance 42").deadline > fixture.now() + HOUR * 5);
}
