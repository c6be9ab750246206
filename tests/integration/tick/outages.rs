//! Races, crashes and outages.

use std::{
    process::{Child, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use super::*;

/// Makes the next eight snapshot queries return the current state, regardless of timing.
fn force_race(fixture: &CliFixture) {
    let (github, initial_commit_count, snapshot_request_count) =
        (fixture.github.clone(), fixture.repo().state_commits.len(), AtomicUsize::new(0));
    fixture.add_before_hook(move |request| {
        let is_racing = request.name == "RepoSnapshot" && snapshot_request_count.fetch_add(1, Ordering::SeqCst) < 8;
        is_racing.then(|| Fault::StaleRead(github.repo().state_commits.len() - initial_commit_count))
    });
}

#[test]
fn one_of_eight_concurrent_ticks_dispatches() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.queue_issue("Another", "");
    force_race(&fixture);
    let verdicts = fixture.run_eight_concurrent_ticks();
    assert_eq!(
        (&*verdicts[0], &verdicts[1..]),
        ("action=advance issue=42", &vec![format_none_verdict("in-flight"); 7][..])
    );
    assert_eq!((fixture.get_state().today.actions, fixture.get_state().leases.len()), (1, 1));
}

#[test]
fn concurrent_ticks_at_limit_post_one_notice() {
    for (delay, reason, title) in
        [(TimeDelta::zero(), "daily-ceiling", DAILY_LIMIT_NOTICE_TITLE), (DAY * 8, "expired", EXPIRY_NOTICE_TITLE)]
    {
        let fixture = CliFixture::with_queued_issue("budget.daily_action_ceiling = 0");
        fixture.advance_clock(delay);
        force_race(&fixture);
        assert_eq!(fixture.run_eight_concurrent_ticks(), vec![format_none_verdict(reason); 8]);
        assert_eq!((fixture.find_issues_by_title(title).len(), fixture.get_item(43).comments().len()), (1, 0));
    }
}

#[test]
fn state_persists_when_every_tick_uses_new_host() {
    let fixture = CliFixture::with_queued_issue(
        "budget = { per_issue_attempts = 2, daily_action_ceiling = 3, stop_after_days = 0.5 }",
    );
    fixture.queue_issue("Another", "");
    let run_tick_on_new_host = |_| {
        let verdict = fixture.create_host().run_tick();
        fixture.advance_clock(HOUR * 2);
        verdict
    };
    let verdicts: Vec<_> =
        (0..9).map(run_tick_on_new_host).map(|verdict| verdict.rsplit('=').next().unwrap().to_owned()).collect();
    assert_eq!(verdicts.join(" "), format!("42 42 43 {}expired expired", "daily-ceiling ".repeat(4)));
    assert_eq!(
        [
            fixture.get_item(42).comments().len(),
            fixture.find_issues_by_title(DAILY_LIMIT_NOTICE_TITLE).len(),
            fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).len()
        ],
        [1; 3]
    );
}

#[test]
fn unreadable_state_is_never_overwritten_and_can_be_restored() {
    let fixture = CliFixture::with_queued_issue("");
    let valid_json = fixture.get_state().to_json();
    let newer_version_json = valid_json.replace("\"version\":2", "\"version\":3");
    for text in
        [Some(&valid_json[..valid_json.len() / 2]), Some("null"), Some(""), Some("{}"), Some(&newer_version_json), None]
    {
        fixture.write_state(text);
        assert_contains(assert_tick_fails(&fixture, "state-unreadable"), "restore it from the branch's history");
        assert_ne!(fixture.run("loop arm").exit_code, Some(0));
        assert!(fixture.take_write_names().is_empty());
    }
    fixture.write_state(Some(&valid_json));
    assert_eq!(fixture.run_tick(), "action=advance issue=42");
}

#[test]
fn failed_state_write_dispatches_nothing() {
    let fixture = CliFixture::with_queued_issue("");
    let faults = [
        (Fault::Status(502), "github-unavailable"),
        (Fault::GraphqlError, "github-unavailable"),
        (Fault::Status(403), "unauthorized"),
    ];
    for (fault, reason) in faults {
        fixture.inject_fault_once("CreateCommitOnBranch", fault);
        assert_contains(assert_tick_fails(&fixture, reason), "the state could not be written");
    }
    assert_eq!((fixture.get_state().today.actions, fixture.get_state().leases), (0, vec![]));
}

#[test]
fn comment_with_lost_response_is_deduplicated_after_150_comments() {
    let fixture = create_exhausted_fixture();
    fixture.add_filler_comments(READER, 42, 150);
    fixture.inject_fault_once("POST issues/42/comments", Fault::ResponseLost);
    for _ in 0..3 {
        assert_eq!(fixture.create_host().run_tick(), format_none_verdict("attempt-budget"));
        fixture.advance_clock(MINUTE * 5);
    }
    assert_eq!((fixture.get_item(42).comments_by(LOOP_LOGIN).len(), fixture.get_state().outbox.pending), (1, vec![]));
}

#[test]
fn issue_creation_posts_once_on_502_and_is_deduplicated_later() {
    for fault in [Fault::Status(502), Fault::ResponseLost] {
        let fixture = CliFixture::with_queued_issue("");
        fixture.advance_clock(DAY * 8);
        fixture.inject_fault("POST issues", fault);
        assert_eq!(fixture.run_tick(), format_none_verdict("expired"));
        assert_eq!(fixture.take_write_names().iter().filter(|write| *write == "POST issues").count(), 1);
        fixture.clear_faults();
        for _ in 0..150 {
            fixture.open_issue(READER, "Noise", "");
        }
        fixture.advance_clock(MINUTE * 5);
        assert_eq!(
            (fixture.run_tick(), fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE).len()),
            (format_none_verdict("expired"), 1)
        );
        fixture.run("loop arm").assert_success();
        assert!(!fixture.find_issues_by_title(EXPIRY_NOTICE_TITLE)[0].is_open());
    }
}

#[test]
fn failing_label_and_comment_writes_keep_verdict_and_deliver_once() {
    let fixture = create_exhausted_fixture();
    fixture.queue_issue("Another", "");
    fixture.inject_fault("POST issues/", Fault::Status(500));
    assert_eq!(fixture.run_tick(), "action=advance issue=43");
    for _ in 0..6 {
        fixture.advance_clock(MINUTE * 10);
        assert_eq!(fixture.run_tick(), format_none_verdict("in-flight"));
    }
    assert_contains(fixture.run("loop status").assert_success().stdout, "is still to be sent");
    fixture.clear_faults();
    for _ in 0..2 {
        fixture.advance_clock(MINUTE * 5);
        assert_eq!(fixture.run_tick(), format_none_verdict("in-flight"));
        assert_eq!((fixture.get_item(42).has_label("needs-human"), fixture.get_item(42).comments().len()), (true, 1));
    }
}

/// Kills a tick when its request number `index` arrives; `fault` determines whether that request is applied. Returns
/// false if the tick made fewer requests.
fn kill_tick_at_request(fixture: &CliFixture, index: usize, fault: Fault) -> bool {
    let (child, request_count) = (Arc::new(Mutex::new(None::<Child>)), Arc::new(AtomicUsize::new(0)));
    let (hook_child, hook_request_count) = (child.clone(), request_count.clone());
    fixture.add_before_hook(move |_| {
        (hook_request_count.fetch_add(1, Ordering::SeqCst) == index).then(|| {
            hook_child.lock().unwrap().as_mut().unwrap().kill().unwrap();
            fault
        })
    });
    let mut command = fixture.host.build_command("loop-tick --no-dispatch");
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    let output = child.lock().unwrap().insert(command.spawn().unwrap()).stdout.take();
    // Reading stdout to EOF waits for the child to exit.
    std::io::read_to_string(output.unwrap()).unwrap();
    child.lock().unwrap().as_mut().unwrap().wait().unwrap();
    fixture.clear_faults();
    request_count.load(Ordering::SeqCst) > index
}

#[test]
fn tick_killed_at_any_request_exceeds_no_limit_and_duplicates_no_notice() {
    for (fault, is_at_daily_limit) in
        [Fault::Status(502), Fault::ResponseLost].into_iter().flat_map(|fault| [(fault, false), (fault, true)])
    {
        for index in 0.. {
            let fixture =
                CliFixture::with_queued_issue("budget = { per_issue_attempts = 1, daily_action_ceiling = 2 }");
            fixture.queue_issue("Another", "");
            fixture.update_state(|state| {
                state.get_or_insert_item(IssueNumber(42), fixture.now()).attempts = 1;
                state.today.actions = 1 + u32::from(is_at_daily_limit);
            });
            if !kill_tick_at_request(&fixture, index, fault) {
                assert!(index >= 8, "expected at least 8 requests, but the tick made {index}");
                break;
            }
            for _ in 0..2 {
                fixture.advance_clock(MINUTE * 5);
                fixture.run_tick();
            }
            let (issue, state) = (fixture.get_item(42), fixture.get_state());
            let actual =
                (state.today.actions, state.leases.len(), issue.has_label("needs-human"), issue.comments().len());
            assert_eq!(actual, (2, usize::from(!is_at_daily_limit), true, 1), "{fault:?} at request {index}");
            let notices: Vec<_> = fixture
                .find_issues_by_title(DAILY_LIMIT_NOTICE_TITLE)
                .iter()
                .map(|notice| notice.comments().len())
                .collect();
            assert_eq!((notices, state.outbox.pending), (vec![0], vec![]), "{fault:?} at request {index}");
        }
    }
}

#[test]
fn failed_read_is_never_reported_as_idle() {
    let fixture = CliFixture::with_queued_issue("");
    for request in ["RepoSnapshot", "ItemDetails", "GET collaborators"] {
        for fault in [Fault::Status(502), Fault::GraphqlError] {
            fixture.inject_fault(request, fault);
            assert_contains(assert_tick_fails(&fixture, "github-unavailable"), "as the next tick will");
            fixture.clear_faults();
        }
    }
    fixture.inject_fault_once("RepoSnapshot", Fault::Status(401));
    assert_contains(assert_tick_fails(&fixture, "unauthorized"), "loop doctor");
    assert_eq!(fixture.get_state().today.actions, 0);
}

#[test]
fn unresponsive_github_times_out() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.inject_fault("", Fault::Hang);
    assert_contains(assert_tick_fails(&fixture, "github-unavailable"), "no answer from GitHub");
    assert_eq!(fixture.take_request_names(), ["RepoSnapshot", "RepoSnapshot", "State"]);
}

#[test]
fn rate_limit_suppresses_requests_until_reset() {
    for status in [403, 429] {
        let mut fixture = CliFixture::with_queued_issue("");
        fixture.host.set_env("LOOP_NOW", START_TIME);
        fixture.inject_fault_once("RepoSnapshot", Fault::RateLimit(status, HOUR));
        assert_tick_fails(&fixture, "rate-limited");
        fixture.host.set_env("LOOP_NOW", "2027-01-04T09:55:00Z");
        assert_tick_fails(&fixture, "rate-limited");
        assert_eq!(fixture.take_request_names(), ["RepoSnapshot"]);
        fixture.host.set_env("LOOP_NOW", "2027-01-04T10:05:00Z");
        assert_eq!(fixture.run_tick(), "action=advance issue=42");
    }
}

#[test]
fn pagination_reads_all_pages() {
    let fixture = CliFixture::with_queued_issue("queue = { max_open_prs = 200, max_parallel = 2 }");
    let last_issue = fixture.queue_issues(249)[248];
    fixture.add_label(OWNER, last_issue, "priority:critical");
    let prs: Vec<_> = (100..220).map(|issue| fixture.open_pr(LOOP_LOGIN, &format!("loop/issue-{issue}"), "")).collect();
    let pr = prs[119];
    fixture.set_merge_conflict(pr);
    fixture.add_before_hook(|request| request.body["issuesAfter"].is_string().then_some(Fault::Status(502)));
    assert_tick_fails(&fixture, "github-unavailable");
    fixture.clear_faults();
    assert_eq!(fixture.run_tick(), format!("action=rebase pr={pr}\naction=advance issue={last_issue}"));
}
