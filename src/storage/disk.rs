//! Checks that the directories that a job writes to are usable, and bounds the files that nothing else removes.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::LoopHome;
use crate::os::{files, log_error::LogError};

pub const STORAGE_REMEDY: &str =
    "free some space or fix its permissions, or set LOOP_HOME or TMPDIR to another directory";
/// With less, a job would probably fail after its agent has been paid for.
#[cfg(unix)]
const MIN_FREE_MIB: u64 = 256;
const MAX_SCHEDULER_LOG_BYTES: u64 = 1 << 20;

/// Fails if `home` or the temporary directory is read-only or full.
pub fn check_storage(home: &LoopHome) -> Result<()> {
    check_job_directory(home.path())?;
    check_writable(&env::temp_dir())
}

/// Fails unless `directory`, which is created if necessary, is writable and has room for a job.
pub fn check_job_directory(directory: &Path) -> Result<()> {
    check_writable(directory)?;
    #[cfg(unix)]
    // Some network file systems report a size of zero.
    if let Some(usage) = rustix::fs::statvfs(directory).or_log("read the free space").filter(|usage| usage.f_blocks > 0)
    {
        let free_mib = usage.f_bavail.saturating_mul(usage.f_frsize) >> 20;
        anyhow::ensure!(
            free_mib >= MIN_FREE_MIB,
            "{} has {free_mib} MiB of free space, and a job needs at least {MIN_FREE_MIB} MiB",
            directory.display()
        );
    }
    Ok(())
}

/// Writes a block, because an empty file can be created on a full disk or over a quota.
fn check_writable(directory: &Path) -> Result<()> {
    files::create_directory(directory)
        .and_then(|()| Ok(tempfile::tempfile_in(directory)?.write_all(&[1; 4096])?))
        .map_err(|error| anyhow::anyhow!("{}", error.root_cause()))
        .with_context(|| format!("cannot write to {}", directory.display()))
}

/// Shortens each log of cron or launchd that exceeds `MAX_SCHEDULER_LOG_BYTES` to its last lines.
pub fn trim_scheduler_logs(home: &LoopHome) {
    let is_log = |name: &str| name.starts_with("loop-tick.") && name.ends_with(".log");
    let oversized_logs = fs::read_dir(home.path()).into_iter().flatten().flatten().filter(|entry| {
        entry.file_name().to_str().is_some_and(is_log)
            && entry.metadata().is_ok_and(|metadata| metadata.len() > MAX_SCHEDULER_LOG_BYTES)
    });
    // Not replaced by a rename, because running ticks have the file open for appending.
    let trim = |path: PathBuf| {
        Ok::<_, anyhow::Error>(fs::write(&path, files::read_tail(&path, MAX_SCHEDULER_LOG_BYTES / 2)?)?)
    };
    for entry in oversized_logs {
        trim(entry.path()).or_log("trim a scheduler log");
    }
}
