use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use crate::support::{assertions::assert_contains, simulator_fixture::SimulatorFixture};

/// Creates the private repository `acme/NAME`, and returns a script that adds it as the submodule `NAME`.
fn create_private_repository(fixture: &SimulatorFixture, name: &str) -> String {
    let repo = format!("acme/{name}");
    fixture.call_control_api("repo", json!({ "repo": repo, "private": true }));
    let commit =
        fixture.call_control_api("commit", json!({ "repo": repo, "branch": "main", "files": { "name.txt": name } }));
    format!(
        "git config -f .gitmodules submodule.{name}.path {name}; git config -f .gitmodules submodule.{name}.url ../{name}.git
         mkdir {name}; git update-index --add --cacheinfo 160000,{},{name}",
        commit["sha"].as_str().unwrap()
    )
}

#[test]
fn token_fetches_only_submodules_of_base_and_is_not_stored() {
    let fixture = SimulatorFixture::with_simulated_agent("cat library/name.txt > copy.txt", "");
    fixture.host.push_as_user("main", &create_private_repository(&fixture, "library"));
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
    assert_eq!(fixture.read_issue_file(1, "copy.txt"), "library");

    let branch = fixture.find_issue_branch(1).unwrap();
    fixture.host.push_as_user(&branch, &create_private_repository(&fixture, "payroll"));
    fixture.add_comment("owner", 2, "/loop Continue.");
    fixture.host.set_agent_script("ls library payroll > copy.txt");
    assert_eq!(fixture.run_full_tick(), "action=feedback pr=2");
    let listing = fixture.read_issue_file(1, "copy.txt");
    assert_contains(&listing, "name.txt");
    assert!(listing.ends_with("payroll:"), "{listing}");

    let header = STANDARD.encode("x-access-token:token-loop-bot");
    assert_eq!(fixture.host.run_shell(&format!("grep -rlF -e token-loop-bot -e {header} ../loop-home || true")), "");
}
