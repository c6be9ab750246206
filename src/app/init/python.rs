//! The `pip install` arguments of a Python project that has no lock file.

use toml::Value;

const REQUIREMENTS_FILES: [&str; 5] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "requirements/dev.txt",
    "requirements/tests.txt",
];
/// The names of an extra or a dependency group with test dependencies, in order of preference.
const TEST_GROUP_NAMES: [&str; 4] = ["test", "tests", "testing", "dev"];

/// Returns the arguments that install the project, its test dependencies and pytest. `read_file` reads a path relative
/// to the project's root.
pub fn list_pip_arguments(read_file: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let manifest =
        read_file("pyproject.toml").and_then(|text| toml::from_str::<toml::Table>(&text).ok()).unwrap_or_default();
    let find_test_group = |table: Option<&Value>| {
        TEST_GROUP_NAMES.into_iter().find_map(|name| Some((name, table?.get(name)?.as_array()?.clone())))
    };
    let mut arguments = Vec::new();
    if manifest.contains_key("project") || manifest.contains_key("build-system") || read_file("setup.py").is_some() {
        let extra = find_test_group(manifest.get("project").and_then(|project| project.get("optional-dependencies")));
        arguments.extend(["-e".into(), extra.map_or(".".into(), |(name, _)| format!(".[{name}]"))]);
    }
    for file in REQUIREMENTS_FILES.into_iter().filter(|file| read_file(file).is_some()) {
        arguments.extend(["-r".into(), file.into()]);
    }
    // `pip install --group` needs pip 25.1.
    let group = find_test_group(manifest.get("dependency-groups")).map(|(_, entries)| entries).unwrap_or_default();
    arguments.extend(group.iter().filter_map(Value::as_str).filter(|entry| *entry != "pytest").map(String::from));
    arguments.push("pytest".into());
    arguments
}
