//! Process-level time and memory measurement, and table output.
#![allow(dead_code)]

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

/// Returns the wall-clock time of `command` in milliseconds. Its output is discarded.
pub fn measure_ms(command: &mut Command) -> f64 {
    let started = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    let elapsed = started.elapsed();
    assert!(status.success(), "{command:?}: {status}");
    elapsed.as_secs_f64() * 1e3
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Returns the median of each benchmark. Samples are interleaved, so that load spikes affect all benchmarks equally.
pub fn measure_interleaved<const N: usize>(
    round_count: usize,
    mut benchmarks: [&mut dyn FnMut() -> f64; N],
) -> [f64; N] {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..round_count {
        benchmarks.iter_mut().zip(&mut samples).for_each(|(benchmark, durations)| durations.push(benchmark()));
    }
    samples.map(median)
}

/// The peak resident memory of a command, or of its largest child, in MB. Needs GNU time.
pub fn measure_peak_megabytes(command: &Command) -> f64 {
    let report = tempfile::NamedTempFile::new().unwrap();
    let mut timed = Command::new("/usr/bin/time");
    timed.args(["-f", "%M", "-o"]).arg(report.path()).arg(command.get_program()).args(command.get_args());
    timed.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    measure_ms(timed.current_dir(command.get_current_dir().unwrap_or(Path::new("."))).stdin(Stdio::null()));
    std::fs::read_to_string(report.path()).unwrap().trim().parse::<f64>().unwrap() / 1e3
}

/// Returns the directory in which comparison tools are installed on first use.
pub fn get_tools_directory() -> PathBuf {
    crate::support::claude::get_cache_directory().join("loop-tick-peers")
}

pub fn print_table_header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
