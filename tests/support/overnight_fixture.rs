//! A git project with a scripted `command` agent, and helpers for overnight run tests.

use std::{
    fs,
    ops::{Deref, DerefMut},
    path::PathBuf,
};

use serde_json::{Value, json};

use super::{
    host::{CommandOutput, TestHost},
    script_agent::SUCCESS_SCRIPT,
    wait::wait_until,
};

pub const START_TIME: &str = "2027-01-04T22:00:00Z";
pub const THREE_TASKS: &str = "- [ ] T1 Write one\n- [ ] T2 Write two (depends on T1)\n- [ ] T3 Write three\n";

/// Dereferences to [`TestHost`].
pub struct OvernightFixture {
    host: TestHost,
    pub run_directory: PathBuf,
}

impl Deref for OvernightFixture {
    type Target = TestHost;

    fn deref(&self) -> &TestHost {
        &self.host
    }
}

impl DerefMut for OvernightFixture {
    fn deref_mut(&mut self) -> &mut TestHost {
        &mut self.host
    }
}

impl OvernightFixture {
    pub fn new() -> Self {
        let mut fixture = Self::from_host(TestHost::new());
        fixture.set_env("LOOP_NOW", START_TIME);
        fixture.set_agent_script("");
        fixture.configure_agent("");
        fixture
    }

    pub fn from_host(host: TestHost) -> Self {
        host.write_file("README.md", "A project.\n");
        host.write_file("../home/.gitconfig", "[user]\nname = Owner\nemail = owner@example.com\n");
        host.create_repository();
        Self { host, run_directory: PathBuf::new() }
    }

    /// The agent runs `script` and then, unless that exits, [`SUCCESS_SCRIPT`].
    pub fn set_agent_script(&self, script: &str) {
        self.host.set_agent_script(&format!("{script}\n{SUCCESS_SCRIPT}"));
    }

    /// Writes the configuration, with `extra_toml` appended to the `[agent]` table.
    pub fn configure_agent(&self, extra_toml: &str) {
        let notify_command = json!(["sh", "-c", "echo \"$LOOP_EVENT\" >> \"$0\"", self.scratch_path("notified")]);
        let toml = format!("[notify]\ncommand = {notify_command}\n{}", self.format_agent_config(extra_toml));
        self.write_machine_config(&toml);
    }

    pub fn create_run(&mut self, tasks: &str, options: &str) -> &mut Self {
        let output =
            self.run_with_stdin(&format!("loop run new 'Write the files' --tasks - {options}"), tasks).assert_success();
        self.run_directory = output.stdout.trim().into();
        self
    }

    pub fn prepare_run(&mut self, tasks: &str, options: &str) -> &mut Self {
        self.create_run(tasks, options).run("loop run preflight").assert_success();
        self
    }

    pub fn run_headless(&self) -> CommandOutput {
        self.run("loop run go --headless")
    }

    pub fn read_run_file(&self, name: &str) -> String {
        self.read_file(self.run_directory.join(name))
    }

    pub fn read_report(&self) -> String {
        self.read_run_file("MORNING-REPORT.md")
    }

    pub fn read_state(&self) -> Value {
        serde_json::from_str(&self.read_run_file("STATE.json")).unwrap()
    }

    pub fn get_phase(&self) -> String {
        self.read_state()["phase"].as_str().unwrap().into()
    }

    pub fn wait_for_phase(&self, phase: &str) {
        wait_until(phase, || self.get_phase() == phase);
    }

    pub fn has_driver(&self) -> bool {
        fs::File::open(self.run_directory.join(".driver.lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
    }

    pub fn edit_state(&self, pointer: &str, value: Value) {
        let mut state = self.read_state();
        *state.pointer_mut(pointer).unwrap() = value;
        self.write_file(self.run_directory.join("STATE.json"), state.to_string());
    }

    pub fn get_branch(&self) -> String {
        self.read_state()["branch"].as_str().unwrap().into()
    }

    pub fn list_branch_files(&self) -> String {
        self.run_git(&format!("ls-tree -r --name-only {}", self.get_branch())).replace('\n', " ")
    }

    /// Reports five-hour window usage through `loop statusline`.
    pub fn set_usage(&self, percent: u32, resets_at: &str) {
        let resets_at = chrono::DateTime::parse_from_rfc3339(resets_at).unwrap().timestamp();
        self.report_usage("s", percent, resets_at);
    }
}
