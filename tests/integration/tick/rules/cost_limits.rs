//! Cost limits, and the worst-case estimate that `loop arm` prints.

use super::*;

const API_BILLING_CONFIG: &str = "agent.billing = \"api\"";
const DAILY_COST_NOTICE_TITLE: &str = "Loop budget exceeded: daily dollar ceiling";

#[test]
fn job_cost_limit_is_minimum_of_job_issue_and_daily_remainders() {
    let fixture = TickFixture::with_queued_issue(&format!("{API_BILLING_CONFIG}\nbudget.daily_usd = 28"));
    fixture.queue_issue("Another", "");
    let run_and_get_limit = |verdict, cost| fixture.run_job(verdict, failed_job().with_cost(cost)).cost_limit;
    let cost_limits = [
        run_and_get_limit("advance 42", 9.0),
        run_and_get_limit("advance 42", 9.5),
        run_and_get_limit("advance 42", 6.0),
        run_and_get_limit("advance 43", 1.0),
    ];
    assert_eq!(cost_limits, [10.0, 10.0, 6.5, 3.5].map(|cost_limit| Some(to_usd(cost_limit))));
    assert_eq!(
        (fixture.get_escalation_reason(42), fixture.get_state().today.usd),
        (Some(EscalationReason::CostLimit), to_usd(25.5))
    );
    assert_contains(&fixture.get_bot_comments(42)[0], "What was tried, for $24.50");
    assert_contains(fixture.describe_issue(42), "over-budget: out of dollars (budget.per_issue_usd)");
    fixture.retry_issue(42);
    assert_eq!((fixture.get_issue_state(42).usd, fixture.get_state().today.usd), (Usd::ZERO, to_usd(25.5)));
}

#[test]
fn job_requires_one_dollar_of_remaining_budget() {
    for (key, expected_reason) in [("per_issue_usd", "attempt-budget"), ("daily_usd", "daily-usd")] {
        let fixture = TickFixture::with_queued_issue(&format!("budget.{key} = 5"));
        fixture.run_job("advance 42", failed_job().with_cost(4.0));
        assert_eq!(fixture.run_job("advance 42", failed_job().with_cost(0.01)).cost_limit, Some(to_usd(1.0)));
        fixture.assert_steady_state(expected_reason);
    }
}

#[test]
fn configured_limit_below_one_dollar_allows_job() {
    for key in ["per_run_usd", "per_issue_usd", "daily_usd"] {
        assert_eq!(
            TickFixture::with_queued_issue(&format!("budget.{key} = 0.25")).start_job("advance 42").cost_limit,
            Some(to_usd(0.25))
        );
    }
}

#[test]
fn concurrent_jobs_share_daily_budget_and_reservations_post_no_notice() {
    let fixture =
        TickFixture::with_queued_issue(&format!("{API_BILLING_CONFIG}\nbudget.daily_usd = 14\nqueue.max_parallel = 5"));
    fixture.queue_issues(2);
    assert_eq!(fixture.start_job("advance 42, advance 43").cost_limit, Some(to_usd(4.0)));
    fixture.assert_steady_state("daily-usd");
    assert_contains(
        fixture.get_stop_reason().message,
        "$14.00 of $14.00 is spent or reserved today (budget.daily_usd)",
    );
    assert!(fixture.find_issues_by_title(DAILY_COST_NOTICE_TITLE).is_empty());
    fixture.finish_job(FakeJob::successful().with_cost(2.0));
    assert_eq!(fixture.start_job("advance 44").cost_limit, Some(to_usd(8.0)));
}

#[test]
fn daily_cost_limit_posts_one_notice_and_resets_at_midnight() {
    let fixture = TickFixture::with_queued_issue("budget.daily_usd = 5");
    fixture.run_job("advance 42", failed_job().with_cost(7.0));
    fixture.assert_steady_state("daily-usd");
    assert_eq!(
        (fixture.find_issues_by_title(DAILY_COST_NOTICE_TITLE).len(), fixture.get_stop_reason().until),
        (1, Some(parse_time("2027-01-05T00:00:00Z")))
    );
    assert_contains(&fixture.get_item(43).body, "today's $5.00");
    fixture.set_now("2027-01-05T00:00:00Z");
    assert_eq!(fixture.start_job("advance 42").cost_limit, Some(to_usd(5.0)));
}

#[test]
fn unknown_cost_charges_full_reservation() {
    let fixture = TickFixture::with_queued_issue(API_BILLING_CONFIG);
    fixture.run_job("advance 42", FakeJob { cost: None, ..failed_job() });
    assert_eq!((fixture.get_state().today.usd, fixture.get_issue_state(42).usd), (to_usd(10.0), to_usd(10.0)));
}

#[test]
fn unreported_job_is_charged_to_day_of_lease_deadline() {
    for (start, cost_limit) in [("2027-01-04T22:00:00Z", 10.0), ("2027-01-04T23:00:00Z", 2.0)] {
        let fixture = TickFixture::with_queued_issue(&format!("{API_BILLING_CONFIG}\nbudget.daily_usd = 12"));
        fixture.set_now(start);
        fixture.start_job("advance 42");
        fixture.set_now("2027-01-05T08:00:00Z");
        assert_eq!(fixture.start_job("advance 42").cost_limit, Some(to_usd(cost_limit)));
        assert_eq!(fixture.get_state().history.jobs[0].finished_at, parse_time(start) + LEASE_DURATION);
    }
}

#[test]
fn worst_case_counts_every_day_in_arming_period() {
    let compute_worst_case = |toml: &str| {
        let fixture = TickFixture::with_queued_issue(toml);
        if fixture.run_tick() == "advance 42" {
            fixture.finish_job(failed_job().with_cost(3.0));
        }
        let worst_case = fixture.get_state().compute_worst_case(&fixture.config.budget);
        (worst_case.days, worst_case.actions, worst_case.usd.map(f64::from))
    };
    assert_eq!(compute_worst_case(""), (8, 399, None));
    assert_eq!(compute_worst_case(API_BILLING_CONFIG), (8, 399, Some(397.0)));
    assert_eq!(
        compute_worst_case("budget = { daily_action_ceiling = 3, per_run_usd = 4, per_issue_usd = 9 }"),
        (8, 23, Some(92.0))
    );
    assert_eq!(compute_worst_case("budget.stop_after_days = 0.5"), (1, 49, None));
    assert_eq!(compute_worst_case("budget.stop_after_days = 0.625"), (2, 99, None));
    assert_eq!(compute_worst_case("budget.stop_after_days = 0"), (0, 0, Some(0.0)));
}
