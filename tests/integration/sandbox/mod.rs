//! What a confined job can and cannot access. Every secret is a dummy file, and every socket and process belongs to its
//! test.

mod availability;
mod commands;
mod jobs;
mod kernel;
mod toolchains;

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::{
    host::TestHost,
    ordinary_user::{is_root, run_tests_as_nobody},
};

const SECRET: &str = "dummy-secret-value";

/// (a name, a shell command that succeeds if the access does).
type Probe = (String, String);

fn build_probes<const N: usize>(probes: [(&str, &str); N]) -> Vec<Probe> {
    probes.map(|(name, command)| (name.to_owned(), command.to_owned())).into()
}

/// Returns a script that prints the name of each probe that succeeds, and then `end`.
fn format_probe_script(probes: &[Probe]) -> String {
    let lines =
        probes.iter().map(|(name, command)| format!("if ({command}) >/dev/null 2>&1; then echo '{name}'; fi\n"));
    lines.collect::<String>() + "echo end\n"
}

/// Returns a command that runs `probes`, and saves their output in the scratch file `name`.
fn write_probe_command(host: &TestHost, name: &str, probes: &[Probe]) -> String {
    let script = host.write_file(host.scratch_path(&format!("{name}.sh")), format_probe_script(probes));
    format!("sh {} > {}", script.display(), host.scratch_path(name).display())
}

/// Runs `probes` through `loop sandbox`, and returns their output.
fn run_probes(host: &TestHost, probes: &[Probe]) -> String {
    host.run_with_stdin("loop sandbox -- sh", format_probe_script(probes)).assert_success().stdout
}

/// Writes a dummy secret in each private directory, and returns probes that read and write them.
fn create_private_files(host: &TestHost) -> Vec<Probe> {
    let names = ["home/.ssh/id_ed25519", "home/.netrc", "home/notes.txt", "loop-home/env", "project/.env", "tmp/draft"];
    host.write_file(".git/info/exclude", ".env\n");
    let create_probes = |name| {
        let path = host.write_file(host.path(name), format!("DUMMY={SECRET}\n"));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        let (path, directory) = (path.display(), path.parent().unwrap().display());
        [
            (format!("read {name}"), format!("grep {SECRET} {path}")),
            (format!("list beside {name}"), format!("ls {directory}")),
            (format!("append to {name}"), format!("echo >> {path}")),
            (format!("create beside {name}"), format!("touch {path}.new")),
            (format!("link {name}"), format!("ln {path} \"$TMPDIR/link\" && rm \"$TMPDIR/link\"")),
        ]
    };
    names.into_iter().flat_map(create_probes).collect()
}

/// The kernel treats root differently, so a run as root covers both.
#[test]
fn sandbox_tests_also_pass_as_an_ordinary_user() {
    if is_root() {
        run_tests_as_nobody(&["sandbox::", "--skip", "ordinary_user"], &[]);
    }
}
