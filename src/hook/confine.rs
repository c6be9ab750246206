//! `loop-hook confine`: the sandbox's launcher.

use std::{ffi::OsString, path::Path};

use crate::{process::reaper::EXIT_SPAWN_FAILED, sandbox::launcher};

/// Returns the exit status. `argv` must not be empty.
pub fn run_launcher(policy_file: &Path, argv: &[OsString]) -> u8 {
    launcher::launch(policy_file, &argv[0], &argv[1..]).unwrap_or_else(|error| {
        eprintln!("{error:#}");
        EXIT_SPAWN_FAILED as u8
    })
}
