//! A tick's outputs and its step summary.

use std::fs;

use pulldown_cmark::{Event, Parser};
use serde_json::{Value, json};

use crate::support::{cli_fixture::CliFixture, github::Fault};

/// Runs `command_line` and returns the step outputs and the step summary.
fn run_and_read_outputs(fixture: &mut CliFixture, command_line: &str) -> (String, String) {
    let files =
        ["GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"].map(|name| (name, fixture.host.write_file(name, "earlier=1\n")));
    files.iter().for_each(|(name, file)| fixture.host.set_env(name, file));
    fixture.run(command_line);
    let read_appended = |(_, file)| fs::read_to_string(file).unwrap().strip_prefix("earlier=1\n").unwrap().to_owned();
    files.map(read_appended).into()
}

#[test]
fn reserved_jobs_become_matrix_rows_and_titles_are_escaped() {
    let mut fixture = CliFixture::with_queued_issue("[queue]\nmax_parallel = 2\n[agent]\ntimeout = '20m'");
    fixture.queue_issue("`x` <img src=x> [y](z) | @all\nruns=[]\u{1b}[31m", "");
    let (outputs, summary) = run_and_read_outputs(&mut fixture, "loop-tick --no-dispatch");
    let lines: Vec<_> = outputs.lines().collect();
    assert_eq!(lines[..4], ["action=advance", "issue=42", "pr=", "reason="]);
    assert_eq!(lines[5..], ["private=false"]);
    let runs: Value = serde_json::from_str(lines[4].strip_prefix("runs=").unwrap()).unwrap();
    let lease = &fixture.get_state().leases[1].id;
    assert_eq!(runs[1], json!({ "action": "advance", "issue": 43, "pr": null, "lease": lease, "minutes": 35 }));

    assert!(summary.contains("| 2 of 50 |") && !summary.contains(['\u{1b}']), "{summary}");
    let is_title = |event: &Event| format!("{event:?}").contains("img src");
    let title: Vec<_> = Parser::new(&summary).filter(is_title).collect();
    assert!(matches!(&title[..], [Event::Code(text)] if text.contains("@all")), "{title:?}");
}

#[test]
fn dry_run_and_failure_output_verdict_without_jobs() {
    let mut fixture = CliFixture::with_queued_issue("");
    let (outputs, _) = run_and_read_outputs(&mut fixture, "loop-tick --dry-run");
    assert_eq!(outputs, "action=advance\nissue=42\npr=\nreason=\nruns=\nprivate=false\n");
    fixture.inject_fault("", Fault::Status(502));
    let (outputs, summary) = run_and_read_outputs(&mut fixture, "loop-tick --no-dispatch");
    assert_eq!(outputs, "action=none\nissue=\npr=\nreason=github-unavailable\nruns=\nprivate=\n");
    assert!(summary.contains("GitHub failed: 502"), "{summary}");
}
