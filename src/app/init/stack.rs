//! Detects a project's setup and test commands from the files in its root directory.

use std::path::Path;

use serde_json::Value;

use super::python;
use crate::os::files;

/// The placeholder test script that `npm init` writes.
const NPM_TEST_PLACEHOLDER: &str = "no test specified";
const CREATE_VIRTUAL_ENVIRONMENT: &str = "python3 -m venv .venv && echo '*' > .venv/.gitignore";
const PRE_COMMIT_FILE: &str = ".pre-commit-config.yaml";
const PRE_COMMIT_GATE: &str = "pre-commit run --all-files";
/// Build tools that fetch their own dependencies, as (marker file, gate). In each group, the first file that exists is
/// used.
const SELF_CONTAINED_BUILD_TOOLS: [&[(&str, &str)]; 5] = [
    &[("Cargo.toml", "cargo test --workspace")],
    &[("go.mod", "go test ./...")],
    &[("gradlew", "./gradlew check"), ("mvnw", "./mvnw -B verify"), ("pom.xml", "mvn -B verify")],
    &[("Package.swift", "swift test")],
    &[("build.zig", "zig build test")],
];
/// (lock file, package manager, install arguments that leave the lock file unchanged).
const NODE_PACKAGE_MANAGERS: [(&str, &str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm", "install --frozen-lockfile"),
    (".yarnrc.yml", "yarn", "install --immutable"),
    ("yarn.lock", "yarn", "install --frozen-lockfile"),
    ("bun.lock", "bun", "install --frozen-lockfile"),
    ("bun.lockb", "bun", "install --frozen-lockfile"),
    ("package-lock.json", "npm", "ci"),
];

pub struct Stack {
    /// The file that the stack was detected from.
    pub source: String,
    pub setup: Vec<String>,
    pub gates: Vec<String>,
}

impl Stack {
    fn new(source: &str, setup: &[&str], gates: &[&str]) -> Self {
        let to_strings = |lines: &[&str]| lines.iter().map(|line| (*line).to_owned()).collect();
        Self { source: source.into(), setup: to_strings(setup), gates: to_strings(gates) }
    }
}

struct ProjectRoot<'a>(&'a Path);

pub fn detect_stacks(root: &Path) -> Vec<Stack> {
    let project = ProjectRoot(root);
    let self_contained = SELF_CONTAINED_BUILD_TOOLS
        .iter()
        .filter_map(|alternatives| alternatives.iter().find(|(file, _)| project.has_file(file)));
    let self_contained = self_contained.map(|(file, gate)| Stack::new(file, &[], &[gate]));
    let mut stacks: Vec<_> = self_contained
        .chain([project.detect_node(), project.detect_python(), project.detect_ruby()].into_iter().flatten())
        .collect();
    if stacks.iter().all(|stack| stack.gates.is_empty()) {
        stacks.extend(project.detect_make());
    }
    // The controller's commits run no git hooks, so the repository's pre-commit hooks become a gate.
    if project.has_file(PRE_COMMIT_FILE) {
        stacks.push(Stack::new(PRE_COMMIT_FILE, &[], &[PRE_COMMIT_GATE]));
    }
    stacks
}

/// Converts the `gates` object of a gates.json. Empty commands are skipped.
pub fn from_gates_file(gates: &Value, name: &str) -> Option<Stack> {
    let commands = |keys: &[&str]| -> Vec<&str> {
        keys.iter().filter_map(|key| gates[key].as_str()).map(str::trim).filter(|line| !line.is_empty()).collect()
    };
    Some(Stack::new(name, &commands(&["install"]), &commands(&["build", "lint", "typecheck", "test"])))
        .filter(|stack| !stack.gates.is_empty())
}

impl ProjectRoot<'_> {
    fn has_file(&self, file: &str) -> bool {
        self.0.join(file).exists()
    }

    /// An unreadable file is treated as missing; `loop init` reports when it detects no gates.
    fn read_file(&self, file: &str) -> Option<String> {
        files::read_text(&self.0.join(file)).ok().flatten()
    }

    fn detect_node(&self) -> Option<Stack> {
        let package: Value = serde_json::from_str(&self.read_file("package.json")?).ok()?;
        let lock_file_match = NODE_PACKAGE_MANAGERS.into_iter().find(|(lock, ..)| self.has_file(lock));
        let (_, manager, install) = lock_file_match.unwrap_or(("", "npm", "install --no-package-lock"));
        let has_script =
            |name: &&str| package["scripts"][name].as_str().is_some_and(|line| !line.contains(NPM_TEST_PLACEHOLDER));
        let scripts = ["lint", "typecheck", "build", "test"].into_iter().filter(has_script);
        let gates = scripts.map(|script| format!("{manager} run {script}")).collect();
        Some(Stack { gates, ..Stack::new("package.json", &[&format!("{manager} {install}")], &[]) })
    }

    fn detect_python(&self) -> Option<Stack> {
        let files = ["pyproject.toml", "setup.cfg", "tox.ini", "requirements-dev.txt", "requirements.txt"];
        let mentions_pytest = |file: &&str| self.read_file(file).is_some_and(|text| text.contains("pytest"));
        let source = files.into_iter().find(mentions_pytest).or(self.has_file("pytest.ini").then_some("pytest.ini"))?;
        Some(if self.has_file("uv.lock") {
            Stack::new(source, &["uv sync --locked"], &["uv run pytest"])
        } else if self.has_file("poetry.lock") {
            Stack::new(source, &["poetry install"], &["poetry run pytest"])
        } else if cfg!(windows) {
            Stack::new(source, &[], &["python3 -m pytest"])
        } else {
            // A job cannot install into the user's Python, so it gets a virtual environment.
            let arguments = python::list_pip_arguments(|file| self.read_file(file));
            let install =
                format!(".venv/bin/pip install {}", shlex::try_join(arguments.iter().map(String::as_str)).ok()?);
            Stack::new(source, &[CREATE_VIRTUAL_ENVIRONMENT, &install], &[".venv/bin/python -m pytest"])
        })
    }

    fn detect_ruby(&self) -> Option<Stack> {
        let gate = if self.has_file(".rspec") {
            "bundle exec rspec"
        } else {
            self.has_file("Rakefile").then_some("bundle exec rake")?
        };
        self.has_file("Gemfile").then(|| Stack::new("Gemfile", &["bundle install"], &[gate]))
    }

    fn detect_make(&self) -> Option<Stack> {
        let makefile = self.read_file("Makefile")?;
        let has_target = |target: &&str| {
            let mut heads = makefile.lines().filter_map(|line| line.split_once(':'));
            heads.any(|(head, rest)| head.trim_end() == *target && !rest.starts_with('='))
        };
        ["test", "check"]
            .into_iter()
            .find(has_target)
            .map(|target| Stack::new("Makefile", &[], &[&format!("make {target}")]))
    }
}
