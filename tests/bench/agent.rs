//! Measures agent startup latency, the content check, and the supervisor's memory use for large outputs. Requires `github-sim`.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use serde_json::json;

use crate::{
    measure::{measure_ms, measure_peak_megabytes, median, print_table_header},
    support::{github_simulator::GitHubSimulator, host::TestHost},
};

const GIGABYTE: u64 = 1_000_000_000;

pub fn run() {
    println!("From the verdict on standard output to the agent's first command:\n");
    print_table_header(&["Files", "Workspace", "Median", "Beside `git worktree add`"]);
    measure_startup(20, 7);
    measure_startup(50_000, 3);
    println!("\nThe content checks of the job and of the push, at 50,000 files:\n");
    print_table_header(&["Diff", "Verdict to pushed", "Checks", "Share"]);
    measure_content_check(50_000, 3);
    println!("\nA whole tick, while its agent prints:\n");
    print_table_header(&["Output", "Peak memory", "Beside a silent agent", "Time"]);
    measure_memory();
}

/// Returns a simulator and an armed host with a checkout of `file_count` files.
fn create_armed_host(file_count: usize) -> (GitHubSimulator, TestHost) {
    let sim = GitHubSimulator::start();
    let host = sim.create_host();
    let mut import =
        "commit refs/heads/main\ncommitter A <a@example.com> 1 +0000\ndata 0\nfrom refs/heads/main^0\n".to_owned();
    for file_index in 0..file_count {
        let contents = format!("pub const NUMBER: usize = {file_index};\n").repeat(30);
        import +=
            &format!("M 100644 inline src/{}/{file_index}.rs\ndata {}\n{contents}\n", file_index / 100, contents.len());
    }
    host.run_with_stdin(&format!("git -C {} fast-import --quiet", sim.fetch_dump()["git_dir"]), import)
        .assert_success();
    host.run(&format!("git clone -q {}/acme/widgets.git .", sim.url)).assert_success();
    host.run("loop arm").assert_success();
    (sim, host)
}

fn configure_agent(host: &TestHost, kind: &str, script: &str) {
    let agent = format!("kind = '{kind}'\ncommand = {}\nbilling = 'api'", json!(["sh", "-c", script]));
    host.write_config(&format!(
        "[agent]\n{agent}\n[queue]\nmax_open_prs = 50\n[budget]\ndaily_usd = 1000\nper_issue_usd = 1000"
    ));
}

fn measure_startup(file_count: usize, round_count: usize) {
    let (sim, host) = create_armed_host(file_count);
    host.grant_scratch_directory();
    let timestamp_file = host.scratch_path("started");
    configure_agent(&host, "command", &format!("date +%s%N > {timestamp_file:?}; date +%N > change"));
    let run_tick = |action: &str| {
        let mut tick_process =
            host.build_command("loop-tick").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let verdict = BufReader::new(tick_process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let verdict_time_ns = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos();
        assert!(
            tick_process.wait().unwrap().success() && verdict.starts_with(&format!("action={action}")),
            "{verdict}"
        );
        (fs::read_to_string(&timestamp_file).unwrap().trim().parse::<u128>().unwrap() - verdict_time_ns) as f64 / 1e6
    };
    let mut samples = [const { Vec::new() }; 4];
    for round in 0..round_count {
        fs::remove_dir_all(host.loop_home().join("work")).ok();
        sim.queue_issue("The first on this machine", "");
        samples[0].push(run_tick("advance"));
        sim.call_control_api("commit", json!({"branch": "main", "files": {"news": round.to_string()}}));
        let issue = sim.queue_issue("Another", "");
        samples[1].push(run_tick("advance"));
        sim.add_comment("owner", issue + 1, "/loop again");
        samples[2].push(run_tick("feedback"));
        samples[3].push(measure_ms(&mut host.build_command("git worktree add -q --detach ../worktree")));
        host.run("git worktree remove ../worktree").assert_success();
        host.run("git fetch -q").assert_success();
    }
    let [first, new, reused, worktree] = samples.map(median);
    for (case, elapsed_ms) in
        [("The machine's first", first), ("New, with a fetch", new), ("Reused, for feedback", reused)]
    {
        println!("| {file_count} | {case} | {elapsed_ms:.0} ms | {:.2}x |", elapsed_ms / worktree);
    }
}

/// Reads the duration of the checks from the diagnostic log, and the time of the push from the branch's ref file.
fn measure_content_check(file_count: usize, round_count: usize) {
    let (sim, host) = create_armed_host(file_count);
    let (log_file, git_directory) = (host.path("tick.log"), sim.fetch_dump()["git_dir"].as_str().unwrap().to_owned());
    for (case, files) in [("1 file", "src/0/0.rs"), ("1,000 files", "src/?/*.rs")] {
        configure_agent(&host, "command", &format!("date +%N | tee -a {files} > /dev/null"));
        let mut samples = [const { Vec::new() }; 2];
        for _ in 0..round_count {
            let issue = sim.queue_issue(case, "");
            let mut command = host.build_command("loop-tick --verbose");
            let log = fs::File::create(&log_file).unwrap();
            let mut tick_process = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
            BufReader::new(tick_process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
            let verdict_time = SystemTime::now();
            assert!(tick_process.wait().unwrap().success());
            let ref_metadata = fs::metadata(format!("{git_directory}/refs/heads/loop/issue-{issue}")).unwrap();
            samples[0].push(ref_metadata.modified().unwrap().duration_since(verdict_time).unwrap().as_secs_f64() * 1e3);
            let log_text = fs::read_to_string(&log_file).unwrap();
            let parse_microseconds =
                |line: &str| line.split_once(" paths in ")?.1.split(' ').next()?.parse::<f64>().ok();
            let durations: Vec<f64> = log_text.lines().filter_map(parse_microseconds).collect();
            assert_eq!(durations.len(), 2, "expected a check by the job and one by the push");
            samples[1].push(durations.iter().sum::<f64>() / 1e3);
        }
        let [total_ms, check_ms] = samples.map(median);
        println!("| {case} | {total_ms:.0} ms | {check_ms:.0} ms | {:.1}% |", 100.0 * check_ms / total_ms);
    }
}

fn measure_memory() {
    let (sim, host) = create_armed_host(0);
    let hook_handshake =
        json!({"type": "system", "subtype": "hook_response", "stderr": loop_tick::claude_code::HOOK_HANDSHAKE});
    let reply = json!({"type": "assistant", "message": {"content": [{"type": "text", "text": "word ".repeat(200)}]}});
    let result = json!({"type": "result", "is_error": false, "terminal_reason": "completed", "total_cost_usd": 0});
    let cases = [
        ("Nothing", "command", "true".to_owned()),
        ("1 GB of short lines", "command", format!("yes 'Compiling something v1.0.0' | head -c {GIGABYTE}")),
        ("1 GB in one line", "command", format!("head -c {GIGABYTE} /dev/zero")),
        (
            "1 GB of Claude Code's events",
            "claude",
            format!("echo '{hook_handshake}'; yes '{reply}' | head -c {GIGABYTE}; echo; echo '{result}'"),
        ),
    ];
    let mut baseline_peak = None;
    for (case, kind, script) in cases {
        let issue = sim.queue_issue(case, "");
        configure_agent(&host, kind, &format!("{script}; touch change"));
        let started = Instant::now();
        let peak = measure_peak_megabytes(&host.build_command("loop-tick"));
        let (seconds, ratio) = (started.elapsed().as_secs_f64(), peak / *baseline_peak.get_or_insert(peak));
        assert_eq!(sim.fetch_item(issue + 1)["title"], case, "no pull request was created for this case");
        println!("| {case} | {peak:.1} MB | {ratio:.2}x | {seconds:.1} s |");
    }
}
