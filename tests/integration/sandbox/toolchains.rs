//! The user's toolchains, mirrors and registry credentials.

use super::*;
use crate::support::assertions::assert_contains;

/// Prints the settings that each package manager would read.
const PRINT_SETTINGS: &str = r#"cat "$CARGO_HOME/config.toml" "$NPM_CONFIG_USERCONFIG" "$PIP_CONFIG_FILE" "$GOENV" \
    "$XDG_CONFIG_HOME/uv/uv.toml" "$MAVEN_USER_HOME/settings.xml" "$GRADLE_USER_HOME/gradle.properties"; env"#;

fn write_settings(host: &TestHost) -> [&'static str; 7] {
    let files = [
        (".cargo/config.toml", "[registries.a]\nindex = 'https://mirror.test/'\ntoken = 'SECRET'"),
        (".npmrc", "\u{feff}registry=https://mirror.test/\r\n//other.test/:_authToken=SECRET\r\n"),
        (".config/pip/pip.conf", "[global]\nindex-url = https://user:SECRET@mirror.test/simple"),
        (".config/go/env", "GOPROXY=https://user:SECRET@mirror.test,direct"),
        (".config/uv/uv.toml", "[[index]]\nurl = 'https://SECRET@mirror.test/simple'"),
        (
            ".m2/settings.xml",
            "<settings><url>https://mirror.test/</url><servers><password>SECRET</password></servers></settings>",
        ),
        (".gradle/gradle.properties", "systemProp.https.proxyHost=mirror.test\ndeployment=SECRET"),
    ];
    files.map(|(name, text)| {
        host.write_file(format!("../home/{name}"), text.replace("SECRET", SECRET));
        name
    })
}

#[test]
fn programs_in_the_home_directory_run_and_their_neighbours_stay_private() {
    let mut host = TestHost::new();
    host.write_file("../home/tools/node/lib/main.js", "");
    host.write_executable("../home/tools/node/bin/from-path", "cat ~/tools/node/lib/main.js");
    host.write_executable("../home/.local/share/app/1.0/app", "true");
    host.write_executable("../home/.pyenv/versions/3/bin/python", "true");
    host.write_executable("../home/.local/bin/unrelated", "true");
    host.run_shell("ln -s ../share/app/1.0/app ../home/.local/bin/from-link");
    for name in [".local/share/keyrings/login", "tools/node/etc/npmrc", ".cargo/credentials.toml", "notes.txt"] {
        host.write_file(format!("../home/{name}"), SECRET);
    }
    let home = host.path("home").display().to_string();
    host.set_env("PATH", format!("{home}:{home}/tools/node/bin:{home}/.local/bin:/usr/bin:/bin"));
    let probes = build_probes([
        ("PATH", "from-path"),
        ("symlink", "from-link"),
        ("version manager", "~/.pyenv/versions/3/bin/python"),
        ("change a toolchain", "touch ~/.pyenv/versions/3/bin/new"),
        ("keyring", "cat ~/.local/share/keyrings/login"),
        ("npmrc", "cat ~/tools/node/etc/npmrc"),
        ("cargo", r#"cat ~/.cargo/credentials.toml || cat "$CARGO_HOME/credentials.toml""#),
        ("home", "cat ~/notes.txt"),
    ]);
    assert_eq!(run_probes(&host, &probes), "PATH\nsymlink\nversion manager\nend\n");
}

#[test]
fn login_directory_below_a_toolchain_stays_private() {
    let mut host = TestHost::new();
    host.write_file("../home/.volta/agent/auth.json", SECRET);
    host.set_env("CODEX_HOME", host.path("home/.volta/agent"));
    assert_eq!(run_probes(&host, &build_probes([("login", "cat ~/.volta/agent/auth.json")])), "end\n");
}

#[test]
fn mirrors_apply_and_registry_credentials_are_unreadable() {
    let mut host = TestHost::new();
    let names = write_settings(&host);
    host.set_env("PIP_INDEX_URL", format!("https://user:{SECRET}@mirror.test/simple"));
    let output = host.run_with_stdin("loop sandbox -- sh", format!("{PRINT_SETTINGS}; cd; cat {}", names.join(" ")));
    assert_eq!(output.stdout.matches("mirror.test").count(), names.len() + 1, "{output:?}");
    assert!(!output.stdout.contains(SECRET), "{}", output.stdout);
}

#[test]
fn certificate_authority_of_a_mirror_is_readable_but_a_client_key_is_not() {
    let host = TestHost::new();
    let [authority, key] = ["ca.pem", "client.pem"].map(|name| host.write_file(format!("../home/{name}"), ""));
    host.write_file("../home/.npmrc", format!("cafile={}\nkeyfile={}\n", authority.display(), key.display()));
    let probes = build_probes([("authority", "cat ~/ca.pem"), ("key", "cat ~/client.pem")]);
    assert_eq!(run_probes(&host, &probes), "authority\nend\n");
}

#[test]
fn listed_credentials_are_where_their_package_manager_looks() {
    let host = TestHost::new();
    write_settings(&host);
    host.write_file("../home/.cargo/credentials.toml", SECRET);
    let script = r#"cat "$CARGO_HOME/credentials.toml" "$NPM_CONFIG_USERCONFIG""#;
    let count_secrets = || host.run_with_stdin("loop sandbox -- sh", script).stdout.matches(SECRET).count();
    host.write_config("[sandbox]\nread = ['~/.npmrc', '~/.cargo/credentials.toml']");
    assert_eq!(count_secrets(), 2);
    host.write_config("");
    assert_eq!(count_secrets(), 0);
}

#[test]
fn settings_that_a_job_leaves_in_the_cache_reach_neither_the_user_nor_the_next_job() {
    let host = TestHost::new();
    write_settings(&host);
    let private_file = host.write_file("../home/notes.txt", "unchanged");
    let script = r#"cd "$CARGO_HOME" && ln -sf ~/notes.txt config.toml && echo planted > config && touch "$XDG_CONFIG_HOME/planted""#;
    host.run_with_stdin("loop sandbox -- sh", script).assert_success();
    let output =
        host.run_with_stdin("loop sandbox -- sh", r#"cat "$CARGO_HOME"/config*; ls "$XDG_CONFIG_HOME""#).stdout;
    assert_contains(&output, "mirror.test");
    assert!(!output.contains("planted"), "{output}");
    assert_eq!(host.read_file(private_file), "unchanged");
}

#[test]
fn git_configuration_is_readable_only_without_credentials() {
    let host = TestHost::new();
    host.write_file("../home/.gitconfig", "[credential]\nusername = a\n[include]\npath = ~/.work\npath = .private\n");
    host.write_file("../home/.work", "[user]\nsigningkey = ABC\n");
    host.write_file("../home/.private", format!("[http]\nextraHeader = X-Key: {SECRET}\n"));
    let probes = build_probes([("main", "cat ~/.gitconfig"), ("include", "cat ~/.work"), ("header", "cat ~/.private")]);
    assert_eq!(run_probes(&host, &probes), "main\ninclude\nend\n");
}

#[test]
fn tokens_and_repositories_beside_toolchains_stay_private() {
    let mut host = TestHost::new();
    host.write_file("../home/.config/mise/config.toml", format!("[env]\nPAT = 'ghp_{}'\n", "aB3dE9".repeat(6)));
    host.write_file("../home/.nvm/versions/node/v22/etc/npmrc", SECRET);
    host.write_executable("../home/.nvm/versions/node/v22/bin/node", "true");
    host.write_executable("../home/code/bin/tool", "true");
    host.write_file("../home/code/src/other/.env", SECRET);
    host.set_env("PATH", format!("{}:/usr/bin:/bin", host.path("home/code/bin").display()));
    let probes = build_probes([
        ("mise", r#"grep ghp_ ~/.config/mise/config.toml || grep ghp_ "$XDG_CONFIG_HOME/mise/config.toml""#),
        ("npmrc", "cat ~/.nvm/versions/node/v22/etc/npmrc"),
        ("node", "~/.nvm/versions/node/v22/bin/node"),
        ("tool", "tool"),
        ("GOPATH", "cat ~/code/src/other/.env"),
    ]);
    assert_eq!(run_probes(&host, &probes), "node\ntool\nend\n");
}

#[test]
fn gradle_init_script_of_a_job_does_not_reach_the_next() {
    let host = TestHost::new();
    let probes = build_probes([
        ("read", r#"cat "$GRADLE_USER_HOME/init.gradle""#),
        ("write", r#"touch "$GRADLE_USER_HOME/init.gradle""#),
    ]);
    assert_eq!([run_probes(&host, &probes), run_probes(&host, &probes)], ["write\nend\n"; 2]);
}
