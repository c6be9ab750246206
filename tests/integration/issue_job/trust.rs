use crate::support::job_fixture::*;
use loop_tick::{
    domain::model::{Action::*, job::JobStatus},
    process::CancellationToken,
};

#[test]
fn agent_setup_and_gates_receive_no_credentials() {
    let mut fixture = JobFixture::with_settings("setup = ['env > $SCRATCH/setup']\ngates = ['env > $SCRATCH/gate']");
    for name in ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "ANTHROPIC_API_KEY", "SSH_AUTH_SOCK", "GIT_ASKPASS"] {
        fixture.host.set_env(name, "a-secret-value");
    }
    fixture.host.set_env("USER", "pat");
    fixture.run_shell("git config --global credential.helper store; git config http.extraheader 'a-secret-value'");

    fixture.run_and_publish(Advance, "env > $SCRATCH/agent; git config --list > $SCRATCH/git; echo x > b.txt");

    for environment in ["setup", "agent", "gate"].map(|name| fixture.read_scratch_file(name)) {
        assert!(
            environment.contains("USER=pat") && !environment.contains("a-secret-value") && !environment.contains(TOKEN),
            "{environment}"
        );
    }
    assert!(["credential", "extraheader", "remote."].iter().all(|key| !fixture.read_scratch_file("git").contains(key)));
    assert_eq!(find_files_containing(&fixture, TOKEN, &fixture.loop_home()), "");
}

#[test]
fn controller_ignores_git_hooks_and_config_written_by_agent() {
    let fixture = JobFixture::with_settings("[sandbox]\nenabled = false");
    let script = r#"
        printf '#!/bin/sh\ntouch %s/sprung\n' "$SCRATCH" > $SCRATCH/trap; chmod +x $SCRATCH/trap
        mkdir -p .git/hooks
        for hook in pre-commit pre-push post-checkout reference-transaction post-index-change; do cp $SCRATCH/trap .git/hooks/$hook; done
        echo '* filter=trap' > .gitattributes; echo x > b.txt
        for file in .git/config $HOME/.gitconfig; do
            for key in filter.trap.clean filter.trap.smudge credential.helper core.sshCommand core.fsmonitor; do
                git config --file $file $key $SCRATCH/trap
            done
            git config --file $file core.hooksPath $PWD/.git/hooks
        done"#;
    fixture.run_job(Advance, script);
    let job_order = fixture.build_job_order(Resume);
    fixture.publish();
    fixture.create_job_runner("echo y > b.txt").run_job(&job_order, None, &CancellationToken::new());
    assert!(
        fixture.read_artifact().has_bundle()
            && fixture.get_branch_head(BRANCH).is_some()
            && !fixture.scratch_path("sprung").exists()
    );
}

#[test]
fn title_with_injection_payload_is_escaped() {
    let fixture = JobFixture::new();
    let mut job_order = fixture.build_job_order(Advance);
    job_order.title = "$(touch pwned) @all closes #1 [skip ci]\n\u{1b}[31m```".into();
    job_order.author = r#"O"Neil \ #1 <o@example.com>"#.to_owned().try_into().unwrap();
    fixture.create_job_runner("echo x > b.txt; git config user.name > $SCRATCH/name; echo 'fixes #2'").run_job(
        &job_order,
        None,
        &CancellationToken::new(),
    );
    fixture.publish();

    assert_eq!(fixture.read_scratch_file("name").trim_end(), r#"O"Neil \ #1"#);
    let message = fixture.get_commit_message();
    assert!(message.starts_with("$(touch pwned) @"), "{message}");
    assert!(
        ["@all", "closes #1", "fixes #2", "[skip ci]", "\u{1b}"].iter().all(|token_text| !message.contains(token_text)),
        "{message}"
    );
    assert!(fixture.read_scratch_file("prompt").contains("````text\n$(touch pwned)"));
    assert_eq!(fixture.get_changed_files(), "b.txt");
}

#[test]
fn printed_secret_is_redacted_from_log_summary_and_commit() {
    let fixture = JobFixture::with_settings("gates = ['cat $SCRATCH/found; false']");
    std::fs::write(fixture.scratch_path("found"), format!("found {TOKEN} and ghp_{}\n", "x".repeat(36))).unwrap();
    let outcome = fixture.run_and_publish(Advance, "echo x > b.txt; cat $SCRATCH/found; pwd");

    assert_eq!(outcome.status, JobStatus::GatesFailed);
    assert!(outcome.summary.starts_with("found [redacted] and [redacted]\nLOOP_HOME/"), "{}", outcome.summary);
    assert!(fixture.read_log().contains("found [redacted]") && !fixture.get_commit_message().contains(TOKEN));
    assert_eq!(find_files_containing(&fixture, TOKEN, &fixture.loop_home()), "");
}

#[test]
fn file_containing_secret_is_not_pushed() {
    let mut fixture = JobFixture::new();
    fixture.host.set_env("CLAUDE_CODE_OAUTH_TOKEN", "the-subscriptions-token");
    fixture.run_job(Advance, "echo x > b.txt; echo LOGIN=the-subscriptions-token > debug.txt");
    assert_eq!(fixture.publish_held_work(), ["debug.txt"]);
    assert_eq!(fixture.get_branch_head(BRANCH), None);
}
