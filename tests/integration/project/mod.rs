//! Project-wide checks: module layering and generated files.

mod configuration;
mod layers;
mod reference;

use std::{fs, path::Path};

fn get_project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Asserts that the file at `relative_path` equals `expected`. `UPDATE=1 cargo test` rewrites it.
#[track_caller]
fn assert_generated(relative_path: &str, expected: &str) {
    let path = get_project_root().join(relative_path);
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&path, expected).unwrap();
    }
    let actual = fs::read_to_string(path).unwrap_or_default().replace("\r\n", "\n");
    assert!(actual == expected, "{relative_path} is out of date: run `UPDATE=1 cargo test`");
}

#[test]
fn release_archive_contains_every_binary() {
    let workflow = fs::read_to_string(get_project_root().join(".github/workflows/release.yml")).unwrap();
    for entry in fs::read_dir(get_project_root().join("src/bin")).unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        assert!(loop_tick::os::binaries::BINARY_NAMES.contains(&name.as_str()), "{name}");
        assert!(workflow.contains(&format!("\"{name}$SUFFIX\"")), "{name}");
    }
}
