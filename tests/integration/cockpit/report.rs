//! Dashboard content, tested through `loop report`.

use chrono::TimeDelta;
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::json;

use super::run_report;
use crate::support::{
    assertions::assert_contains_all,
    cli_fixture::CliFixture,
    cockpit_process::{CockpitProcess, INJECTION_TITLES},
    github::{LOOP_LOGIN, OWNER},
    host::TestHost,
    overnight_fixture::{OvernightFixture, THREE_TASKS},
};

const MISSED_TICKS_TEXT: &str = "seems to have stopped";

#[test]
fn attention_items_come_first_and_match_status() {
    let fixture = CliFixture::with_queued_issue("[budget]\nper_issue_attempts = 1");
    fixture.run_failing_attempt(42);
    fixture.run_tick();
    fixture.queue_issue("Polish the widget", "");

    let status = fixture.run("loop status --json").assert_success().parse_json();
    let (json, report) = (fixture.run("loop report --json").assert_success().parse_json(), run_report(&fixture));

    assert_eq!(json["status"], status);
    assert_eq!(json["needs_you"][0]["why"], status["issues"][0]["why"]);
    assert_eq!((&json["needs_you"][0]["issue"], &json["queue"][0]["issue"]), (&json!(42), &json!(43)));
    let headings: Vec<_> = report.lines().filter_map(|line| line.strip_prefix("## ")).collect();
    assert_eq!(headings, ["1 thing needs you", "Since yesterday", "Health", "Usage", "Queue"]);
    assert_contains_all(&report, &["`loop retry 42`", "advance #42: failed"]);
}

#[test]
fn report_covers_one_day_unless_hours_is_set() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.run_tick();
    fixture.run("loop finish 42 --failed --cost-usd 1.25").assert_success();
    assert_contains_all(&run_report(&fixture), &["1 job ended, for $1.25, and 0 pull requests merged"]);

    fixture.advance_clocks(TimeDelta::hours(25));

    assert_contains_all(&run_report(&fixture), &["0 jobs ended", "Actions today: 0 of 50"]);
    assert_contains_all(
        &fixture.run("loop report --hours 48").assert_success().stdout,
        &["In the last 2d", "1 job ended, for $1.25"],
    );
    assert_contains_all(&CockpitProcess::spawn(&fixture.host).fetch_page(), &["Mon 4 Jan: $1.25 for 1 action"]);
}

#[test]
fn report_warns_before_and_after_expiry() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.close_item(OWNER, 42);
    assert_contains_all(&run_report(&fixture), &["Nothing needs you"]);
    fixture.advance_clocks(TimeDelta::hours(6 * 24 + 12));
    assert_contains_all(&run_report(&fixture), &["1 thing needs you", "The loop expires in"]);
    fixture.advance_clocks(TimeDelta::days(1));
    assert_contains_all(&run_report(&fixture), &["1 thing needs you", "The loop has expired", "`loop arm`"]);
}

#[test]
fn missed_ticks_are_reported_unless_disarmed() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.close_item(OWNER, 42);
    for _ in 0..4 {
        fixture.advance_clocks(TimeDelta::hours(1));
        fixture.run_tick();
    }
    fixture.advance_clocks(TimeDelta::hours(2));
    assert!(!run_report(&fixture).contains(MISSED_TICKS_TEXT));

    fixture.advance_clocks(TimeDelta::hours(2));
    assert_contains_all(&run_report(&fixture), &[MISSED_TICKS_TEXT, "this machine ticked about every"]);

    fixture.run("loop disarm").assert_success();
    assert!(!run_report(&fixture).contains(MISSED_TICKS_TEXT));
}

#[test]
fn remote_scheduler_is_flagged_only_when_work_is_ready() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.advance_clocks(TimeDelta::hours(3));
    assert_contains_all(&run_report(&fixture), &[MISSED_TICKS_TEXT, "work is ready to start"]);

    fixture.create_host().run_tick();
    fixture.advance_clocks(TimeDelta::minutes(80));
    assert!(!run_report(&fixture).contains(MISSED_TICKS_TEXT));
}

#[test]
fn untrusted_text_creates_no_html_link_or_mention() {
    let fixture = CliFixture::with_queued_issue("");
    for title in INJECTION_TITLES {
        fixture.queue_issue(title, "");
    }
    fixture.queue_issue("\u{1b}[2J\n# Heading", "");
    let pr = fixture.open_pr(LOOP_LOGIN, "loop/issue-42", "Closes #42");
    fixture.add_check(pr, "` <img src=x> [a](/b) @all `", "FAILURE");

    let report = run_report(&fixture);

    let events: Vec<_> = Parser::new(&report).collect();
    for event in &events {
        let is_markup =
            matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Image { .. }));
        assert!(!is_markup && !matches!(event, Event::Text(text) if text.contains("@all")), "{event:?} in {report}");
    }
    assert!(INJECTION_TITLES.iter().all(|title| events.contains(&Event::Code((*title).into()))), "{report}");
    assert!(report.contains("img src=x> ") && !report.contains('\u{1b}') && !report.contains("\n# Heading"));
}

#[test]
fn unarmed_loop_shows_setup_instructions() {
    let fixture = CliFixture::new("");
    assert_contains_all(&run_report(&fixture), &["not armed", "`loop arm`"]);
    assert_contains_all(&CockpitProcess::spawn(&fixture.host).fetch_page(), &["acme", "<code>loop arm</code>"]);
    assert_eq!(fixture.take_write_names(), Vec::<String>::new());
    assert_contains_all(
        &TestHost::new().run("loop report").assert_success().stdout,
        &["no GitHub repository here", "`loop run new`"],
    );
}

#[test]
fn overnight_runs_are_shown_without_github_or_local_paths() {
    let mut fixture = OvernightFixture::new();
    fixture.set_agent_script("[ \"$caller\" = T3 ] && exit 1");
    fixture.prepare_run(THREE_TASKS, "").run_headless();

    let report = fixture.run("loop report").assert_success().stdout;
    let page = CockpitProcess::spawn(&fixture).fetch_page();

    for output in [&report, &page] {
        assert_contains_all(output, &["1 thing needs you", "Write the files", "2 of 3 tasks done", "loop run retry"]);
        assert!(!output.contains(&*fixture.path("").file_name().unwrap().to_string_lossy()), "{output}");
    }
}

#[test]
fn usage_is_shown_with_effective_threshold() {
    let mut fixture = CliFixture::with_queued_issue("");
    fixture.advance_clocks(TimeDelta::zero());
    let five_hour = json!({ "used_percentage": 75, "resets_at": fixture.now().timestamp() + 7_200 });
    let payload = json!({ "session_id": "one", "rate_limits": { "five_hour": five_hour } });
    fixture.host.run_with_stdin("loop statusline", payload.to_string()).assert_success();
    fixture.advance_clocks(TimeDelta::minutes(30));

    assert_contains_all(
        &run_report(&fixture),
        &["Five-hour window: 75%", "Seven-day window: no reading", "reaches brake.brake_at (70%)"],
    );
    assert_contains_all(
        &CockpitProcess::spawn(&fixture.host).fetch_page(),
        &[">wind down<", "over the last 24 hours, at most 75%"],
    );
}
