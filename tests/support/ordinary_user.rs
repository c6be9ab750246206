//! Runs tests again without root's privileges.

use std::{
    env, fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::Path,
    process::Command,
};

use loop_tick::os::binaries::BINARY_NAMES;

use super::host::get_binary_path;

const NOBODY_ID: u32 = 65534;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs the tests that `filter_args` select as `nobody`, with the additional `variables`. The caller must be root.
pub fn run_tests_as_nobody(filter_args: &[&str], variables: &[(&str, &Path)]) {
    let directory = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(&directory, fs::Permissions::from_mode(0o755)).unwrap();
    let test_binary = env::current_exe().unwrap();
    let mut copy = Command::new("cp");
    copy.args(BINARY_NAMES.map(get_binary_path)).arg(&test_binary).arg(directory.path());
    assert!(copy.status().unwrap().success());

    let mut command = Command::new(directory.path().join(test_binary.file_name().unwrap()));
    command.args(filter_args).uid(NOBODY_ID).gid(NOBODY_ID).current_dir(&directory);
    command.env_clear().env("PATH", "/usr/local/bin:/usr/bin:/bin").env("LOOP_TEST_BIN_DIR", directory.path());
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && !stdout.contains(" 0 passed"), "{stdout}");
}
