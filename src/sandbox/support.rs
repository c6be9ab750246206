//! Whether this machine can enforce the sandbox.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{builder::build_system_policy, launcher::build_launcher_argv};
use crate::{context::AppContext, process::unsupervised};

pub const UNSUPPORTED_REMEDY: &str =
    "use Linux 5.19 or later with Landlock enabled, or macOS; or set sandbox.enabled = false to run jobs unconfined";

/// Starts a confined process, because a container or a security module can refuse what the kernel supports.
pub fn check_support(context: &AppContext) -> Result<()> {
    // A missing binary is reported as an unavailable agent.
    if !context.config.sandbox.enabled || !context.loop_binary.is_file() {
        return Ok(());
    }
    let run_probe = || {
        let policy_file = tempfile::NamedTempFile::new()?;
        std::fs::write(&policy_file, serde_json::to_vec(&build_system_policy(context))?)?;
        let argv = build_launcher_argv(context, policy_file.path());
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).arg(&argv[0]).arg("--version").env_clear().stdin(Stdio::null());
        let output = unsupervised::capture_output(&mut command)?;
        let message = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", message.lines().next().unwrap_or(&output.status.to_string()));
        Ok(())
    };
    run_probe().context("the sandbox cannot be enforced")
}

/// Names the mechanism that confines jobs on this machine.
pub fn describe_mechanism(context: &AppContext) -> String {
    #[cfg(target_os = "linux")]
    return super::linux::describe_mechanism(&build_system_policy(context));
    #[cfg(not(target_os = "linux"))]
    {
        _ = context;
        "Seatbelt".into()
    }
}
