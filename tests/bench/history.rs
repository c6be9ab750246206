//! Times every read command against the fake GitHub, with no history and with one year of history.

use std::fs;

use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::{
    history_generator::generate_history,
    measure::{measure_interleaved, measure_ms, measure_peak_megabytes, print_table_header},
    support::cli_fixture::CliFixture,
};

const SAMPLES_PER_YEAR: i64 = 365 * 24 * 12;

/// Writes one line per five minutes for a year. The product truncates both files, so this exceeds the real maximum.
fn write_year_of_samples(fixture: &CliFixture, file: &str, build_entry: impl Fn(Value, i64) -> Value) {
    let (path, now) = (fixture.host.loop_home().join(file), fixture.now());
    let format_line =
        |step| format!("{}\n", build_entry(json!(now - TimeDelta::minutes(5 * (SAMPLES_PER_YEAR - step))), step));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, (0..SAMPLES_PER_YEAR).map(format_line).collect::<String>()).unwrap();
}

pub fn run() {
    let names = ["idle tick", "`status`", "`why`", "`log`", "`cockpit --out`", "`report`"];
    print_table_header(&[&["History", "Issues", "State, kB"], &names[..], &["Peak MB"]].concat());
    for days in [0, 365] {
        let mut fixture = CliFixture::new("[queue]\nmax_open_prs = 0");
        generate_history(&fixture, days);
        fixture.host.set_env("LOOP_NOW", fixture.github.now().to_rfc3339());
        fixture.run("loop arm").assert_success();
        let first_issue = fixture.queue_issue("Make a widget spin when it is asked to", "");
        let mut queued_count = 1;
        for issue_count in [10, 1_000] {
            (queued_count..issue_count).for_each(|number| {
                _ = fixture.queue_issue(&format!("Make widget {number} spin when it is asked to"), "")
            });
            queued_count = issue_count;
            if days > 0 {
                let build_usage_entry = |timestamp, step| json!({ "at": timestamp, "five_hour": step % 60, "seven_day": step % 2_016 / 30 });
                write_year_of_samples(&fixture, "account/history.jsonl", build_usage_entry);
                let build_tick_entry = |timestamp, _| json!({ "at": timestamp, "verdict": "action=none reason=idle", "why": "nothing is queued" });
                write_year_of_samples(&fixture, "repos/acme/widgets/ticks.jsonl", build_tick_entry);
            }
            fixture.run_tick();
            let why_command = format!("loop why {first_issue}");
            let command_lines =
                ["loop-tick", "loop status", &why_command, "loop log", "loop cockpit --out page.html", "loop report"];
            let fixture = &fixture;
            let mut timers =
                command_lines.map(|command_line| move || measure_ms(&mut fixture.host.build_command(command_line)));
            let times = measure_interleaved(11, timers.each_mut().map(|timer| timer as &mut dyn FnMut() -> f64));
            let peak = command_lines
                .map(|command_line| measure_peak_megabytes(&fixture.host.build_command(command_line)))
                .into_iter()
                .fold(0.0, f64::max);
            let (history, state_size_kb) =
                (if days == 0 { "none" } else { "a year" }, fixture.get_state().to_json().len() as f64 / 1e3);
            println!(
                "| {history} | {issue_count} | {state_size_kb:.1} | {} | {peak:.0} |",
                times.map(|ms| format!("{ms:.1}")).join(" | ")
            );
        }
    }
}
