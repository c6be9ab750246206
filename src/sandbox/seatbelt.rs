//! Confinement on macOS, through `sandbox-exec`.
//!
//! The profile allows by default, because system frameworks need many services and paths. A later rule overrides an
//! earlier one.

use std::path::{Path, PathBuf};

use super::policy::SandboxPolicy;

/// Other users' homes, external disks and the shared temporary directories.
const PRIVATE_ROOTS: [&str; 6] =
    ["/Users", "/Volumes", "/System/Volumes/Data", "/private/tmp", "/private/var/folders", "/private/var/root"];
const FIXED_RULES: &str = r#"
(allow file-write* (subpath "/dev/fd") (literal "/dev/dtracehelper") (regex #"^/dev/ttys[0-9]+$"))
(allow file-read* file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(deny signal)
(allow signal (target same-sandbox))
(deny process-info*)
(allow process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny mach-priv-task-port)
(allow mach-priv-task-port (target same-sandbox))
(deny appleevent-send)
(deny lsopen)
(deny job-creation)
(deny user-preference-write)
(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc") (global-name "com.apple.pasteboard.1"))
"#;

#[cfg(target_os = "macos")]
pub fn execute_confined(
    policy: &SandboxPolicy,
    build_command: &dyn Fn(&std::ffi::OsStr) -> std::process::Command,
    program: &std::ffi::OsStr,
    arguments: &[std::ffi::OsString],
) -> anyhow::Result<u8> {
    use std::os::unix::process::CommandExt;

    let mut command = build_command("/usr/bin/sandbox-exec".as_ref());
    let error = command.args(["-p", &build_profile(policy), "--"]).arg(program).args(arguments).exec();
    anyhow::bail!("cannot start sandbox-exec: {error}")
}

fn build_profile(policy: &SandboxPolicy) -> String {
    let format_subpath =
        |path: &Path| format!("(subpath \"{}\")", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""));
    let format_rules = |prefix: &str, paths: &[PathBuf], suffix: &str| -> String {
        paths.iter().map(|path| format!("({prefix} {}{suffix})\n", format_subpath(path))).collect()
    };
    let private_paths = [&PRIVATE_ROOTS.map(PathBuf::from)[..], &policy.private].concat();
    [
        "(version 1)\n(allow default)\n(deny file-write*)\n(deny file-link)\n(deny network-outbound (remote unix-socket))\n",
        &format_rules("deny file-read-data file-read-xattr", &private_paths, ""),
        &format_rules("allow file-read-data file-read-xattr", &policy.read, ""),
        &format_rules("allow file-read-data file-read-xattr file-write* file-link", &policy.write, ""),
        &format_rules("allow network-outbound (remote unix-socket", &policy.write, ")"),
        FIXED_RULES,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grants_follow_denials_and_paths_are_escaped() {
        let (private, write) = (vec!["/Users/a".into()], vec![r#"/Users/a/b") (allow default) ("\"#.into()]);
        let profile = build_profile(&SandboxPolicy { private, write, ..Default::default() });
        let denial_offset = profile.find(r#"(deny file-read-data file-read-xattr (subpath "/Users/a"))"#).unwrap();
        let grant_offset = profile.find(r#"file-link (subpath "/Users/a/b\") (allow default) (\"\\"))"#).unwrap();
        assert!(denial_offset < grant_offset, "{profile}");
    }
}
