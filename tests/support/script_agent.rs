//! A `command` agent that runs a test's shell script in its workspace.
//!
//! | In the script | Meaning |
//! |---|---|
//! | `$SCRATCH` | The scratch directory: the only one outside its workspace that a job can access. Read it with [`TestHost::read_scratch_file`] |
//! | `$caller` | The council role, else the task id, else the issue number |
//! | `is_first_call KEY` | Succeeds once per `KEY` |
//! | `hang` | Blocks until killed. See [`TestHost::wait_for_agent_hang`] |
//!
//! Each call saves its prompt in the scratch files `prompt` and `prompt $caller`, and appends `$caller` to `calls`.

use std::{fs, path::PathBuf};

use super::{host::TestHost, wait::wait_until};

const SCRIPT_PROLOGUE: &str = r#"
caller=${LOOP_ROLE:-${LOOP_TASK:-$LOOP_ISSUE}}
case "$*" in *--input-format*) sed '/"type":"user"/q' ;; *) cat ;; esac | tee "$SCRATCH/prompt" > "$SCRATCH/prompt $caller"
echo "$caller" >> "$SCRATCH/calls"
is_first_call() { mkdir "$SCRATCH/once $1" 2>/dev/null; }
hang() { touch "$SCRATCH/hanging"; exec sleep 600; }"#;

/// As a worker, writes `$caller.txt`. As a council member or the judge, approves.
pub const SUCCESS_SCRIPT: &str = r#"
case "$LOOP_ROLE" in
  "") echo "$caller" > "$caller.txt"; echo "DONE: wrote $caller.txt" ;;
  Judge) echo '{"met": true, "summary": "Accepted.", "gaps": []}' ;;
  *) echo '{"refuted": false, "evidence": "Verified.", "gaps": []}' ;;
esac"#;

impl TestHost {
    pub fn agent_script_path(&self) -> PathBuf {
        self.path("agent.sh")
    }

    /// Sets the `script` of every later agent call.
    pub fn set_agent_script(&self, script: &str) {
        let text = format!("export SCRATCH={:?}{SCRIPT_PROLOGUE}\n{script}\n", self.scratch_directory());
        // Replace the file by renaming: a running shell reads its script incrementally.
        fs::rename(self.write_file("../agent.sh.new", text), self.agent_script_path()).unwrap();
        self.grant_scratch_directory();
    }

    /// Lets confined jobs write the scratch directory, unless the host already has a machine configuration.
    pub fn grant_scratch_directory(&self) {
        if !self.loop_home().join("config.toml").exists() {
            self.write_machine_config("");
        }
    }

    /// Writes `LOOP_HOME/config.toml`. Unless `toml` has a `[sandbox]` table, jobs can write the scratch directory.
    pub fn write_machine_config(&self, toml: &str) {
        let grant = format!("\n[sandbox]\nwrite = [{:?}]\n", self.scratch_directory());
        let grant = if toml.contains("[sandbox]") { "" } else { &grant };
        self.write_file(self.loop_home().join("config.toml"), format!("{toml}{grant}"));
    }

    /// Returns the `[agent]` table that runs the script, followed by `extra_toml`, which may start further tables.
    pub fn format_agent_config(&self, extra_toml: &str) -> String {
        format!("[agent]\nkind = 'command'\ncommand = ['sh', {:?}]\n{extra_toml}", self.agent_script_path())
    }

    pub fn scratch_directory(&self) -> PathBuf {
        self.path("scratch")
    }

    pub fn scratch_path(&self, name: &str) -> PathBuf {
        self.scratch_directory().join(name)
    }

    /// Returns an empty string if the file `name` does not exist.
    pub fn read_scratch_file(&self, name: &str) -> String {
        fs::read_to_string(self.scratch_path(name)).unwrap_or_default()
    }

    pub fn count_calls(&self, caller: &str) -> usize {
        self.read_scratch_file("calls").lines().filter(|line| *line == caller).count()
    }

    /// The tasks that the agent was called for, in order.
    pub fn get_called_tasks(&self) -> String {
        self.read_scratch_file("calls").lines().filter(|caller| caller.starts_with('T')).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn wait_for_scratch_file(&self, name: &str) {
        wait_until(&format!("the scratch file {name:?} exists"), || self.scratch_path(name).exists());
    }

    /// Waits for the next call of `hang`.
    #[track_caller]
    pub fn wait_for_agent_hang(&self) {
        wait_until("the agent hangs", || fs::remove_file(self.scratch_path("hanging")).is_ok());
    }
}
