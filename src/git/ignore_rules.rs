//! The ignore rules that the user's git applies in their checkout, apart from `.gitignore` files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::Git;
use crate::os::log_error::LogError;

const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// Returns the contents of `core.excludesFile` and then of `info/exclude`, so that the latter takes precedence.
pub(super) fn read_user_ignore_rules(git: &Git, checkout: &Path) -> Vec<u8> {
    let query_path = |arguments: &[&str]| {
        let path = git.command_with_user_config(checkout, arguments).read_text();
        path.or_log("locate the user's ignore rules").map(PathBuf::from)
    };
    let default_path = || {
        let config_home = git.get_variable("XDG_CONFIG_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        Some(config_home.or_else(|| Some(Path::new(git.get_variable("HOME")?).join(".config")))?.join("git/ignore"))
    };
    let paths = [
        query_path(&["config", "--type=path", "--get", "core.excludesFile"]).or_else(default_path),
        query_path(&["rev-parse", "--git-path", "info/exclude"]),
    ];
    let contents = paths.into_iter().flatten().filter_map(|path| fs::read(checkout.join(path)).ok());
    contents.flat_map(|rules| [rules.strip_prefix(UTF8_BOM).unwrap_or(&rules), b"\n"].concat()).collect()
}
