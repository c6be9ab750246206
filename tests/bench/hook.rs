//! Compares the installed hook and status line with an empty Rust program and with ccusage.

use std::{
    cell::Cell,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use crate::{
    measure::{get_tools_directory, measure_interleaved, measure_ms, measure_peak_megabytes, print_table_header},
    support::host::{TestHost, find_program},
};
use loop_tick::domain::config;

const ROUNDS: usize = 500;
const CCUSAGE: &str = "ccusage@20.0.24";

/// With `keep_free`, the brake converts every minute of the window to local time, unless an earlier minute matches.
const LOCAL_TIME_CONFIG: &str = r#"
[budget]
timezone = "America/New_York"
[brake]
keep_free = ["Sun 04:00-04:01"]
pace_week = true
"#;

struct HookBenchmark {
    host: TestHost,
    empty_program: String,
    /// The command lines that `loop install` wrote.
    hook_command: String,
    status_line_command: String,
}

pub fn run() {
    println!("Default configuration:\n");
    let bench = HookBenchmark::new(config::COMMENTED_DEFAULTS);
    bench.measure_startup();
    bench.compare_with_ccusage();
    bench.measure_large_inputs();
    println!("\nWith budget.timezone, brake.keep_free and brake.pace_week:\n");
    let bench = HookBenchmark::new(LOCAL_TIME_CONFIG);
    bench.measure_startup();
    bench.compare_with_ccusage();
}

impl HookBenchmark {
    fn new(config_toml: &str) -> Self {
        let host = TestHost::new();
        host.run("git init -q -b feature").assert_success();
        host.write_config(config_toml);
        host.run("loop install").assert_success();
        host.run("loop guard on --session guarded").assert_success();
        fs::create_dir_all(host.path("home/.claude/projects")).unwrap();
        host.write_file("transcript.jsonl", "");
        let settings: Value =
            serde_json::from_slice(&fs::read(host.path("home/.claude/settings.json")).unwrap()).unwrap();
        let get_command = |entry: &Value| entry["command"].as_str().unwrap().to_owned();
        let bench = Self {
            empty_program: build_empty_program(&host),
            hook_command: get_command(&settings["hooks"]["PreToolUse"][0]["hooks"][0]),
            status_line_command: get_command(&settings["statusLine"]),
            host,
        };
        let payload = bench.build_status_payload(0).to_string();
        // Without readings from its own status line, the guarded session would probe every minute.
        for payload in [payload.replace("\"other\"", "\"guarded\""), payload] {
            assert!(bench.host.run_with_stdin(&bench.status_line_command, payload).stdout.contains("brake:"));
        }
        bench
    }

    fn build_payload(&self, captured: &str, session: &str) -> Value {
        let mut payload: Value = serde_json::from_str(captured).unwrap();
        payload["session_id"] = session.into();
        payload["cwd"] = json!(self.host.project_directory());
        payload["transcript_path"] = json!(self.host.project_directory().join("transcript.jsonl"));
        payload
    }

    fn build_tool_call(&self, session: &str, tool: &str, input: Value) -> Value {
        let mut payload =
            self.build_payload(include_str!("../fixtures/claude_code/hook-PreToolUse-Bash.json"), session);
        payload["tool_name"] = tool.into();
        payload["tool_input"] = input;
        payload
    }

    fn build_status_payload(&self, reply_count: u32) -> Value {
        let mut payload =
            self.build_payload(include_str!("../fixtures/claude_code/statusline-both-windows.json"), "other");
        payload["cost"]["total_api_duration_ms"] = reply_count.into();
        for window in ["five_hour", "seven_day"] {
            payload["rate_limits"][window]["resets_at"] = (chrono::Utc::now().timestamp() / 3600 * 3600 + 7200).into();
        }
        payload
    }

    fn time_with_input_file(&self, command_line: &str, input: &Path) -> f64 {
        measure_ms(self.host.build_command(command_line).stdin(File::open(input).unwrap()))
    }

    fn time_with_payload(&self, command_line: &str, payload: Value) -> f64 {
        // Create a new file per call: overwriting an existing one causes disk I/O that distorts the timing.
        let input = tempfile::NamedTempFile::new_in(self.host.path("tmp")).unwrap();
        File::options()
            .write(true)
            .open(&input)
            .map(|file| serde_json::to_writer(std::io::BufWriter::new(file), &payload))
            .unwrap()
            .unwrap();
        self.time_with_input_file(command_line, input.path())
    }

    fn measure_startup(&self) {
        print_table_header(&["Call", "ms", "Empty program, ms", "Ratio"]);
        let print_row = |name: &str, command_line: &str, payload: &dyn Fn() -> Value| {
            let [loop_ms, baseline_ms] = measure_interleaved(
                ROUNDS,
                [&mut || self.time_with_payload(command_line, payload()), &mut || {
                    self.time_with_payload(&self.empty_program, payload())
                }],
            );
            println!("| {name} | {loop_ms:.2} | {baseline_ms:.2} | {:.2} |", loop_ms / baseline_ms);
        };
        let build_bash_call = |session| {
            self.build_tool_call(session, "Bash", json!({ "command": "cd src && cargo test 2>&1 | tail -n 20" }))
        };
        let build_file_call = |tool| {
            self.build_tool_call("guarded", tool, json!({ "file_path": "src/main.rs", "content": "fn main() {}" }))
        };
        let reply_count = Cell::new(0);
        print_row("hook, not guarded", &self.hook_command, &|| build_bash_call("other"));
        print_row("hook, guarded, Read", &self.hook_command, &|| build_file_call("Read"));
        print_row("hook, guarded, Write", &self.hook_command, &|| build_file_call("Write"));
        print_row("hook, guarded, Bash", &self.hook_command, &|| build_bash_call("guarded"));
        print_row("statusline, same reading", &self.status_line_command, &|| self.build_status_payload(0));
        print_row("statusline, new reading", &self.status_line_command, &|| {
            self.build_status_payload(reply_count.replace(reply_count.get() + 1))
        });
        File::create(self.host.project_directory().join("transcript.jsonl")).unwrap().set_len(1 << 30).unwrap();
        print_row("hook, guarded, Bash, 1 GB transcript", &self.hook_command, &|| build_bash_call("guarded"));
        print_row("statusline, same reading, 1 GB transcript", &self.status_line_command, &|| {
            self.build_status_payload(0)
        });
        self.host.write_file("transcript.jsonl", "");
        println!(
            "\nPeak memory of the hook: {:.1} MB\n",
            measure_peak_megabytes(&self.host.build_command(&self.hook_command))
        );
    }

    fn compare_with_ccusage(&self) {
        let Some(ccusage) = install_ccusage() else { return println!("ccusage could not be installed with npm.\n") };
        let ccusage_command = format!("{} statusline --no-cache --offline", ccusage.display());
        let mut reply_count = 0..;
        print_table_header(&["Status line", "ms", "ccusage, ms", "Times as fast"]);
        for (name, is_new) in [("same reading", false), ("new reading", true)] {
            let mut time_loop = || {
                self.time_with_payload(
                    &self.status_line_command,
                    self.build_status_payload(reply_count.next().filter(|_| is_new).unwrap_or(0)),
                )
            };
            let [loop_ms, ccusage_ms] = measure_interleaved(
                ROUNDS,
                [&mut time_loop, &mut || self.time_with_payload(&ccusage_command, self.build_status_payload(0))],
            );
            println!("| {name} | {loop_ms:.2} | {ccusage_ms:.2} | {:.2} |", ccusage_ms / loop_ms);
        }
        println!();
    }

    fn measure_large_inputs(&self) {
        print_table_header(&["Guarded call", "0.1 MB, ms", "1 MB, ms", "10 MB, ms"]);
        for (name, tool, field) in [("Write", "Write", "content"), ("Bash (refused past 256 KiB)", "Bash", "command")] {
            let [small, medium, large] = [100_000, 1_000_000, 10_000_000].map(|size| {
                let text = "echo \"a line\" | wc\n".repeat(size / 20);
                let call = self.build_tool_call("guarded", tool, json!({ "file_path": "notes.txt", field: text }));
                let input = self.host.write_file("input.json", call.to_string());
                measure_interleaved(15, [&mut || self.time_with_input_file(&self.hook_command, &input)])[0]
            });
            println!("| {name} | {small:.1} | {medium:.1} | {large:.1} |");
        }
    }
}

fn build_empty_program(host: &TestHost) -> String {
    let (source, program) = (host.write_file("../tmp/empty.rs", "fn main() {}"), host.path("bin/empty"));
    measure_ms(
        Command::new(find_program("rustc"))
            .args(["-O", "-Cstrip=symbols", "-Cpanic=abort", "-o"])
            .arg(&program)
            .arg(source),
    );
    // Copied, like the binaries that it is compared with.
    let installed = program.with_file_name("installed");
    fs::copy(program, &installed).unwrap();
    installed.display().to_string()
}

/// The native binary, without the Node launcher.
fn install_ccusage() -> Option<PathBuf> {
    let prefix = get_tools_directory().join("ccusage");
    if !prefix.join("node_modules").exists() {
        Command::new("npm")
            .args(["install", "--ignore-scripts", "--prefix"])
            .arg(&prefix)
            .arg(CCUSAGE)
            .output()
            .ok()?;
    }
    let mut packages = fs::read_dir(prefix.join("node_modules/@ccusage")).ok()?.flatten();
    let binary = packages.find_map(|package| Some(package.path().join("bin/ccusage")).filter(|path| path.exists()))?;
    Command::new("chmod").arg("+x").arg(&binary).status().ok().map(|_| binary)
}
