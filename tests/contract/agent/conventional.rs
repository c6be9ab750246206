//! The real Claude Code on a repository with a pull request template, whose commits the real commitlint checks.

use std::{path::PathBuf, process::Command};

use serde_json::{Value, json};

use super::{build_bash_turn, build_text_turn};
use crate::support::{
    assertions::assert_contains_all,
    claude::{read_model_requests, with_claude},
    simulator_fixture::SimulatorFixture,
};

const PR: u64 = 2;
const BASE: &str = "develop";
const TEMPLATE: &str = "## Summary\n\n<!-- What changes, and why? -->\n\n## Testing\n\n- [ ] The gates pass\n";

/// Returns the directory of the pinned linters, and installs them if they are missing.
fn install_linters() -> PathBuf {
    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/install-linters")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

fn build_result_turn(command: &str, result: &Value) -> Value {
    build_bash_turn(&format!("{command}\ncat > \"$LOOP_RESULT_FILE\" <<'END'\n{result}\nEND"), 0.1)
}

fn build_description(summary: &str) -> String {
    format!("## Summary\n\n{summary}\n\n## Testing\n\n- [x] The gates pass")
}

/// Returns commitlint's report if `message` has an error or a warning.
fn lint_message(fixture: &SimulatorFixture, message: &str) -> Option<String> {
    let directory = install_linters();
    let command = format!(
        "{0}/commitlint --strict --cwd {0}/../npm --extends @commitlint/config-conventional",
        directory.display()
    );
    let output = fixture.host.run_with_stdin(&command, message);
    (output.exit_code != Some(0)).then(|| output.stdout + &output.stderr)
}

/// Lints the title and every commit of the pull request, reports that as its check, and returns the errors.
fn run_lint_check(fixture: &SimulatorFixture) -> String {
    let log = fixture.host.run_remote_git(&format!("log -z --format=%B {BASE}..loop/issue-1"));
    let pull_request = fixture.fetch_item(PR);
    let messages = log.split_terminator('\0').chain(pull_request["title"].as_str());
    let errors: String = messages.filter_map(|message| lint_message(fixture, message)).collect();
    fixture.report_check(PR, if errors.is_empty() { "success" } else { "failure" }, &errors);
    errors
}

#[test]
fn conventional_pull_request_is_merged_without_an_edit_by_a_user() {
    let first_result = json!({
        "title": "Add a greeting",
        "body": build_description("Adds `greeting.txt`."),
        "commit_message": "feat: add a greeting\n\nNew users saw an empty screen.",
    });
    let revised_result =
        json!({ "body": build_description("Adds `greeting.txt`, which welcomes new users with `Hello!`.") });
    let long_message = "The greeting now has a capital letter and an exclamation mark, which the review asked for, \
        and nothing else has changed.";
    let turns = [
        build_result_turn("true", &json!({ "body": "Put the greeting in a text file." })),
        build_text_turn("Wrote the plan.", 0.1),
        build_result_turn("echo hello > greeting.txt", &first_result),
        build_text_turn("Added the greeting.", 0.1),
        build_result_turn("true", &json!({ "title": "feat: add a greeting" })),
        build_text_turn("Repaired the title.", 0.1),
        build_result_turn("echo 'Hello!' > greeting.txt", &revised_result),
        build_text_turn(&format!("Made the greeting friendlier.\n\n{long_message}"), 0.1),
    ];
    install_linters();
    with_claude(json!({ "turns": turns, "side": build_text_turn("ok", 0.1) }), |host| {
        let config = format!(
            "[agent]\ngates = ['test -s greeting.txt']\n[merge]\nenabled = true\n[queue]\nbase = '{BASE}'\n[ci]\nreruns = 0"
        );
        let fixture = SimulatorFixture::from_host(host, &config);
        let files = json!({ ".github/pull_request_template.md": TEMPLATE });
        fixture
            .call_control_api("commit", json!({ "branch": BASE, "files": files, "message": "docs: add a template" }));

        fixture.add_comment("owner", 1, "/loop plan");
        assert_eq!(fixture.run_full_tick(), "action=plan issue=1");
        assert_contains_all(&fixture.get_comments(1).concat(), &["Put the greeting in a text file."]);
        fixture.add_comment("owner", 1, "/loop go");

        assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
        let last_request = read_model_requests().pop().unwrap().to_string();
        assert_contains_all(
            &last_request,
            &["What changes, and why?", "docs: add a template", "in a text file", "loop-result.json"],
        );

        assert_contains_all(&run_lint_check(&fixture), &["Add a greeting", "type-empty"]);
        assert_eq!(fixture.run_full_tick(), "action=ci-fix pr=2");
        assert_eq!(run_lint_check(&fixture), "");

        let comments = [json!({ "path": "greeting.txt", "line": 1, "body": "Too curt." })];
        let review = json!({ "event": "REQUEST_CHANGES", "body": "Nearly.", "comments": comments });
        fixture.call_repo_api("owner", "POST pulls/2/reviews", review);
        assert_eq!(fixture.run_full_tick(), "action=feedback pr=2");
        assert_eq!(run_lint_check(&fixture), "");
        let subjects = fixture.host.run_remote_git(&format!("log --reverse --format=%s {BASE}..loop/issue-1"));
        assert_eq!(subjects, "feat: add a greeting\nchore: made the greeting friendlier");

        fixture.call_repo_api("owner", "POST pulls/2/reviews", json!({ "event": "APPROVE" }));
        for _ in 0..3 {
            fixture.run_full_tick();
        }
        let pull_request = fixture.fetch_item(PR);
        let (body, head) = (pull_request["body"].as_str().unwrap(), pull_request["head_sha"].as_str().unwrap());
        assert!(body.starts_with(revised_result["body"].as_str().unwrap()), "{body}");
        assert_contains_all(body, &["Closes #1", &format!("Passed on {}", &head[..7])]);
        assert_eq!((&pull_request["merged"], &fixture.fetch_item(1)["state"]), (&json!(true), &json!("closed")));
        assert_eq!(
            fixture.host.run_remote_git(&format!("diff --name-only main {BASE} -- greeting.txt")),
            "greeting.txt"
        );
    });
}
