//! The limits that issue jobs, overnight runs and repositories share.

mod daily_limit;
mod machine_limits;
mod outages;
mod state_version;
mod unreported_cost;
mod worst_case;

use serde_json::Value;

use crate::support::{
    cli_fixture::CliFixture, host::TestHost, process::BackgroundProcess, script_agent::SUCCESS_SCRIPT, wait::wait_until,
};

const ONE_TASK: &str = "- [ ] T1 Write one\n";
const FIVE_TASKS: &str = "- [ ] T1 One\n- [ ] T2 Two\n- [ ] T3 Three\n- [ ] T4 Four\n- [ ] T5 Five\n";
/// Reports the whole cost limit as the cost, and appends it to the scratch file `costs`.
const SPEND_LIMIT_SCRIPT: &str = r#"echo "$LOOP_MAX_USD" | tee "$LOOP_COST_FILE" >> "$SCRATCH/costs""#;
/// Blocks until the scratch file `release` exists.
const BLOCK_SCRIPT: &str = r#"touch "$SCRATCH/blocked"; until [ -e "$SCRATCH/release" ]; do sleep 0.05; done"#;

/// Returns an armed repository with issue 42 queued, whose agent runs `script` and then succeeds.
fn create_repository(script: &str, budget_toml: &str) -> CliFixture {
    CliFixture::with_agent(&format!("{script}\n{SUCCESS_SCRIPT}"), &format!("[budget]\n{budget_toml}\n"))
}

/// Appends a `[machine]` table to the machine's configuration.
fn set_machine_limits(host: &TestHost, limits_toml: &str) {
    let path = host.loop_home().join("config.toml");
    let existing = std::fs::read_to_string(&path).unwrap_or_default();
    host.write_file(path, format!("{}\n[machine]\n{limits_toml}\n", existing.split("\n[machine]").next().unwrap()));
}

fn sum_costs(host: &TestHost) -> f64 {
    host.read_scratch_file("costs").lines().map(|line| line.parse::<f64>().unwrap()).sum()
}

/// A headless run in a background process.
struct HeadlessRun<'a> {
    host: &'a TestHost,
    directory: String,
    driver: BackgroundProcess,
}

impl<'a> HeadlessRun<'a> {
    /// Creates a run, and returns its directory.
    fn create(host: &TestHost, tasks: &str, options: &str) -> String {
        let output = host.run_with_stdin(&format!("loop run new 'Write the files' --tasks - {options}"), tasks);
        output.assert_success().stdout.trim().to_owned()
    }

    #[track_caller]
    fn start(host: &'a TestHost, tasks: &str, options: &str) -> Self {
        let directory = Self::create(host, tasks, options);
        host.run(&format!("loop run preflight {directory}")).assert_success();
        Self::start_checked(host, directory, "")
    }

    /// Starts the run in `directory`, whose preflight has run.
    fn start_checked(host: &'a TestHost, directory: String, options: &str) -> Self {
        Self { host, driver: host.spawn_command(&format!("loop run go {directory} --headless {options}")), directory }
    }

    fn read_state(&self) -> Value {
        self.host.read_json(format!("{}/STATE.json", self.directory))
    }

    /// Waits until the run sleeps or ends, and returns its `STATE.json`.
    #[track_caller]
    fn wait_for_stop(&self) -> Value {
        wait_until("the run stops", || !self.read_state()["halt"].is_null());
        self.read_state()
    }
}
