//! Stub schedulers that record their calls and shadow the real ones on PATH.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Output},
};

use super::host::{CommandOutput, TestHost, get_binary_path};

/// A directory name with characters that are special to the shell, cron, systemd or XML.
pub const SPECIAL_CHAR_DIRECTORY: &str = r#"it's 100% "my" $HOME & \\ <é>\%n"#;
const CRONTAB_STUB: &str = r#"
case "$1" in
  -l) test -e "$stub_state/crontab.broken" && { echo "crontab: cannot read the spool" >&2; exit 1; }
      cat "$stub_state/crontab" 2>/dev/null || { echo "no crontab for me" >&2; exit 1; } ;;
  -) cat > "$stub_state/crontab" ;;
  *) exit 9 ;;
esac"#;
const SYSTEMCTL_STUB: &str = r#"
echo "$*" >> "$stub_state/systemctl"
case "$2" in
  restart) touch "$stub_state/active" ;;
  disable) rm -f "$stub_state/active" ;;
  is-active) test -e "$stub_state/active" ;;
esac"#;
const LAUNCHCTL_STUB: &str = r#"
echo "$1" >> "$stub_state/launchctl"
case "$1" in
  bootstrap) echo "state = not running" > "$stub_state/loaded" ;;
  bootout) rm "$stub_state/loaded" ;;
  print) cat "$stub_state/loaded" ;;
esac"#;

/// Installs the shell script `body` as the program `name`. It can keep files in `$stub_state`.
pub fn write_stub(host: &TestHost, name: &str, body: &str) {
    host.write_executable(&format!("../bin/{name}"), &format!("stub_state={:?}\n{body}", host.path("tmp")));
}

pub fn install_stubs(host: &TestHost) {
    let stubs =
        [("crontab", CRONTAB_STUB), ("systemctl", SYSTEMCTL_STUB), ("launchctl", LAUNCHCTL_STUB), ("gh", "exit 1")];
    stubs.into_iter().for_each(|(name, body)| write_stub(host, name, body));
}

pub fn read_stub_file(host: &TestHost, name: &str) -> String {
    fs::read_to_string(host.path("tmp").join(name)).unwrap_or_default()
}

/// Parses a crontab `line` as Debian's cron does, and runs it under `env -i`.
pub fn run_as_cron(line: &str) -> Output {
    let (mut command, mut chars) = (String::new(), line.trim_end().splitn(6, ' ').last().unwrap().chars());
    while let Some(c) = chars.next().filter(|c| *c != '%') {
        match (c, (c == '\\').then(|| chars.next()).flatten()) {
            (_, Some(escaped @ ('%' | '\\'))) => command.push(escaped),
            (c, next) => command.extend([c].into_iter().chain(next)),
        }
    }
    Command::new("env").args(["-i", "/bin/sh", "-c", &command]).current_dir("/").output().unwrap()
}

/// Places the binaries, the project and LOOP_HOME under `SPECIAL_CHAR_DIRECTORY`, and runs `loop` there with
/// `arguments`.
pub fn with_special_char_paths(host: &mut TestHost, arguments: &str) -> String {
    let directory = host.path(SPECIAL_CHAR_DIRECTORY);
    if !directory.exists() {
        fs::create_dir(&directory).unwrap();
        for name in loop_tick::os::binaries::BINARY_NAMES {
            assert!(Command::new("cp").arg(get_binary_path(name)).arg(&directory).status().unwrap().success());
        }
        assert!(Command::new("cp").arg("-R").arg(host.project_directory()).arg(&directory).status().unwrap().success());
    }
    host.set_env("LOOP_HOME", directory.join("loop home"));
    let program = shlex::try_quote(directory.join("loop").to_str().unwrap()).unwrap().into_owned();
    let mut command = host.build_command(&format!("{program} {arguments}"));
    command.current_dir(directory.join("project"));
    CommandOutput::capture(command, "").assert_success().stdout
}

pub fn get_file_mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}
