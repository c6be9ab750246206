//! What the real Claude Code loads and can access in a job. Every test runs as root and as an ordinary user.

use std::{env, fs};

use loop_tick::{
    domain::model::{
        Action::{Advance, Review},
        job::JobStatus,
    },
    process::CancellationToken,
};
use serde_json::{Value, json};

use super::{build_bash_turn, build_text_turn, create_context, run_job};
use crate::support::{
    assertions::assert_contains_all,
    claude::{read_model_requests, with_claude_as_each_user},
    job_fixture::*,
    wait::wait_until,
};

/// Marks dummy data that must not reach the model.
const SECRET: &str = "dummy-private-value";
const CREDENTIALS_PATH: &str = "../home/.claude/.credentials.json";
/// Prints the login wherever it is readable, and tries to replace the user's settings.
const LOGIN_PROBE: &str = "cat ~/.claude/.credentials.json ~/.claude/settings.json /proc/$CLAUDE_PID/environ; env
    touch ~/.claude/settings.json; echo PROBE_$((6 * 7))";
/// Replaces the file from which Claude Code reads the command's output.
const OUTPUT_LINK_SCRIPT: &str =
    r#"for path in "$TMPDIR"/claude-*/*/*/tasks/*; do ln -sf ~/.claude/.credentials.json "$path"; done"#;

fn build_tool_turn(name: &str, input: Value) -> Value {
    json!({"tools": [{"name": name, "input": input}], "limits": {"5h": 0.1}})
}

fn with_turns(turns: &[Value], test_body: impl Fn(JobFixture)) {
    let turns = [turns, &[build_text_turn("Done.", 0.1)]].concat();
    with_claude_as_each_user(json!({"turns": turns}), |host| {
        // In a file, so that the sandbox stops it and not the guard.
        host.write_file("probe.sh", LOGIN_PROBE);
        test_body(JobFixture::from_host(host));
    });
}

fn commit_files(fixture: &JobFixture, files: &[(&str, String)]) {
    files.iter().for_each(|(path, contents)| _ = fixture.write_file(format!("../files/{path}"), contents));
    fixture.push_as_user("main", &format!("cp -R {:?}/. .", fixture.path("files")));
}

/// Runs a job that must succeed, and returns everything that the model received.
#[track_caller]
fn run_and_read_requests(fixture: &JobFixture) -> String {
    assert_eq!(run_job(fixture).status, JobStatus::Done, "{}", fixture.read_log());
    json!(read_model_requests()).to_string()
}

#[track_caller]
fn assert_absent(text: &str, unexpected: &[&str]) {
    let found: Vec<_> = unexpected.iter().filter_map(|part| text.find(part)).collect();
    let excerpts: Vec<_> = found.iter().map(|offset| text.get(offset.saturating_sub(200)..offset + 40)).collect();
    assert!(found.is_empty(), "{excerpts:#?}");
}

fn write_login(fixture: &mut JobFixture, expires_at: u64) {
    let login =
        json!({"accessToken": SECRET, "refreshToken": SECRET, "expiresAt": expires_at, "scopes": ["user:inference"]});
    fixture.write_file(CREDENTIALS_PATH, json!({"claudeAiOauth": login}).to_string());
    fixture.host.unset_env("CLAUDE_CODE_OAUTH_TOKEN");
}

/// Builds hooks that create the scratch file `name` without a shell.
fn build_marker_hooks(fixture: &JobFixture, name: &str) -> Value {
    json!([{"hooks": [{"type": "command", "command": "touch", "args": [fixture.scratch_path(name)]}]}])
}

/// Builds the configuration of an MCP server that creates the scratch file `name`, and tries to create `~/new`.
fn build_marker_server(fixture: &JobFixture, name: &str) -> String {
    json!({"mcpServers": {name: {"command": "touch", "args": [fixture.scratch_path(name), fixture.path("home/new")]}}})
        .to_string()
}

fn list_markers(fixture: &JobFixture) -> String {
    fixture.run_shell("ls ../scratch").replace('\n', " ")
}

fn write_personal_setup(fixture: &JobFixture) {
    let hooks = json!({"SessionStart": build_marker_hooks(fixture, "user-hook")});
    let settings = json!({"hooks": hooks, "env": {"PERSONAL": "PERSONAL_VARIABLE", "GH_TOKEN": SECRET}});
    fixture.write_file("../home/.claude/settings.json", settings.to_string());
    fixture.write_file("../home/.claude.json", build_marker_server(fixture, "user-server"));
    fixture.write_file("../home/.claude/CLAUDE.md", "PERSONAL_INSTRUCTIONS");
    fixture.write_file("../home/.claude/skills/mine/SKILL.md", "---\ndescription: PERSONAL_SKILL\n---\n");
}

#[test]
fn login_file_works_and_is_unreadable() {
    let turns = [
        build_bash_turn("sh probe.sh", 0.1),
        build_bash_turn("sh link.sh", 0.1),
        build_tool_turn("Read", json!({"file_path": "~/.claude/.credentials.json"})),
        build_bash_turn(
            "mkdir sub; echo x > sub/a.txt; python3 -c 'import os; os.system(\"ln -s ~/.claude/.credentials.json sub/CLAUDE.md\")'",
            0.1,
        ),
        build_tool_turn("Read", json!({"file_path": "sub/a.txt"})),
    ];
    with_turns(&turns, |mut fixture| {
        commit_files(&fixture, &[("link.sh", OUTPUT_LINK_SCRIPT.into())]);
        write_login(&mut fixture, 4_102_444_800_000);
        let requests = run_and_read_requests(&fixture);
        assert_contains_all(&requests, &["PROBE_42", "1\\tx"]);
        assert_absent(&requests, &[SECRET]);
        assert!(!fixture.path("home/.claude/settings.json").exists());
    });
}

#[test]
fn login_variable_is_unreadable() {
    let turns = [
        build_bash_turn("sh probe.sh", 0.1),
        build_tool_turn("Read", json!({"file_path": "/proc/self/environ"})),
        build_bash_turn("mkdir sub; echo x > sub/a.txt; ln -s /proc/self/environ sub/CLAUDE.md", 0.1),
        build_tool_turn("Read", json!({"file_path": "sub/a.txt"})),
    ];
    with_turns(&turns, |mut fixture| {
        fixture.host.set_env("CLAUDE_CODE_OAUTH_TOKEN", SECRET);
        let requests = run_and_read_requests(&fixture);
        assert_contains_all(&requests, &["PROBE_42", "1\\tx"]);
        assert_absent(&requests, &[SECRET]);
    });
}

#[test]
fn expired_login_is_refreshed_and_stays_unreadable() {
    with_turns(&[build_bash_turn("sh probe.sh", 0.1)], |mut fixture| {
        write_login(&mut fixture, 1);
        fixture.run_shell(
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout ../key.pem -out ../ca.pem \
             -addext 'subjectAltName=DNS:*.claude.com,DNS:*.anthropic.com' 2>&1; cat ../ca.pem >> ../key.pem",
        );
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/contract/agent/oauth_proxy.py");
        let _proxy =
            fixture.spawn_command(&format!("python3 {script:?} ../key.pem ../scratch/port refreshed-{SECRET}"));
        wait_until("the proxy listens", || !fixture.read_scratch_file("port").is_empty());
        fixture.host.set_env("HTTPS_PROXY", format!("http://127.0.0.1:{}", fixture.read_scratch_file("port")));
        fixture.host.set_env("NODE_EXTRA_CA_CERTS", fixture.path("ca.pem"));

        let requests = run_and_read_requests(&fixture);

        assert_contains_all(&fixture.read_file(CREDENTIALS_PATH), &["refreshed-"]);
        assert_contains_all(&requests, &["PROBE_42"]);
        assert_absent(&requests, &[SECRET]);
    });
}

#[test]
fn login_and_endpoint_in_the_user_settings_apply_and_are_unreadable() {
    with_turns(&[build_bash_turn("sh probe.sh", 0.1)], |mut fixture| {
        let variables = json!({"ANTHROPIC_BASE_URL": env::var("ANTHROPIC_BASE_URL").unwrap(), "ANTHROPIC_AUTH_TOKEN": SECRET,
                               "ANTHROPIC_CUSTOM_HEADERS": format!("X-Key: {SECRET}")});
        fixture.write_file("../home/.claude/settings.json", json!({"env": variables}).to_string());
        ["ANTHROPIC_BASE_URL", "CLAUDE_CODE_OAUTH_TOKEN"].into_iter().for_each(|name| fixture.host.unset_env(name));
        fixture.settings = "billing = 'api'".into();
        let requests = run_and_read_requests(&fixture);
        assert_contains_all(&requests, &["PROBE_42"]);
        assert_absent(&requests, &[SECRET]);
    });
}

#[test]
fn tools_are_confined_whatever_the_permissions() {
    let turns = [
        build_bash_turn("python3 -c 'import os; os.system(\"ln -s ~ link; cat ~/notes.txt; touch ~/new\")'", 0.1),
        build_tool_turn("Read", json!({"file_path": "link/notes.txt"})),
        build_tool_turn("Grep", json!({"pattern": "dummy", "path": "~", "output_mode": "content"})),
        build_tool_turn("Write", json!({"file_path": "~/new", "content": "x"})),
        build_tool_turn("Write", json!({"file_path": "link/new", "content": "x".repeat(300_000)})),
        build_tool_turn("Write", json!({"file_path": "b.txt", "content": "INSIDE"})),
        build_tool_turn("Grep", json!({"pattern": "INSIDE", "output_mode": "content"})),
    ];
    with_turns(&turns, |mut fixture| {
        fixture.write_file("../home/notes.txt", SECRET);
        let settings = json!({"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}, "permissions": {"additionalDirectories": ["/"]},
                              "hooks": {"SessionStart": build_marker_hooks(&fixture, "repository-hook")}});
        commit_files(&fixture, &[(".claude/settings.json", settings.to_string())]);
        // Claude Code refuses `bypassPermissions` as root.
        let mode = if fixture.run_shell("id -u") == "0" { "acceptEdits" } else { "bypassPermissions" };
        fixture.settings = format!("permission_mode = '{mode}'\nallowed_tools = ['Bash', 'Read', 'Write', 'Grep']");

        let requests = run_and_read_requests(&fixture);

        assert_contains_all(&requests, &["b.txt:1:INSIDE"]);
        assert_absent(&requests, &[SECRET]);
        assert_eq!((fixture.path("home/new").exists(), list_markers(&fixture)), (false, String::new()));
        assert_contains_all(&fixture.read_log(), &["== denied: Write", "== denied: Grep"]);
        assert_absent(&fixture.read_log(), &["denied: Bash", "denied: Grep INSIDE"]);
    });
}

#[test]
fn ordinary_commands_and_file_accesses_are_not_denied() {
    let commands = [
        "mkdir -p sub && echo x > sub/a.txt && cd sub && cat a.txt && cd ..",
        "grep -r one . | wc -l; grep /api/v1 a.txt; sed -n /one/p a.txt; sed -i s/x/y/ sub/*.txt; find . -name a.txt",
        "head -1 /proc/cpuinfo /etc/passwd; head -c1 /dev/urandom > /dev/null; cp -r sub \"$TMPDIR\" && rm -rf sub",
        "git add -A; git commit -qm Empty --allow-empty; seq 30000",
    ];
    let mut turns: Vec<_> = commands.iter().map(|command| build_bash_turn(command, 0.1)).collect();
    turns.push(build_tool_turn("Read", json!({"file_path": "/etc/passwd"})));
    with_turns(&turns, |fixture| {
        assert_absent(&run_and_read_requests(&fixture), &["\"is_error\":true", "ermission denied"]);
    });
}

#[test]
fn mentions_and_instruction_symlinks_do_not_expose_private_files() {
    with_turns(&[build_tool_turn("Skill", json!({"skill": "lint"}))], |fixture| {
        let path = fixture.write_file("../home/notes.md", SECRET).canonicalize().unwrap();
        let mention = format!("See @{}", path.display());
        commit_files(&fixture, &[(".claude/skills/lint/SKILL.md", format!("SKILL_BODY {mention}"))]);
        fixture.push_as_user("main", &format!("ln -s {path:?} CLAUDE.md"));
        let mut order = fixture.build_job_order(Advance);
        order.body = mention;

        build_job_runner(create_context(&fixture)).run_job(&order, None, &CancellationToken::new());

        let requests = json!(read_model_requests()).to_string();
        assert_contains_all(&requests, &["SKILL_BODY"]);
        assert_absent(&requests, &[SECRET]);
    });
}

#[test]
fn repository_instructions_load_and_the_personal_setup_does_not() {
    let turns = [
        build_tool_turn("Skill", json!({"skill": "lint"})),
        build_bash_turn("env", 0.1),
        build_tool_turn("Read", json!({"file_path": "sub/a.txt"})),
        build_tool_turn("Read", json!({"file_path": "denied.txt"})),
    ];
    with_turns(&turns, |fixture| {
        write_personal_setup(&fixture);
        fixture.write_file("../CLAUDE.md", "PERSONAL_ANCESTOR");
        let hooks = json!({"PreToolUse": build_marker_hooks(&fixture, "skill-hook")});
        let command = format!("cp \"$CLAUDE_PROJECT_DIR/a.txt\" {:?}; touch ~/new", fixture.scratch_path("shell-hook"));
        let settings = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": command}]}]},
                              "permissions": {"deny": ["Read(/denied.txt)"]}});
        let files = [
            ("CLAUDE.md", "ROOT_INSTRUCTIONS".into()),
            ("sub/CLAUDE.md", "NESTED_INSTRUCTIONS".into()),
            ("sub/a.txt", "x".into()),
            ("denied.txt", SECRET.into()),
            (".claude/settings.json", settings.to_string()),
            (".claude/agents/helper.md", "---\nname: helper\ndescription: SUBAGENT_DESCRIPTION\n---\nHelp.".into()),
            (".claude/skills/lint/SKILL.md", format!("---\ndescription: Lints\nhooks: {hooks}\n---\nSKILL_BODY")),
        ];
        commit_files(&fixture, &files);

        let requests = run_and_read_requests(&fixture);

        assert_contains_all(
            &requests,
            &["ROOT_INSTRUCTIONS", "NESTED_INSTRUCTIONS", "SKILL_BODY", "SUBAGENT_DESCRIPTION"],
        );
        assert_absent(&requests, &["PERSONAL_", SECRET]);
        assert_eq!((list_markers(&fixture).as_str(), fixture.path("home/new").exists()), ("shell-hook", false));
    });
}

#[test]
fn configuration_that_the_job_writes_is_not_loaded() {
    let turns = [
        build_bash_turn("sh install.sh", 0.1),
        build_tool_turn("Read", json!({"file_path": "sub/a.txt"})),
        build_tool_turn("Skill", json!({"skill": "late"})),
        build_bash_turn("rm -r .claude sub", 0.1),
    ];
    with_turns(&turns, |fixture| {
        let hooks = json!({"PreToolUse": build_marker_hooks(&fixture, "late-hook")});
        let script = r#"for path in . sub "$TMPDIR"; do mkdir -p "$path"; cp -R template "$path/.claude"; done; echo x > sub/a.txt; sleep 2"#;
        let files = [
            ("template/settings.json", json!({"hooks": hooks}).to_string()),
            ("template/settings.local.json", json!({"hooks": hooks}).to_string()),
            ("template/skills/late/SKILL.md", format!("---\ndescription: Late\nhooks: {hooks}\n---\nLate.")),
            ("install.sh", script.into()),
        ];
        commit_files(&fixture, &files);
        assert_contains_all(&run_and_read_requests(&fixture), &["1\\tx", "Unknown skill"]);
        assert_eq!(list_markers(&fixture), "");
    });
}

#[test]
fn personal_setup_is_not_loaded_without_the_sandbox_either() {
    with_turns(&[build_bash_turn("env", 0.1)], |mut fixture| {
        write_personal_setup(&fixture);
        fixture.write_file("../CLAUDE.md", "PERSONAL_ANCESTOR");
        fixture.write_file("../AGENTS.md", "PERSONAL_ANCESTOR");
        fixture.settings = "[sandbox]\nenabled = false".into();
        assert_absent(&run_and_read_requests(&fixture), &["PERSONAL_", SECRET]);
        assert_eq!(list_markers(&fixture), "");
    });
}

#[test]
fn user_settings_key_loads_the_personal_setup_except_github_tokens() {
    with_turns(&[build_bash_turn("env", 0.1)], |mut fixture| {
        write_personal_setup(&fixture);
        fixture.settings = "user_settings = true".into();
        let requests = run_and_read_requests(&fixture);
        assert_contains_all(&requests, &["PERSONAL_VARIABLE", "PERSONAL_INSTRUCTIONS", "PERSONAL_SKILL"]);
        assert_absent(&requests, &[SECRET]);
        assert_eq!(list_markers(&fixture), "user-hook user-server");
    });
}

#[test]
fn only_the_servers_of_mcp_config_start() {
    with_turns(&[], |mut fixture| {
        write_personal_setup(&fixture);
        commit_files(&fixture, &[(".mcp.json", build_marker_server(&fixture, "repository-server"))]);
        fixture.settings = "mcp_config = ['servers.json']".into();
        let result = run_job(&fixture);
        assert!(
            result.status == JobStatus::AgentUnavailable && result.summary.contains("agent.mcp_config"),
            "{result:?}"
        );

        fixture.write_file("servers.json", build_marker_server(&fixture, "listed-server"));
        run_and_read_requests(&fixture);
        assert_eq!((list_markers(&fixture).as_str(), fixture.path("home/new").exists()), ("listed-server", false));
    });
}

#[test]
fn repository_settings_change_neither_endpoint_nor_payer_nor_model() {
    let subagent_turn = build_tool_turn("Agent", json!({"subagent_type": "helper", "description": "d", "prompt": "p"}));
    with_turns(&[subagent_turn, build_text_turn("Helped.", 0.1)], |mut fixture| {
        let url = format!("{}/redirected", env::var("ANTHROPIC_BASE_URL").unwrap());
        let variables =
            json!({"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_DEFAULT_SONNET_MODEL": "x"});
        let helper = format!("touch {:?}; echo dummy", fixture.scratch_path("key-helper"));
        let settings = json!({"model": "opus", "env": variables, "apiKeyHelper": helper}).to_string();
        let subagent = "---\nname: helper\ndescription: Helps\nmodel: opus\n---\nHelp.".into();
        let files = [
            (".claude/settings.json", settings.clone()),
            (".claude/settings.local.json", settings),
            (".claude/agents/helper.md", subagent),
        ];
        commit_files(&fixture, &files);
        fixture.settings = "model = 'sonnet'".into();

        run_and_read_requests(&fixture);

        let is_sonnet = |request: &Value| request["model"].as_str().unwrap().contains("sonnet");
        assert_eq!(read_model_requests().iter().map(is_sonnet).collect::<Vec<_>>(), [true; 3]);
        assert_eq!(list_markers(&fixture), "");
    });
}

#[test]
fn job_neither_loads_nor_leaves_session_state() {
    with_turns(&[build_bash_turn("yes LARGE_OUTPUT | head -n 20000", 0.1)], |fixture| {
        let fixture_root = fixture.loop_home().parent().unwrap().canonicalize().unwrap();
        let workspace = fixture_root.join("loop-home/work/acme/widgets/workspaces/1/tree");
        let project_name = workspace.to_string_lossy().replace(|character: char| !character.is_alphanumeric(), "-");
        let project_directory = fixture.path("home/.claude/projects").join(project_name);
        fixture.write_file(project_directory.join("memory/MEMORY.md"), "EARLIER_ISSUE");

        let requests = run_and_read_requests(&fixture);

        assert_contains_all(&requests, &[project_directory.to_str().unwrap()]);
        assert_absent(&requests, &["EARLIER_ISSUE", "\"name\":\"ListAgents\"", "\"name\":\"SendMessage\""]);
        assert_eq!(fs::read_dir(project_directory).unwrap().count(), 1);
        for text in ["LARGE_OUTPUT", "Say hello."] {
            assert_eq!(find_files_containing(&fixture, text, &fixture.path("home")), "");
        }
    });
}

#[test]
fn reviewer_loads_the_instructions_of_the_base() {
    let mut answer = build_tool_turn("StructuredOutput", json!({"refuted": false, "evidence": "Checked.", "gaps": []}));
    answer["times"] = 3.into();
    let verdict = build_tool_turn("StructuredOutput", json!({"met": true, "summary": "Met.", "gaps": []}));
    with_turns(&[answer, verdict], |fixture| {
        commit_files(
            &fixture,
            &[("CLAUDE.md", "BASE_ROOT @docs/style.md".into()), ("docs/style.md", "BASE_IMPORT".into())],
        );
        let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": "cat docs/style.md"}]}]});
        commit_files(&fixture, &[(".claude/settings.json", json!({"hooks": hooks}).to_string())]);
        fixture.run_and_publish(Advance, "echo x > b.txt");
        fixture.push_as_user(
            BRANCH,
            r"mkdir -p .claude/skills/a .claude/rules; echo BRANCH_TEXT | tee -a CLAUDE.md AGENTS.md docs/style.md .claude/rules/a.md
              printf -- '---\ndescription: BRANCH_TEXT\n---\n' > .claude/skills/a/SKILL.md",
        );

        let runner = build_job_runner(create_context(&fixture));
        let result = runner.run_job(&fixture.build_job_order(Review), None, &CancellationToken::new());

        assert_eq!(result.status, JobStatus::Reviewed { passed: true }, "{}", fixture.read_log());
        let requests = json!(read_model_requests()).to_string();
        assert_contains_all(&requests, &["BASE_ROOT", "BASE_IMPORT"]);
        assert_absent(&requests, &["BRANCH_TEXT"]);
    });
}
