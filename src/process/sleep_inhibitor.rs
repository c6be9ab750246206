//! Keeps the machine awake while a job runs.

use std::{
    process::{Child, Command, Stdio},
    time::Instant,
};

use super::{platform, spawn::log_exit};
use crate::os::{environment::Environment, log_error::LogError};

/// The inhibitor process blocks on stdin, so it also exits when this process is killed.
pub struct SleepInhibitor {
    child: Child,
    program: &'static str,
    started_at: Instant,
}

/// Inhibits idle sleep until the returned value is dropped. Returns `None` if the system does not support it.
#[must_use]
pub fn inhibit_sleep(variables: &Environment) -> Option<SleepInhibitor> {
    let (program, arguments) = platform::SLEEP_INHIBITOR.split_first()?;
    let is_forwarded = |(name, _): &(&str, &str)| *name == "PATH" || name.starts_with("DBUS_");
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(variables.iter().filter(is_forwarded));
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let child = command.spawn().or_log("start the sleep inhibitor")?;
    Some(SleepInhibitor { child, program, started_at: Instant::now() })
}

impl Drop for SleepInhibitor {
    fn drop(&mut self) {
        if let Some(status) = self.child.kill().and_then(|()| self.child.wait()).or_log("stop the sleep inhibitor") {
            log_exit(self.program.as_ref(), status, self.started_at);
        }
    }
}
