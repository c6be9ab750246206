//! The package's binaries, which are installed in one directory.

use std::{
    env::consts::EXE_SUFFIX,
    path::{Path, PathBuf},
};

pub const HOOK_BINARY_NAME: &str = "loop-hook";
pub const BINARY_NAMES: [&str; 3] = ["loop", "loop-tick", HOOK_BINARY_NAME];

/// Returns the path of the binary `name` in the directory of `binary`.
pub fn get_sibling_path(binary: &Path, name: &str) -> PathBuf {
    binary.with_file_name(format!("{name}{EXE_SUFFIX}"))
}

/// Returns the `loop-hook` next to `loop_binary`, else `loop_binary`, which takes the same arguments but starts more
/// slowly. Claude Code would allow every tool call if a hook's program were missing.
pub fn find_hook_binary(loop_binary: &Path) -> PathBuf {
    Some(get_sibling_path(loop_binary, HOOK_BINARY_NAME))
        .filter(|path| path.is_file())
        .unwrap_or_else(|| loop_binary.to_owned())
}
