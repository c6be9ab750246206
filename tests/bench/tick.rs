//! Times ticks against `github-sim` by repository size and latency, and compares them with Vigilante.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};

use crate::{
    measure::{
        get_tools_directory, measure_interleaved, measure_ms, measure_peak_megabytes, median, print_table_header,
    },
    support::{github_simulator::GitHubSimulator, host::TestHost},
};

const SIZES: [(u64, u64); 4] = [(0, 0), (30, 10), (100, 50), (1000, 500)];
const TICK_COMMAND: &str = "loop-tick --no-dispatch";
const HIGH_LIMITS_CONFIG: &str =
    "[budget]\nper_issue_attempts = 9999\ndaily_action_ceiling = 9999\n[queue]\nmax_open_prs = 9999";
/// With `max_open_prs = 0`, queued issues are not dispatched.
const SCENARIOS: [(&str, &str); 3] = [
    ("idle", "[queue]\nmax_open_prs = 0"),
    ("dispatch", HIGH_LIMITS_CONFIG),
    ("breached", "[budget]\ndaily_action_ceiling = 0"),
];

pub fn run() {
    compare_with_vigilante();
    print_table_header(&[
        "Issues",
        "PRs",
        "Tick",
        "Requests",
        "Points",
        "Writes",
        "ms",
        "of which in the simulator",
        "ms at 100 ms latency",
        "MB",
    ]);
    for (issue_count, pr_count) in SIZES {
        let sim = GitHubSimulator::start();
        let host = create_armed_host(&sim);
        seed_repository(&sim, issue_count, pr_count);
        for (kind, config) in SCENARIOS.into_iter().filter(|(kind, _)| issue_count > 0 || *kind != "dispatch") {
            host.write_config(config);
            let release_lease = || {
                if kind == "dispatch" {
                    host.run(&format!("loop finish {}", pr_count + 1)).assert_success();
                }
            };
            let take_sample = || {
                sim.take_request_log();
                let (ms, log) = (measure_ms(&mut host.build_command(TICK_COMMAND)), sim.take_request_log());
                release_lease();
                (ms, log)
            };
            let rounds = if issue_count > 100 { 3 } else { 15 };
            // The first tick creates the tracking issue and warms up the simulator.
            take_sample();
            let samples: Vec<_> = (0..rounds).map(|_| take_sample()).collect();
            let sum_field =
                |log: &[Value], field: &str| log.iter().filter_map(|entry| entry[field].as_f64()).sum::<f64>();
            let (ms, simulator_ms) = (
                median(samples.iter().map(|sample| sample.0).collect()),
                median(samples.iter().map(|sample| sum_field(&sample.1, "ms")).collect()),
            );
            sim.call_control_api("latency", json!({ "ms": 100 }));
            let high_latency_ms = median((0..3).map(|_| take_sample().0).collect());
            sim.call_control_api("latency", json!({ "ms": 0 }));
            let megabytes = measure_peak_megabytes(&host.build_command(TICK_COMMAND));
            release_lease();
            let log = &samples[0].1;
            let (requests, points, writes) =
                (log.len(), sum_field(log, "points"), log.iter().filter(|entry| entry["kind"] == "write").count());
            println!(
                "| {issue_count} | {pr_count} | {kind} | {requests} | {points} | {writes} | {ms:.1} | {simulator_ms:.0} | {high_latency_ms:.0} | {megabytes:.1} |"
            );
        }
    }
}

pub fn create_armed_host(sim: &GitHubSimulator) -> TestHost {
    let host = sim.create_host();
    host.run("loop arm").assert_success();
    host
}

pub fn seed_repository(sim: &GitHubSimulator, issue_count: u64, pr_count: u64) {
    let issue = |n| json!({ "title": format!("Make widget {n} spin the other way"), "body": "Details. ".repeat(100), "labels": ["planned"] });
    let pull = |n| json!({ "branch": format!("loop/issue-{n}"), "title": format!("Make widget {n} spin"), "body": format!("Closes #{n}") });
    let seeded = sim.call_control_api("seed", json!({ "issues": (1..=issue_count).map(issue).collect::<Vec<_>>(), "pulls": (1..=pr_count).map(pull).collect::<Vec<_>>() }));
    for pr in seeded["pulls"].as_array().unwrap() {
        sim.call_control_api("check", json!({ "pr": pr, "name": "test" }));
    }
}

fn compare_with_vigilante() {
    let Some(bin) = install_vigilante() else {
        return println!("Vigilante and gh could not be installed with pip and micromamba.\n");
    };
    let mut vigilante_host = TestHost::new();
    let socket = vigilante_host.path("sim.sock");
    let sim = GitHubSimulator::start_with_arguments(&["--socket", socket.to_str().unwrap()]);
    let mut loop_host = create_armed_host(&sim);
    let git_dir = sim.fetch_dump()["git_dir"].as_str().unwrap().to_owned();
    vigilante_host.run(&format!("git clone -q {git_dir} .")).assert_success();
    let watchlist = json!([{
        "path": vigilante_host.project_directory(), "repo": "acme/widgets", "branch": "main", "branch_mode": "pinned",
        "provider": "claude", "assignee": "loop-bot", "max_parallel_sessions": 1,
    }]);
    vigilante_host.write_file("../home/.vigilante/watchlist.json", watchlist.to_string());
    vigilante_host.write_file(
        "../home/.config/gh/config.yml",
        format!("version: \"1\"\nhttp_unix_socket: {}\n", socket.display()),
    );
    for name in ["vigilante/bin/vigilante", "gh/bin/gh"] {
        let program = bin.join(name);
        std::os::unix::fs::symlink(&program, vigilante_host.path("bin").join(program.file_name().unwrap())).unwrap();
    }
    for (name, value) in [
        ("GH_HOST", "github.localhost"),
        ("GH_TOKEN", "token-loop-bot"),
        ("GH_TELEMETRY", "false"),
        ("DO_NOT_TRACK", "1"),
    ] {
        vigilante_host.set_env(name, value);
    }
    // Runs in a network namespace with loopback only. It reaches the simulator through a Unix socket.
    let vigilante_command = "unshare -rn vigilante daemon run --once";
    print_table_header(&[
        "Idle tick, empty queue",
        "ms",
        "Vigilante, ms",
        "Times as fast",
        "Requests",
        "Vigilante's",
        "MB",
        "Vigilante's",
    ]);
    let print_row = |name: &str, loop_host: &TestHost| {
        let mut time_namespace = || measure_ms(&mut vigilante_host.build_command("unshare -rn true"));
        let [loop_ms, vigilante_ms, namespace_ms] = measure_interleaved(
            60,
            [
                &mut || measure_ms(&mut loop_host.build_command("loop-tick")),
                &mut || measure_ms(&mut vigilante_host.build_command(vigilante_command)),
                &mut time_namespace,
            ],
        );
        let vigilante_ms = vigilante_ms - namespace_ms;
        let [(loop_mb, loop_requests), (vigilante_mb, vigilante_requests)] =
            [loop_host.build_command("loop-tick"), vigilante_host.build_command(vigilante_command)].map(|command| {
                sim.take_request_log();
                (measure_peak_megabytes(&command), sim.take_request_log().len())
            });
        println!(
            "| {name} | {loop_ms:.1} | {vigilante_ms:.0} | {:.1} | {loop_requests} | {vigilante_requests} | {loop_mb:.1} | {vigilante_mb:.1} |",
            vigilante_ms / loop_ms
        );
    };
    print_row("repository from the environment", &loop_host);
    loop_host.run("git init -q").assert_success();
    loop_host.run(&format!("git remote add origin {}/acme/widgets.git", sim.url)).assert_success();
    loop_host.unset_env("GITHUB_REPOSITORY");
    print_row("repository from the checkout", &loop_host);
    println!();
}

fn install_vigilante() -> Option<PathBuf> {
    let directory = get_tools_directory();
    fs::create_dir_all(&directory).ok()?;
    let steps = [
        ("vigilante/bin/vigilante", "python3 -m venv vigilante && vigilante/bin/pip install -q vigilante-cli==1.2.4"),
        ("gh/bin/gh", "micromamba create -qy -p \"$PWD/gh\" -c conda-forge gh"),
    ];
    let ensure_installed = |(program, script): (&str, &str)| {
        directory.join(program).exists()
            || Command::new("sh")
                .args(["-c", script])
                .current_dir(&directory)
                .output()
                .is_ok_and(|output| output.status.success())
    };
    steps.into_iter().all(ensure_installed).then_some(directory)
}
