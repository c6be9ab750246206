//! Measures the tokens that a session reads per task, and the duration of each `loop run` step, by task count.

use std::{fs, io::Write};

use crate::{
    measure::{measure_ms, median, print_table_header},
    support::overnight_fixture::OvernightFixture,
};

const JOURNAL_LINES: usize = 100_000;
/// A task summary of the maximum length that the worker rules allow.
const TASK_SUMMARY: &str = "DONE: Added the CSV importer in src/import/csv.rs with header detection, quoted fields and a clear \
    error for ragged rows. Wired it into the import command behind the format flag, and updated docs/import.md with an \
    example. Added nine unit tests and one integration test, and checked with cargo test import and cargo clippy, both \
    clean. I chose to treat an empty file as zero rows rather than an error, since the JSON importer does the same. \
    LESSON: fixtures must be saved with LF endings.";

/// Estimates the token count, since Claude's tokenizer is not published: one token per six letters of a word (rounded
/// up), and one per digit or punctuation mark.
fn estimate_tokens(text: &str) -> usize {
    let word_tokens = text.split(|c: char| !c.is_alphabetic()).map(|word| word.len().div_ceil(6)).sum::<usize>();
    word_tokens + text.chars().filter(|c| !c.is_alphabetic() && *c != ' ').count()
}

fn start_session_run(task_count: usize) -> OvernightFixture {
    let mut fixture = OvernightFixture::new();
    fixture.set_env("CLAUDE_CODE_SESSION_ID", "bench");
    fixture.write_file("../home/.claude/settings.json", r#"{"permissions": {"allow": ["Bash", "Edit"]}}"#);
    fixture.run("loop install").assert_success();
    let format_task = |n: usize| {
        format!("- [ ] T{n} Implement part {n} in src/parts/part_{n}.rs, with tests (depends on T{})\n", n - 1)
    };
    fixture.prepare_run(&("- [ ] T1 Begin\n".to_owned() + &(2..=task_count).map(format_task).collect::<String>()), "");
    fixture.run("loop run go").assert_success();
    let line = "- 2027-01-04T22:00:00Z T1 done: an entry of an ordinary length, as a long run would have many of\n";
    let mut journal = fs::File::options().append(true).open(fixture.run_directory.join("JOURNAL.md")).unwrap();
    journal.write_all(line.repeat(JOURNAL_LINES).as_bytes()).unwrap();
    journal.sync_all().unwrap();
    fixture
}

pub fn run() {
    println!(
        "With a journal of {JOURNAL_LINES} lines. Times are medians in ms; `record` is over the last tenth of the tasks.\n"
    );
    print_table_header(&[
        "Tasks",
        "Most tokens read per task",
        "of which `loop`'s",
        "record",
        "next",
        "status",
        "pause",
        "resume",
        "report",
        "`loop --version`",
    ]);
    for task_count in [10, 100, 1_000] {
        let fixture = start_session_run(task_count);
        let (mut max_tokens_read, mut record_durations) = (0, Vec::new());
        for task in 1..task_count {
            let mut record = fixture.build_command(&format!("loop run record T{task} '{TASK_SUMMARY}'"));
            let started = std::time::Instant::now();
            let output = record.output().unwrap();
            record_durations.push(started.elapsed().as_secs_f64() * 1e3);
            let stdout = String::from_utf8(output.stdout).unwrap();
            assert!(stdout.starts_with(&format!("T{}: ", task + 1)), "{stdout}");
            max_tokens_read = max_tokens_read.max(estimate_tokens(&stdout));
        }
        let steps = ["run next", "run status", "run pause", "run resume", "run report", "--version"];
        fixture.run("loop run next").assert_success();
        let mut samples = steps.map(|_| Vec::new());
        for _ in 0..15 {
            steps.iter().zip(&mut samples).for_each(|(step, durations)| {
                durations.push(measure_ms(&mut fixture.build_command(&format!("loop {step}"))))
            });
        }
        let times =
            [record_durations.split_off(record_durations.len() - (task_count / 10).max(5))].into_iter().chain(samples);
        let times: Vec<_> = times.map(|durations| format!("{:.1}", median(durations))).collect();
        println!(
            "| {task_count} | {} | {max_tokens_read} | {} |",
            max_tokens_read + estimate_tokens(TASK_SUMMARY),
            times.join(" | ")
        );
    }
}
