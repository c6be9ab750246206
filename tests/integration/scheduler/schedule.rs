use std::fs;

use crate::support::{
    assertions::{assert_contains_all, assert_user_error},
    cli_fixture::CliFixture,
    doctor_output::DoctorOutput,
    github::LOOP_LOGIN,
    host::TestHost,
    stubs::{
        SPECIAL_CHAR_DIRECTORY, get_file_mode, install_stubs, read_stub_file, run_as_cron, with_special_char_paths,
        write_stub,
    },
};

const USER_CRONTAB: &str = "MAILTO=me\n# nightly\n0 3 * * * backup # loop-tick.acme.widgets-old";

#[test]
fn cron_line_runs_without_environment_from_special_char_path() {
    let mut fixture = CliFixture::with_healthy_setup("budget.daily_action_ceiling = 0");

    let cron_line = with_special_char_paths(&mut fixture.host, "schedule cron --save-secrets --no-check");
    let output = run_as_cron(&cron_line);

    assert!(
        output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(),
        "cron would send mail: {output:?}"
    );
    let log =
        fs::read_to_string(fixture.host.path(SPECIAL_CHAR_DIRECTORY).join("loop home/loop-tick.acme.widgets.log"))
            .unwrap();
    assert_contains_all(&log, &["action=none reason=daily-ceiling"]);
    assert!(cron_line.starts_with("*/5 * * * * ") && !cron_line.contains("token-"), "{cron_line}");
    assert_eq!(read_stub_file(&fixture.host, "crontab"), "");
}

#[test]
fn scheduled_tick_rejects_config_from_untrusted_branch() {
    let mut fixture =
        CliFixture::with_healthy_setup("budget.daily_action_ceiling = 0\nnotify.command = ['sh', './tell.sh']");
    fixture.host.write_file("tell.sh", "true");
    let commit = "git add -A && git -c user.name=me -c user.email=me@localhost commit -qm change";
    let run_shell =
        |fixture: &CliFixture, script: &str| drop(fixture.run(&format!("sh -c '{script}'")).assert_success());
    run_shell(&fixture, &format!("git checkout -qb trunk && {commit}"));
    fixture.run("loop schedule cron --install --save-secrets").assert_success();
    let log = fixture.host.loop_home().join("loop-tick.acme.widgets.log");
    let run_cron_tick = |fixture: &CliFixture| {
        run_as_cron(&read_stub_file(&fixture.host, "crontab"));
        let log_text = fs::read_to_string(&log).unwrap();
        fs::remove_file(&log).unwrap();
        log_text
    };

    run_shell(&fixture, &format!("git checkout -qb feature && touch widget && {commit}"));
    assert_contains_all(&run_cron_tick(&fixture), &["reason=daily-ceiling"]);

    fixture.take_request_log();
    run_shell(&fixture, &format!("git checkout -qb script && echo touch ran > tell.sh && {commit}"));
    assert_contains_all(&run_cron_tick(&fixture), &["has left trunk", "another tell.sh"]);
    run_shell(&fixture, "git checkout -qb theirs trunk");
    fixture.write_config("[agent]\nkind = 'command'\ncommand = ['true']");
    run_shell(&fixture, commit);
    assert_contains_all(&run_cron_tick(&fixture), &["another .github/loop.toml", "switch back to trunk"]);
    assert!(fixture.take_request_log().is_empty() && !fixture.host.project_directory().join("ran").exists());
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("scheduler needs-human", "has left trunk");

    run_shell(
        &fixture,
        "git checkout -q feature && git update-ref refs/remotes/origin/HEAD trunk && git branch -qD trunk",
    );
    assert_contains_all(&run_cron_tick(&fixture), &["reason=daily-ceiling"]);
}

#[test]
fn install_without_token_requires_save_secrets() {
    let fixture = CliFixture::with_healthy_setup("");

    let output = fixture.run("loop schedule cron --install");
    assert_eq!(output.exit_code, Some(1));
    assert_contains_all(
        &output.stderr,
        &["there is no GitHub token", "GH_TOKEN", "--save-secrets", "nothing was installed"],
    );
    assert_eq!(read_stub_file(&fixture.host, "crontab"), "");

    assert_contains_all(
        &fixture.run("loop schedule cron --install --save-secrets").assert_success().stdout,
        &["acme/widgets", "every 5 minutes"],
    );
    assert_eq!(get_file_mode(&fixture.host.loop_home().join("env")), 0o600);
    assert_eq!(read_stub_file(&fixture.host, "crontab").lines().count(), 1);
    assert_eq!(fixture.take_write_names(), [""; 0]);
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("scheduler pass", "cron, every 5m");
}

#[test]
fn saved_secrets_round_trip_and_preserve_existing_values() {
    let mut host = TestHost::new();
    let secret = "a \"b\" 'c' $HOME \\n #x\nsecond line";
    host.write_config(
        "agent.env = ['DB_PASSWORD']\nnotify.command = ['sh', '-c', 'printf %s \"$DB_PASSWORD\" > seen']",
    );
    host.write_file("../loop-home/env", "# mine\r\nCLAUDE_CODE_OAUTH_TOKEN=the-bots");
    host.run("chmod 600 ../loop-home/env").assert_success();
    let proxy = "http://me:hunter2hunter2@127.0.0.1:9";
    let variables = [
        ("DB_PASSWORD", secret),
        ("CLAUDE_CODE_OAUTH_TOKEN", "my-own"),
        ("ANTHROPIC_API_KEY", "stray"),
        ("HTTPS_PROXY", proxy),
    ];
    variables.into_iter().for_each(|(name, value)| host.set_env(name, value));

    let output = host.run("loop schedule cron --save-secrets --no-check").assert_success();

    let saved = fs::read_to_string(host.loop_home().join("env")).unwrap();
    assert!(saved.starts_with("# mine\r\nCLAUDE_CODE_OAUTH_TOKEN=the-bots\n") && saved.contains(proxy), "{saved}");
    assert!(!saved.contains("my-own") && !saved.contains("stray") && !format!("{output:?}").contains("hunter2"));
    host.unset_env("DB_PASSWORD");
    write_stub(&host, "claude", "exit 1");
    host.run("loop doctor --notify");
    assert_eq!(fs::read_to_string(host.project_directory().join("seen")).unwrap(), secret);
}

#[test]
fn crontab_has_one_line_per_repository_and_preserves_other_lines() {
    let fixture = CliFixture::with_healthy_setup("");
    fs::write(fixture.host.path("tmp/crontab"), USER_CRONTAB).unwrap();

    for options in ["", "--every 1h --repo acme/gadgets", "--every 10m --repo Acme/Widgets"] {
        fixture.run(&format!("loop schedule cron --install --no-check {options}")).assert_success();
    }
    let crontab = read_stub_file(&fixture.host, "crontab");
    let loop_entries: Vec<_> =
        crontab.lines().skip(3).map(|line| (&line[..5], line.rsplit(' ').next().unwrap())).collect();
    assert_eq!(loop_entries, [("0 * *", "loop-tick.acme.gadgets"), ("*/10 ", "loop-tick.acme.widgets")]);

    fixture.host.write_config("this is no longer valid");
    assert_contains_all(&fixture.run("loop schedule cron --remove").assert_success().stdout, &["Removed"]);
    assert_contains_all(&fixture.run("loop schedule cron --remove").assert_success().stdout, &["no entry"]);
    fixture.run("loop schedule cron --remove --repo acme/gadgets").assert_success();
    assert_eq!(read_stub_file(&fixture.host, "crontab"), format!("{USER_CRONTAB}\n"));
}

#[test]
fn unreadable_crontab_is_not_replaced() {
    let fixture = CliFixture::with_healthy_setup("");
    fs::write(fixture.host.path("tmp/crontab"), USER_CRONTAB).unwrap();
    fs::write(fixture.host.path("tmp/crontab.broken"), "").unwrap();

    let output = fixture.run("loop schedule cron --install --no-check");

    assert_eq!(output.exit_code, Some(1));
    assert_contains_all(&output.stderr, &["cannot read the spool"]);
    assert_eq!(read_stub_file(&fixture.host, "crontab"), USER_CRONTAB);
}

#[test]
fn overlong_cron_path_keeps_required_directories() {
    let mut host = TestHost::new();
    host.write_config("agent.gates = ['cd web && FAST=1 tool7 test']");
    let directories: Vec<_> =
        (0..40).map(|n| host.write_file(format!("../tools-{n}-of-many/tool{n}"), "").with_file_name("")).collect();
    host.set_env("PATH", std::env::join_paths(directories.iter().chain([&host.path("bin")])).unwrap());

    let cron_line = host.run("loop schedule cron --no-check").assert_success().stdout;

    assert_contains_all(&cron_line, &["tools-7-of", "/bin:", "/usr/bin"]);
    assert!(cron_line.len() < 1000 && !cron_line.contains("tools-8-of"), "{cron_line}");
    assert_contains_all(&host.run("loop schedule systemd --no-check").assert_success().stdout, &["tools-8-of"]);
    for interval in ["30s", "90s", "2h", "5", "soon"] {
        assert_user_error(host.run(&format!("loop schedule cron --every {interval}")), &["from 1m to 1h"]);
    }
}

#[test]
fn systemd_timer_removal_does_not_stop_running_tick() {
    let fixture = CliFixture::with_healthy_setup("");
    let units = fixture.host.path("home/.config/systemd/user");

    assert_contains_all(
        &fixture.run("loop schedule systemd --install --save-secrets").assert_success().stdout,
        &["enable-linger"],
    );
    let service = fs::read_to_string(units.join("loop-tick.acme.widgets.service")).unwrap();
    assert_contains_all(
        &service,
        &["\nKillMode=process\n", "\"--repo\" \"acme/widgets\" \"--trusted-ref\" \"refs/heads/"],
    );
    assert!(!service.contains("token-"));
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("scheduler pass", "systemd");

    fixture.run("loop schedule systemd --remove").assert_success();
    let calls = read_stub_file(&fixture.host, "systemctl");
    assert_contains_all(
        &calls,
        &["--user enable loop-tick.acme.widgets.timer", "--user disable --now loop-tick.acme.widgets.timer"],
    );
    assert!(!calls.contains(".service"), "{calls}");
    assert_eq!(fs::read_dir(units).unwrap().count(), 0);
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("scheduler warn", "none");
}

#[test]
fn launchd_removal_is_rejected_while_tick_is_running() {
    let fixture = CliFixture::with_healthy_setup("");
    let plist = fixture.host.path("home/Library/LaunchAgents/loop-tick.acme.widgets.plist");
    fixture.run("loop schedule launchd --install --no-check").assert_success();
    assert_contains_all(
        &fs::read_to_string(&plist).unwrap().replace(['\n', '\t'], ""),
        &["<key>AbandonProcessGroup</key><true/>", "<integer>300</integer>"],
    );

    fs::write(fixture.host.path("tmp/loaded"), "state = running").unwrap();
    assert_user_error(fixture.run("loop schedule launchd --remove"), &["a tick is running"]);
    assert!(plist.exists() && !read_stub_file(&fixture.host, "launchctl").contains("bootout"));

    fs::write(fixture.host.path("tmp/loaded"), "state = not running").unwrap();
    fixture.run("loop schedule launchd --remove").assert_success();
    assert!(!plist.exists() && read_stub_file(&fixture.host, "launchctl").ends_with("bootout\n"));
}

#[test]
fn doctor_detects_missing_token_missed_ticks_and_removed_entry() {
    let mut fixture = CliFixture::with_healthy_setup("");
    fixture.host.set_env("LOOP_NOW", "2027-01-04T09:00:00Z");
    fixture.run("loop schedule cron --install --no-check").assert_success();
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("scheduler needs-human", "token under cron");

    fixture.run("loop schedule cron --install --no-check --save-secrets").assert_success();
    fixture.host.set_env("LOOP_NOW", "2027-01-04T10:00:30Z");
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("scheduler warn", "no tick for 1h").assert_no_blockers();

    fs::write(fixture.host.path("tmp/crontab"), format!("# {}", read_stub_file(&fixture.host, "crontab"))).unwrap();
    DoctorOutput::run_doctor(&fixture.host, "").assert_finding("scheduler needs-human", "cron no longer runs");
}

#[test]
fn entry_without_github_serves_overnight_runs_and_logs_nothing_when_idle() {
    let host = TestHost::new();
    install_stubs(&host);
    host.write_config("[agent]\nkind = 'command'\ncommand = ['true']");

    assert_contains_all(&host.run("loop schedule cron --install").assert_success().stdout, &["overnight runs"]);

    assert!(run_as_cron(&read_stub_file(&host, "crontab")).status.success());
    assert_eq!(fs::read_to_string(host.loop_home().join("loop-tick.overnight.log")).unwrap(), "");
    DoctorOutput::run_doctor(&host, "")
        .assert_finding("github pass", "only overnight runs")
        .assert_finding("scheduler pass", "cron")
        .assert_no_blockers();
}

#[test]
fn no_github_flag_ignores_checkout_repository() {
    let fixture = CliFixture::with_healthy_setup("");

    assert_contains_all(
        &fixture.run("loop schedule cron --install --no-github").assert_success().stdout,
        &["cron --no-github --remove"],
    );
    DoctorOutput::run_doctor(&fixture.host, "--no-github")
        .assert_finding("scheduler pass", "cron")
        .assert_no_blockers();
    assert_contains_all(
        &fixture.run("loop schedule cron --no-github --remove").assert_success().stdout,
        &["Removed loop-tick.overnight"],
    );

    assert_eq!(fixture.take_request_names(), [""; 0]);
}

#[test]
fn gh_keychain_token_warns_until_saved() {
    let mut fixture = CliFixture::with_healthy_setup("");
    fixture.host.unset_env("GH_TOKEN");
    write_stub(&fixture.host, "gh", &format!("echo token-{LOOP_LOGIN}"));

    assert_contains_all(
        &fixture.run("loop schedule cron --install").assert_success().stderr,
        &["keychain may be locked"],
    );

    let output = fixture.run("loop schedule cron --install --save-secrets").assert_success();
    assert!(output.stderr.contains("Saved GH_TOKEN") && !output.stderr.contains("keychain"), "{output:?}");
}
