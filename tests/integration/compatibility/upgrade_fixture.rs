//! Restores a host and a GitHub repository as release 0.1.0 left them. `tests/fixtures/README.md` lists the contents.

use std::{collections::BTreeMap, fs, os::unix::fs::PermissionsExt, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::golden::{get_golden_path, load_golden, read_golden_text};
use crate::support::{
    cli_fixture::CliFixture, github::LOOP_LOGIN, host::get_binary_path, script_agent::SUCCESS_SCRIPT,
    stubs::install_stubs,
};

pub const ESCALATED_ISSUE: u64 = 42;
pub const UNPUBLISHED_ISSUE: u64 = 43;
pub const RESERVED_ISSUE: u64 = 44;
pub const KILLED_ISSUE: u64 = 45;
pub const SESSION_ID: &str = "9954ccb5-5bdb-43d1-94a7-610b6d79c458";
/// Ten minutes after the snapshot, so no lease has expired.
const UPGRADE_TIME: &str = "2027-01-04T09:10:00Z";

/// Creates the four queued issues, the agent and the scheduler stubs, without any file of the release.
pub fn create_empty_host() -> CliFixture {
    let mut fixture = CliFixture::new("");
    for issue in ESCALATED_ISSUE..=KILLED_ISSUE {
        assert_eq!(fixture.queue_issue(&format!("Add widget {issue}"), "It should spin."), issue);
    }
    install_stubs(&fixture.host);
    fixture.host.set_agent_script(SUCCESS_SCRIPT);
    fixture.set_clocks(fixture.now());
    fixture
}

pub fn restore_released_host() -> CliFixture {
    let mut fixture = create_empty_host();
    copy_directory(&fixture, &get_golden_path("upgrade/host"), &fixture.host.path(""));
    restore_git_files(&fixture);
    // The upgrade step for an agent that writes outside its workspace.
    fixture.host.write_machine_config(&fixture.host.read_file("../loop-home/config.toml"));
    // git does not store this mode, and a secrets file that other users can read is rejected.
    fs::set_permissions(fixture.host.path("loop-home/env"), fs::Permissions::from_mode(0o600)).unwrap();
    fixture.attach_git_remote(&fixture.host.remote_directory);
    fixture.add_label(LOOP_LOGIN, ESCALATED_ISSUE, "needs-human");
    fixture.add_comment(LOOP_LOGIN, ESCALATED_ISSUE, &read_golden_text("upgrade/needs-human-comment.md"));
    fixture.write_state(Some(&read_golden_text("upgrade/state.json")));
    fixture.set_clocks(UPGRADE_TIME.parse().unwrap());
    fixture
}

fn copy_directory(fixture: &CliFixture, source: &Path, destination: &Path) {
    fs::create_dir_all(destination).unwrap();
    for entry in fs::read_dir(source).unwrap().map(Result::unwrap) {
        let target = destination.join(entry.file_name());
        if entry.path().is_dir() {
            copy_directory(fixture, &entry.path(), &target);
        } else {
            fs::write(target, expand_placeholders(fixture, &fs::read_to_string(entry.path()).unwrap())).unwrap();
        }
    }
}

fn restore_git_files(fixture: &CliFixture) {
    for (relative_path, entry) in load_golden::<BTreeMap<String, Value>>("upgrade/host-git-files.json") {
        let path = fixture.host.path(&relative_path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match (entry["text"].as_str(), entry["base64"].as_str()) {
            (Some(text), _) => fs::write(path, expand_placeholders(fixture, text)),
            (_, Some(encoded)) => fs::write(path, BASE64_STANDARD.decode(encoded).unwrap()),
            _ => fs::create_dir_all(path),
        }
        .unwrap();
    }
}

pub fn expand_placeholders(fixture: &CliFixture, text: &str) -> String {
    text.replace("@ROOT@", fixture.host.project_directory().parent().unwrap().to_str().unwrap())
        .replace("@BIN@", get_binary_path("loop").parent().unwrap().to_str().unwrap())
        .replace("@GITHUB_URL@", &fixture.github.url)
}

/// Returns the top-level file names on the remote branch of `issue`.
pub fn list_pushed_files(fixture: &CliFixture, issue: u64) -> Vec<String> {
    fixture.host.run_remote_git(&format!("ls-tree --name-only loop/issue-{issue}")).lines().map(String::from).collect()
}
