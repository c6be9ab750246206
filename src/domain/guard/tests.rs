use proptest::prelude::*;

use super::*;
use crate::domain::test_support::create_proptest_config;

/// Simulates a checkout of `feature` in /home/u/app, with a nested checkout of `trunk`.
pub(crate) struct FakeFileSystem;

const FILES: [&str; 11] = [
    "/home/u/app/.git/HEAD",
    "/home/u/app/.github/loop.toml",
    "/home/u/app/run/STATE.json",
    "/home/u/app/src/main.rs",
    "/home/u/app/stable/README",
    "/home/u/.bashrc",
    "/home/u/.claude/settings.json",
    "/home/u/state/env",
    "/dev/null",
    "/etc/hosts",
    "/tmp/old",
];

impl FileSystem for FakeFileSystem {
    fn read_current_branch(&self, directory: &Path) -> Option<String> {
        let name = if directory.starts_with("/home/u/app/stable") { "trunk" } else { "feature" };
        directory.starts_with("/home/u/app").then(|| name.into())
    }

    fn read_link(&self, path: &Path) -> Option<PathBuf> {
        let links = [("link", "../../../etc"), ("second", "link"), ("circle", "circle")];
        links.into_iter().find(|(name, _)| path == Path::new("/home/u/app").join(name)).map(|(_, target)| target.into())
    }

    fn exists(&self, path: &Path) -> bool {
        FILES.iter().any(|file| Path::new(file).starts_with(path))
    }

    fn is_directory(&self, path: &Path) -> bool {
        self.exists(path) && !FILES.iter().any(|file| Path::new(file) == path)
    }
}

pub(crate) fn create_guard_policy() -> GuardPolicy {
    let resolve_paths = |list: &[&str]| list.iter().map(|path| Path::new("/home/u").join(path)).collect();
    GuardPolicy {
        workspace: "/home/u/app".into(),
        default_branch: "trunk".into(),
        state_branch: "loop-state".into(),
        writable_paths: resolve_paths(&["app/run/HANDOFF.md"]),
        protected_paths: resolve_paths(&[
            "state",
            ".claude/settings.json",
            "app/.github/loop.toml",
            "app/run",
            "app/.claude/gates.json",
        ]),
        temp_directories: resolve_paths(&["/tmp"]),
        user_home: "/home/u".into(),
        loop_home: "/home/u/state".into(),
        claude_directory: "/home/u/.claude".into(),
        ..GuardPolicy::default()
    }
}

fn check_command(policy: &GuardPolicy, line: &str) -> PolicyResult {
    policy.check_command(line, &policy.workspace, &FakeFileSystem)
}

/// Parses `table` into (expected result, command line) pairs. `⏎` represents a newline.
fn parse_cases(table: &str) -> Vec<(&str, String)> {
    let mut heading = "";
    let mut cases = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.strip_prefix("== ") {
            Some(next_heading) => heading = next_heading,
            None => cases.push((heading, line.replace('⏎', "\n"))),
        }
    }
    cases
}

#[track_caller]
fn assert_cases(policy: &GuardPolicy, table: &str) {
    let format_mismatch = |(expected, line): (&str, String)| {
        let actual = check_command(policy, &line).map_or_else(|denial| denial.to_string(), |()| "passes".into());
        (!actual.contains(expected)).then(|| format!("{line:?}: expected {expected:?}, found {actual:?}\n"))
    };
    let mismatches: String = parse_cases(table).into_iter().filter_map(format_mismatch).collect();
    assert!(mismatches.is_empty(), "{mismatches}");
}

const CASES: &str = include_str!("cases.txt");

#[test]
fn each_case_has_expected_result() {
    assert_cases(&create_guard_policy(), CASES);
}

#[test]
fn full_autonomy_allows_all_except_tampering() {
    let mut full_autonomy = serde_json::to_value(Autonomy::default()).unwrap();
    full_autonomy.as_object_mut().unwrap().values_mut().for_each(|value| *value = true.into());
    let policy = GuardPolicy { autonomy: serde_json::from_value(full_autonomy).unwrap(), ..create_guard_policy() };
    for (reason, line) in parse_cases(CASES) {
        if reason.starts_with("autonomy.") || reason.starts_with("cannot tell") {
            assert_eq!(check_command(&policy, &line), Ok(()), "{line}");
        } else if reason == "loop's own" {
            assert!(check_command(&policy, &line).is_err(), "{line}");
        }
    }
}

#[test]
fn tags_only_push_is_not_a_branch_push() {
    let policy =
        GuardPolicy { autonomy: Autonomy { publish: true, ..Autonomy::local_only() }, ..create_guard_policy() };
    assert_cases(
        &policy,
        "== passes\ngit -C stable push --tags\n== push_default_branch\ngit -C stable push --follow-tags",
    );
}

#[test]
fn dispatched_agent_can_modify_workspace_but_not_publish() {
    let policy = GuardPolicy {
        autonomy: Autonomy::local_only(),
        workspace: "/home/u/state/work/1".into(),
        ..create_guard_policy()
    };
    let table = "== passes\nrm -rf target\ngit commit -m x\npython -c 'open(\"/home/u/state/work/1/x\")'\ngh api repos/a/b/issues -f a=b\n\
        == push_branches\ngit push origin x\n== open_pull_requests\ngh pr create\ngh api repos/a/b/pulls -f a=b\n== loop's own\nrm -r ../2";
    assert_cases(&policy, table);
    assert!(policy.check_other_tool("mcp__github__create_pull_request").is_err());
}

#[test]
fn read_only_policy_allows_tests_and_denies_writes() {
    let table = "== passes\ncargo test > /tmp/log\ngit diff\ngit stash list\necho x >> run/HANDOFF.md\ngit -C /tmp/copy commit\n\
        == reviewer\ngit commit -am x\ngit stash\nsed -i s/a/b/ src/main.rs\ntouch new\n== push_branches\ngit push";
    assert_cases(&GuardPolicy { read_only: true, ..create_guard_policy() }, table);
}

#[test]
fn writable_path_wildcard_matches_one_component() {
    let policy = GuardPolicy { writable_paths: vec!["/home/u/state/*/notes".into()], ..create_guard_policy() };
    assert_cases(
        &policy,
        "== passes\ntouch ~/state/a/notes/x\n== loop's own\ntouch ~/state/a/x\ntouch ~/state/a/b/notes/x",
    );
}

#[test]
fn home_and_sibling_directories_under_tmp_are_not_temporary() {
    let policy = GuardPolicy { workspace: "/tmp/a/app".into(), user_home: "/tmp/home".into(), ..create_guard_policy() };
    assert_cases(&policy, "== passes\nrm -r /tmp/b\n== outside\nrm -r ~/x\nrm -r ../other");
}

#[test]
fn parse_commands_unquotes_words_and_marks_launched_commands() {
    let line = "cd src; X=1 env a\\ b \"$HOME \\$ \\n\"'c'$1 x~ 2>&1 <in >out; ls";
    let commands = create_guard_policy().parse_commands(line, Path::new("/w")).unwrap();
    let launched: Vec<_> = commands.iter().map(|command| command.is_launched).collect();
    assert_eq!(launched, [false, false, true, false]);
    assert_eq!(commands[1].argv, ["env", "a b", &format!("/home/u $ \\nc{UNKNOWN_VALUE}"), "x~"]);
    assert_eq!(
        (&commands[1].output_files[..], &*commands[1].directory),
        (&["out".to_owned()][..], Path::new("/w/src"))
    );
}

#[test]
fn command_over_size_limit_is_denied() {
    let build_command = |size: usize| format!("cat <<E\n{}\nE", &"0123456789abcde\n".repeat(size / 16)[..size - 10]);
    assert_eq!(check_command(&create_guard_policy(), &build_command(MAX_COMMAND_BYTES)), Ok(()));
    assert!(
        check_command(&create_guard_policy(), &(build_command(MAX_COMMAND_BYTES) + "\n"))
            .unwrap_err()
            .to_string()
            .contains("256 KiB")
    );
    assert_eq!(check_command(&create_guard_policy(), &"true && true\n".repeat(1000)), Ok(()));
}

#[test]
fn large_command_within_limits_is_allowed() {
    let long_text_for_many_files = format!("tee {}<<E\n{}E", "notes.md ".repeat(50), "a line\n".repeat(10_000));
    let max_pipes = format!("echo '{}'", "|".repeat(2000));
    let nested = "( ".repeat(100) + "x" + &" )".repeat(100);
    let long_script = "cargo test --quiet some::module\n".repeat(1000);
    for line in [long_text_for_many_files, max_pipes, nested, long_script] {
        assert_eq!(check_command(&create_guard_policy(), &line), Ok(()), "{}", &line[..20]);
    }
}

#[test]
fn command_over_parser_read_limit_is_denied() {
    let build_command = |variable_count| format!("cat <<E\n{}\nE", "x $a".repeat(variable_count));
    assert_eq!(check_command(&create_guard_policy(), &build_command(600)), Ok(()));
    assert_eq!(check_command(&create_guard_policy(), &build_command(2000)), Err(syntax::complexity_denial()));
}

#[test]
fn excessive_expansion_is_denied() {
    let loops = "for a in 1 2 3 4 5 6 7 8 9; do x=$a$x;".repeat(9) + &" done;".repeat(9);
    let nested = "(".to_owned() + &" (".repeat(2000) + "x" + &" )".repeat(2001);
    let long_path = format!("cd {}; ls {}", "a".repeat(9000), "x ".repeat(1000));
    for line in [
        loops,
        nested,
        long_path,
        "a|".repeat(2001) + "a",
        format!("git -C {} rm x", "a".repeat(2000)),
        format!("a=x;{}", "a=$a$a;".repeat(60)),
        "env ".repeat(500),
        format!("echo {}", "{a,b}".repeat(40)),
        "a='eval $a'; eval $a".into(),
    ] {
        assert_eq!(check_command(&create_guard_policy(), &line), Err(syntax::complexity_denial()), "{}", &line[..20]);
    }
}

proptest! {
    #![proptest_config(create_proptest_config(1500))]

    #[test]
    fn random_shell_syntax_does_not_panic(fragments in prop::collection::vec(fragment_strategy(), 0..14)) {
        let (policy, line) = (create_guard_policy(), fragments.concat());
        if let Ok(commands) = policy.parse_commands(&line, &policy.workspace) {
            prop_assert_eq!(policy.check_commands(&commands, &FakeFileSystem), check_command(&policy, &line));
        }
    }

    #[test]
    fn wrapped_push_is_denied_and_quoted_push_is_allowed(wrappers in prop::collection::vec(0..WRAPPER_TEMPLATES.len(), 0..4)) {
        let wrap = |line: &str| wrappers.iter().fold(line.to_owned(), |inner, index| {
            WRAPPER_TEMPLATES[*index].replace("QUOTED", &shlex::try_quote(&inner).unwrap()).replace("PLAIN", &inner)
        });
        prop_assert_eq!(check_command(&create_guard_policy(), &wrap("git push origin trunk")), create_guard_policy().check_operation(RestrictedOperation::PushDefaultBranch));
        prop_assert_eq!(check_command(&create_guard_policy(), &wrap("echo 'git push origin trunk'")), Ok(()));
    }
}

const WRAPPER_TEMPLATES: [&str; 8] = [
    "bash -c QUOTED",
    "env A=1 sh -ec QUOTED",
    "eval QUOTED",
    "cd src && PLAIN",
    "( PLAIN )",
    "if true; then PLAIN; fi",
    "x=$( PLAIN )",
    "{ PLAIN; } 2>&1 | tail",
];

fn fragment_strategy() -> impl Strategy<Value = String> {
    let syntax = "git |push |rm -r |find |-exec |xargs |env |mv |bash -c |cd |-C|--|-é| | | |;|&&|\n|'|\"|\\|`|$(|(|)|${|}|{|,|$a|~|/|..|*|<<E\n|\nE\n|<<<|>|2>&1|=|$'|#|\0";
    prop_oneof![9 => prop::sample::select(syntax.split('|').chain(["|"]).map(String::from).collect::<Vec<_>>()), 1 => ".{0,3}"]
}
