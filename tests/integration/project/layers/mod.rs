//! The architecture of `src/`. Each rule is also run on planted violations, to show that it detects them.

mod rules;
mod source_tree;

use std::{collections::BTreeSet, fs, sync::LazyLock};

use source_tree::SourceTree;

/// The library's modules. The binaries are separate crates.
static LIBRARY: LazyLock<SourceTree> = LazyLock::new(|| {
    let root = super::get_project_root().join("src");
    let paths = ignore::WalkBuilder::new(&root).standard_filters(false).build().map(|entry| entry.unwrap().into_path());
    let files: Vec<_> = paths
        .map(|path| path.strip_prefix(&root).unwrap().to_string_lossy().replace('\\', "/"))
        .filter(|file| file.ends_with(".rs") && !file.starts_with("bin/"))
        .map(|file| (fs::read_to_string(root.join(&file)).unwrap(), file))
        .collect();
    assert!(files.len() > 100, "found only {} files in {}", files.len(), root.display());
    SourceTree::parse(files.iter().map(|(text, file)| (file.as_str(), text.as_str())))
});

fn list_dependencies() -> Vec<String> {
    let manifest: toml::Table = include_str!("../../../../Cargo.toml").parse().unwrap();
    manifest["dependencies"].as_table().unwrap().keys().map(|name| name.replace('-', "_")).collect()
}

#[track_caller]
fn assert_violations(actual: BTreeSet<String>, expected: &[&str]) {
    assert_eq!(Vec::from_iter(actual), expected);
}

#[test]
fn imports_follow_module_order_of_lib_rs() {
    assert_violations(rules::find_upward_imports(&LIBRARY), &[]);
}

#[test]
fn directories_have_no_import_cycles() {
    assert_violations(rules::find_directory_cycles(&LIBRARY), &[]);
}

#[test]
fn domain_is_pure() {
    assert_violations(rules::find_impure_domain_code(&LIBRARY, &list_dependencies()), &[]);
}

#[test]
fn only_cli_hook_and_view_print() {
    let exceptions = [
        // A job's spinner is drawn only on a terminal, and cleared when the job ends.
        "agent/log.rs uses indicatif::",
        "os/progress.rs uses indicatif::",
        // It only checks whether the stream is a terminal.
        "os/signals.rs uses std::io::stderr",
    ];
    let mut violations = rules::find_printing(&LIBRARY);
    for exception in exceptions {
        let removed_count = violations.extract_if(.., |violation| violation.starts_with(exception)).count();
        assert!(removed_count > 0, "the exception {exception:?} is no longer needed");
    }
    assert_violations(violations, &[]);
}

#[test]
fn planted_upward_imports_are_detected() {
    let tree = SourceTree::parse([
        ("lib.rs", "pub mod app; pub mod os;"),
        ("app.rs", "use crate::os::grouped;"),
        ("os/mod.rs", "// crate::app\n#[cfg(test)] mod tests { use crate::app; }"),
        ("os/grouped.rs", "use crate::{os, app::{Context as Renamed}};"),
        ("os/in_macro.rs", r#"fn f() { format!("{}", crate::app::NAME); }"#),
        ("os/relative.rs", "fn f() { super::super::app::run() }"),
    ]);
    assert_violations(
        rules::find_upward_imports(&tree),
        &["os/grouped.rs imports app", "os/in_macro.rs imports app", "os/relative.rs imports app"],
    );
}

#[test]
fn planted_cycle_through_nested_directories_and_re_export_is_detected() {
    let find_cycles = |outbox_source| {
        rules::find_directory_cycles(&SourceTree::parse([
            ("domain/mod.rs", "pub use planner::Plan;"),
            ("domain/planner/mod.rs", ""),
            ("domain/planner/rules/queue.rs", "use crate::domain::state::Lease;"),
            ("domain/state/mod.rs", "use super::outbox::message::Message;"),
            ("domain/outbox/mod.rs", ""),
            ("domain/outbox/message.rs", outbox_source),
        ]))
    };
    assert_violations(find_cycles(""), &[]);
    assert_violations(find_cycles("use crate::domain::Plan;"), &["domain/outbox <-> domain/planner <-> domain/state"]);
}

#[test]
fn planted_impure_domain_code_is_detected() {
    let find_violations =
        |file, source| rules::find_impure_domain_code(&SourceTree::parse([(file, source)]), &list_dependencies());
    for (source, expected_item) in [
        ("use std::{fmt, fs as files};", "std::fs"),
        (r#"fn f() { std::env::var("HOME"); }"#, "std::env::var"),
        ("fn f(path: &Path) -> bool { path.exists() }", "exists"),
        ("use chrono::Utc; fn f() { vec![Utc::now()]; }", "chrono::Utc::now"),
        ("async fn f() {}", "async"),
        ("#[derive(Clone, clap::ValueEnum)] enum Driver {}", "clap::ValueEnum"),
        ("fn f() { println!(); }", "println"),
    ] {
        assert_violations(find_violations("domain/a.rs", source), &[&format!("domain/a.rs uses {expected_item}")]);
        assert_violations(find_violations("os/a.rs", source), &[]);
    }
    assert_violations(
        find_violations("domain/a.rs", r#"use std::time::Duration; fn f() { format!("std::fs"); }"#),
        &[],
    );
}

#[test]
fn planted_printing_is_detected() {
    let tree = SourceTree::parse([
        ("view/terminal.rs", "fn f() { println!(); }"),
        ("app/status.rs", "fn f() { eprintln!(); }"),
        ("git/push.rs", "use std::io; fn f() { writeln!(io::stdout()); }"),
    ]);
    assert_violations(
        rules::find_printing(&tree),
        &["app/status.rs uses eprintln", "git/push.rs uses std::io::stdout"],
    );
}
