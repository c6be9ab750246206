use std::fs;

use loop_tick::domain::config::{Billing, Config, ConfigFormat, ConfigSource, parse};

use crate::support::{
    assertions::{assert_contains_all, assert_user_error},
    host::TestHost,
    stubs::write_stub,
};

fn parse_config(format: ConfigFormat, text: &str) -> Config {
    parse(&[ConfigSource { name: "file".into(), format, text: text.into() }]).unwrap()
}

fn run_init_and_read_config(host: &TestHost) -> Config {
    host.run("loop init").assert_success();
    let file = host.project_directory().join(".github/loop.toml");
    let text = fs::read_to_string(&file).unwrap();
    fs::remove_file(file).unwrap();
    parse_config(ConfigFormat::Toml, &text)
}

#[test]
fn setup_and_gates_are_detected_from_project_files() {
    let scripts = "\u{feff}{\"scripts\": {\"test\": \"vitest\",\r\n \"lint\": \"eslint .\", \"deploy\": \"x\"}}";
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    let projects: [(&[(&str, &str)], &str); 8] = [
        (&[("Cargo.toml", ""), ("Makefile", "test:\n")], " | cargo test --workspace"),
        (
            &[("package.json", scripts), ("pnpm-lock.yaml", "")],
            "pnpm install --frozen-lockfile | pnpm run lint; pnpm run test",
        ),
        (
            &[("package.json", placeholder), ("package-lock.json", ""), ("Makefile", "check: all\n")],
            "npm ci | make check",
        ),
        (
            &[("pyproject.toml", "[tool.pytest]"), ("uv.lock", ""), ("go.mod", "")],
            "uv sync --locked | go test ./...; uv run pytest",
        ),
        (&[(".pre-commit-config.yaml", ""), ("Makefile", "test:\n")], " | make test; pre-commit run --all-files"),
        (
            &[
                (
                    "pyproject.toml",
                    "project.optional-dependencies.tests = ['pytest']\ndependency-groups.dev = ['a>=1']",
                ),
                ("requirements.txt", ""),
            ],
            "python3 -m venv .venv && echo '*' > .venv/.gitignore; \
             .venv/bin/pip install -e '.[tests]' -r requirements.txt 'a>=1' pytest | .venv/bin/python -m pytest",
        ),
        (&[("mvnw", ""), ("pom.xml", "")], " | ./mvnw -B verify"),
        (&[("Makefile", "test := 1\nunit-test:\n"), ("package.json", "{")], " | "),
    ];
    for (files, expected) in projects {
        let host = TestHost::new();
        files.iter().for_each(|(name, text)| drop(host.write_file(name, text)));
        let agent = run_init_and_read_config(&host).agent;
        assert_eq!(format!("{} | {}", agent.setup.join("; "), agent.gates.join("; ")), expected);
    }
}

#[test]
fn legacy_gates_file_settings_are_preserved() {
    let host = TestHost::new();
    let gates = r#"{"gates": {"install": "make 'deps'", "lint": "", "test": "echo \"a # b\"\nmake test", "coverage": 80},
        "budget": {"stop_after_days": 0.5, "daily_action_ceiling": 0, "daily_usd": 2.5, "timezone": "europe/madrid",
                   "per_run_usd": null, "worker_model": "sonnet"}}"#;
    host.write_file(".claude/gates.json", gates);
    host.write_file("Cargo.toml", "");

    let (legacy_config, generated_config) = (parse_config(ConfigFormat::Gates, gates), run_init_and_read_config(&host));

    assert_eq!((&generated_config.budget, &generated_config.queue), (&legacy_config.budget, &legacy_config.queue));
    assert_eq!(&*generated_config.queue.branch_prefix, "feat/issue-");
    assert_eq!(
        [generated_config.agent.setup, generated_config.agent.gates],
        [["make 'deps'"], ["echo \"a # b\"\nmake test"]]
    );

    host.write_file(".claude/gates.json", r#"{"budget": {"daily_action_ceiling": "many"}}"#);
    assert_user_error(host.run("loop init"), &["gates.json", "daily_action_ceiling"]);
    assert!(!host.project_directory().join(".github/loop.toml").exists());
}

#[test]
fn api_billing_is_selected_only_with_key_and_no_login() {
    let mut host = TestHost::new();
    write_stub(&host, "claude", r#"echo '{"loggedIn": false}'"#);
    assert_eq!(run_init_and_read_config(&host).agent.billing, Billing::Subscription);

    host.set_env("ANTHROPIC_API_KEY", "sk-ant-something");
    assert_eq!(run_init_and_read_config(&host).agent.billing, Billing::Api);

    write_stub(&host, "claude", r#"echo '{"loggedIn": true}'"#);
    assert_eq!(run_init_and_read_config(&host).agent.billing, Billing::Subscription);
}

#[test]
fn init_prints_next_steps_and_never_overwrites() {
    let host = TestHost::new();
    host.write_file("package.json", r#"{"scripts": {},}"#);
    let output = host.run("loop init --repo acme/widgets").assert_success();
    assert_contains_all(&output.stderr, &["package.json: trailing comma"]);
    assert_contains_all(&output.stdout, &["no tests were found", "loop doctor", "loop arm"]);

    host.write_config("not even valid");
    assert_contains_all(&host.run("loop init").assert_success().stdout, &["is left as it is"]);
    assert_eq!(fs::read_to_string(host.project_directory().join(".github/loop.toml")).unwrap(), "not even valid");
}

#[test]
fn base_is_detected_from_contribution_guide_or_active_integration_branch() {
    for (guide, develop_year, expected_base) in [
        ("", 2027, Some("develop")),
        ("", 2020, None),
        ("\u{feff}Open pull requests\r\nagainst the `next` branch.\r\n", 2027, Some("next")),
        ("Do not send PRs to `main`. PRs should target **next**.", 2020, Some("next")),
        ("Send pull requests to `main`.", 2027, None),
        ("Send PRs to `next`. Send PRs with a fix to `develop`.", 2027, None),
        ("Open pull requests against `missing`.", 2020, None),
    ] {
        let host = TestHost::new();
        host.write_file("CONTRIBUTING.md", guide);
        host.create_repository();
        for (branch, year) in [("main", 2026), ("next", 2025), ("develop", develop_year)] {
            host.run_shell(&format!(
                "GIT_COMMITTER_DATE={year}-01-01T00:00:00Z git commit -q --allow-empty -m change
                 git update-ref refs/remotes/origin/{branch} HEAD"
            ));
        }
        assert_eq!(run_init_and_read_config(&host).queue.base.as_deref(), expected_base, "{guide:?} {develop_year}");
    }
}
