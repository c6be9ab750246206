//! The patterns of `agent.protected_paths`.

use loop_tick::domain::{config::Config, content::ProtectedPaths};

fn build_protected_paths(patterns: &str) -> ProtectedPaths {
    ProtectedPaths::new(&patterns.split(' ').map(String::from).collect::<Vec<_>>().try_into().unwrap()).unwrap()
}

/// Each case has patterns, the paths that they protect, and paths that they do not.
fn assert_protection(cases: &[(&str, &str, &str)]) {
    for (patterns, protected, unprotected) in cases {
        let matcher = build_protected_paths(patterns);
        let paths = protected.split(' ').chain(unprotected.split(' '));
        assert_eq!(paths.filter(|path| matcher.is_protected(path, false)).collect::<Vec<_>>().join(" "), *protected);
    }
}

#[test]
fn patterns_have_gitignore_semantics() {
    assert_protection(&[
        ("secrets/", "secrets/a app/Secrets/b/c", "secrets secrets.txt"),
        ("/secrets/**", "secrets/a secrets/b/c", "app/secrets/a"),
        ("Makefile", "Makefile app/makefile", "Makefile.in"),
        ("/*.lock", "Cargo.lock", "app/Cargo.lock"),
        (".github/** !.github/CODEOWNERS", ".github/workflows/ci.yml", ".github/CODEOWNERS"),
    ]);
}

#[test]
fn plain_globs_protect_nested_paths() {
    assert_protection(&[
        ("deploy/*.yml", "deploy/a.yml deploy/prod/a.yml", "deploy/a.txt"),
        ("*/migrations/*", "a/b/migrations/1.sql", "migrations.md"),
        ("#notes", "#notes", "notes"),
    ]);
}

#[test]
fn link_cannot_replace_a_protected_directory() {
    for pattern in ["secrets/", "/secrets/**", "secrets/*"] {
        let matcher = build_protected_paths(pattern);
        assert!(matcher.is_protected("secrets", true) && !matcher.is_protected("other", true), "{pattern}");
    }
}

#[test]
fn agent_configuration_is_protected_by_default() {
    let matcher = ProtectedPaths::new(&Config::default().agent.protected_paths).unwrap();
    for path in [".mcp.json", ".codex/config.toml", ".claude/settings.json", ".github/workflows/ci.yml"] {
        assert!(matcher.is_protected(path, false), "{path}");
    }
    assert!(!matcher.is_protected("src/mcp.json", false));
}
