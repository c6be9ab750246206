//! Times each interface as a whole process: `cargo bench`, or `cargo bench -- SECTION`.

#[path = "../support/mod.rs"]
mod support;

mod agent;
mod bad_night;
mod history;
mod history_generator;
mod hook;
mod measure;
mod overnight;
mod packages;
mod sandbox;
mod tick;

const SECTIONS: &[(&str, fn())] = &[
    ("tick", tick::run),
    ("hook", hook::run),
    ("agent", agent::run),
    ("sandbox", sandbox::run),
    ("packages", packages::run),
    ("bad-night", bad_night::run),
    ("overnight", overnight::run),
    ("history", history::run),
];

/// Re-executes this program with copies of the binaries, as an installation creates them. The linker's output starts
/// more slowly because of its page cache layout.
fn rerun_with_installed_binaries() {
    let install_directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for name in loop_tick::os::binaries::BINARY_NAMES {
        std::fs::copy(support::host::get_binary_path(name), install_directory.path().join(name)).unwrap();
    }
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    assert!(
        command
            .args(std::env::args().skip(1))
            .env("LOOP_TEST_BIN_DIR", install_directory.path())
            .status()
            .unwrap()
            .success()
    );
}

fn main() {
    if std::env::var_os("LOOP_TEST_BIN_DIR").is_none() {
        return rerun_with_installed_binaries();
    }
    let selected_sections: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, run) in SECTIONS
        .iter()
        .filter(|(name, _)| selected_sections.is_empty() || selected_sections.iter().any(|argument| argument == name))
    {
        println!("\n## {name}\n");
        run();
    }
}
