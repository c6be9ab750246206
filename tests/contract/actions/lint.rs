//! `actionlint`, with `shellcheck`, on every workflow.

use super::expression::parse_yaml;
use crate::support::host::{TestHost, find_program};

fn run_actionlint(host: &TestHost) {
    let (actionlint, shellcheck) = (find_program("actionlint"), find_program("shellcheck"));
    let output =
        host.run(&format!("{} -verbose -shellcheck {}", actionlint.display(), shellcheck.display())).assert_success();
    assert!(output.stderr.contains("Found 0 errors in"), "{output:?}");
}

#[test]
fn project_workflows_and_action_script_pass_lint() {
    let host = TestHost::new();
    host.run("git init -q").assert_success();
    host.run(&format!("cp -R {}/.github .", env!("CARGO_MANIFEST_DIR"))).assert_success();
    run_actionlint(&host);
    let action = parse_yaml(include_str!("../../../.github/actions/loop-tick/action.yml"));
    let script = format!("set -e\n{}", action["runs"]["steps"][0]["run"].as_str().unwrap());
    host.run_with_stdin(&format!("{} --shell bash --severity warning -", find_program("shellcheck").display()), script)
        .assert_success();
}

#[test]
fn generated_workflows_pass_lint_for_all_options() {
    let special_char_config =
        "[queue]\nlabel = \"it's: #1 \\\"go\\\" \\\\\"\nbranch_prefix = 'bot/x_'\n[notify]\nwebhook_env = 'HOOK'";
    for (flags, config) in [
        ("", ""),
        ("--every 5m --action-repo acme/tools", "[agent]\nbilling = 'api'\nenv = ['NPM_TOKEN']"),
        ("--every 1d --build-from https://example.com/x.git --runs-on macos-latest", special_char_config),
        ("", "[agent]\nkind = 'codex'\nbilling = 'api'\nprice = { input = 1, output = 8 }"),
        ("--every 6h --config 'my loop.toml'", ""),
    ] {
        let host = TestHost::new();
        host.run("git init -q").assert_success();
        host.write_config(config);
        host.write_file("my loop.toml", "[agent]\nkind = 'command'\ncommand = ['aider']");
        host.run(&format!("loop schedule actions {flags}")).assert_success();
        run_actionlint(&host);
    }
}
