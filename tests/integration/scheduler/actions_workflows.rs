//! `loop schedule actions`.

use crate::support::{assertions::assert_user_error, host::TestHost};

const TICK_WORKFLOW_PATH: &str = ".github/workflows/loop-tick.yml";

#[test]
fn schedule_reports_cost_and_ci_token_limitation() {
    let host = TestHost::new();
    let stdout = host.run("loop schedule actions --every 5m").assert_success().stdout;
    let expected_parts = ["8640 minutes", "$51.84", "GITHUB_TOKEN start no CI", "CLAUDE_CODE_OAUTH_TOKEN"];
    assert!(expected_parts.iter().all(|part| stdout.contains(part)), "{stdout}");
    assert!(host.read_file(TICK_WORKFLOW_PATH).contains("cron: \"2-59/5 * * * *\""));
}

#[test]
fn regeneration_preserves_custom_steps_and_requires_force_for_other_edits() {
    let host = TestHost::new();
    host.run("loop schedule actions").assert_success();
    let steps = "      - run: echo ${{ github.sha }} {% raw %}\n      # <<<";
    let edited =
        format!("\u{feff}{}", host.read_file(TICK_WORKFLOW_PATH).replace("      # <<<", steps).replace('\n', "\r\n"));
    host.write_file(TICK_WORKFLOW_PATH, &edited);
    assert!(!host.run("loop schedule actions").assert_success().stdout.contains("Wrote"));

    let rejected_output = host.run("loop schedule actions --every 1h --runs-on macos-latest");
    assert!(rejected_output.exit_code == Some(2) && rejected_output.stderr.contains("--force"), "{rejected_output:?}");
    assert_eq!(host.read_file(TICK_WORKFLOW_PATH), edited);
    host.run("loop schedule actions --every 1h --force").assert_success();
    assert!([steps, "cron: \"7 * * * *\""].iter().all(|part| host.read_file(TICK_WORKFLOW_PATH).contains(part)));
}

#[test]
fn action_repo_flag_selects_remote_action() {
    let host = TestHost::new();
    host.run("loop schedule actions --action-repo acme/tools").assert_success();
    let uses = concat!("uses: acme/tools/.github/actions/loop-tick@v", env!("CARGO_PKG_VERSION"));
    assert!(
        host.read_file(TICK_WORKFLOW_PATH).contains(uses) && !host.project_directory().join(".github/actions").exists()
    );
}

#[test]
fn work_job_gets_agent_secrets_and_no_github_credential() {
    let host = TestHost::new();
    host.write_config(
        "[agent]\nbilling = 'api'\nenv = ['NPM_TOKEN', 'GH_TOKEN', 'LOOP_GITHUB_TOKEN', 'AWS_*', 'PATH']",
    );
    let workflow = host.run("loop schedule actions --print").assert_success().stdout;
    let work_job = workflow.split_once("\n  work:").unwrap().1.split_once("\n  finish:").unwrap().0;
    let secrets: Vec<_> = work_job.split("secrets.").skip(1).filter_map(|suffix| suffix.split(' ').next()).collect();
    assert_eq!(secrets, ["ANTHROPIC_API_KEY", "NPM_TOKEN"]);
    // Only the action that downloads a kept artifact is given the read-only token, as an input.
    let token_steps: Vec<_> = work_job.split("\n      - ").filter(|step| step.contains("github.token")).collect();
    assert!(
        matches!(token_steps[..], [step] if step.contains("uses: actions/download-artifact") && !step.contains("env:"))
            && !work_job.contains(": write")
            && !host.project_directory().join(TICK_WORKFLOW_PATH).exists()
    );
}

#[test]
fn invalid_options_are_rejected_without_writing_files() {
    let host = TestHost::new();
    host.write_file("../outside.toml", "");
    for (flags, config, cause) in [
        ("--every 1m", "", "5m or more"),
        ("--every 45m", "", "evenly"),
        ("--every 0s", "", "5m or more"),
        ("--build-from https://me:word@example.com/x", "", "without credentials"),
        ("--config ../outside.toml", "", "outside the repository"),
        ("", "[queue]\nlabel = '${{ secrets.X }}'", "queue.label"),
        ("", "[notify]\nwebhook_env = 'GITHUB_HOOK'", "notify.webhook_env"),
    ] {
        host.write_config(config);
        let output = host.run(&format!("loop schedule actions {flags}"));
        assert!(output.exit_code == Some(2) && output.stderr.contains(cause), "{flags}: {output:?}");
    }
    assert!(!host.project_directory().join(".github/workflows").exists());
}

#[test]
fn enterprise_server_is_rejected_without_writing_files() {
    let host = TestHost::new();
    host.run("git init -q").assert_success();
    host.run("git remote add origin git@git.example:acme/widgets.git").assert_success();
    for command in ["loop schedule actions", "loop schedule actions --print"] {
        assert_user_error(host.run(command), &["git.example is GitHub Enterprise Server", "loop schedule systemd"]);
    }
    assert!(!host.project_directory().join(".github/workflows").exists());

    host.run("git remote set-url origin https://acme.ghe.com/acme/widgets.git").assert_success();
    host.run("loop schedule actions").assert_success();
}

#[test]
fn decide_job_may_read_workflow_runs_and_rerun_jobs() {
    let workflow = TestHost::new().run("loop schedule actions --print").assert_success().stdout;
    let decide_job = workflow.split_once("\n  decide:").unwrap().1.split_once("\n    outputs:").unwrap().0;
    assert!(
        decide_job.contains("\n      checks: read") && decide_job.contains("\n      actions: write"),
        "{decide_job}"
    );
}
