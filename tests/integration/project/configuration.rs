use loop_tick::{
    domain::config::{COMMENTED_DEFAULTS, Config},
    storage::{LoopHome, config_files},
};
use serde_json::Value;

use crate::support::github::parse_config;

/// Returns `COMMENTED_DEFAULTS` with the key lines that match `predicate` uncommented.
fn uncomment_keys(predicate: impl Fn(&str) -> bool) -> String {
    let is_key = |line: &str| line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '));
    let lines = COMMENTED_DEFAULTS
        .lines()
        .map(|line| line.strip_prefix("# ").filter(|setting| is_key(setting) && predicate(setting)).unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n")
}

fn list_keys(config: &Value) -> Vec<String> {
    let tables = config.as_object().unwrap().iter();
    let mut keys: Vec<_> = tables
        .flat_map(|(table, keys)| keys.as_object().unwrap().keys().map(move |key| format!("{table}.{key}")))
        .collect();
    keys.sort();
    keys
}

#[test]
fn commented_defaults_list_every_key_with_its_default() {
    assert_eq!(parse_config(COMMENTED_DEFAULTS), Config::default());

    let defaults = uncomment_keys(|line| !line.contains("an example"));
    let mut with_api_limits = parse_config("agent.billing = \"api\"");
    with_api_limits.agent.billing = Config::default().agent.billing;
    assert_eq!(parse_config(&defaults), with_api_limits);

    let all_keys = uncomment_keys(|_| true).replace("# [machine]", "[machine]");
    toml::from_str::<Config>(&all_keys).unwrap();
    assert_eq!(
        list_keys(&toml::from_str(&all_keys).unwrap()),
        list_keys(&serde_json::to_value(Config::default()).unwrap())
    );
}

#[test]
fn manual_documents_every_key() {
    let manual = include_str!("../../../docs/configuration.md");
    for key in list_keys(&serde_json::to_value(Config::default()).unwrap()) {
        assert!(manual.contains(&format!("| `{key}` |")), "docs/configuration.md does not document {key}");
    }
}

#[test]
fn json_schema_is_up_to_date() {
    let schema = serde_json::to_string_pretty(&schemars::schema_for!(Config)).unwrap();
    super::assert_generated("config/loop.schema.json", &format!("{schema}\n"));
}

#[test]
fn config_tolerates_bom_crlf_whitespace_and_case() {
    let host = crate::support::host::TestHost::new();
    let load_config = |name: &str, text: &str| {
        let path = host.write_file(name, text);
        config_files::load_config(&LoopHome::new(host.loop_home()), &host.project_directory(), Some(&path))
            .unwrap()
            .config
    };
    let unnormalized =
        "\u{feff}[budget]\r\ntimezone\u{a0}= \"europe/madrid \"\r\n[agent]\r\nbilling = \"API\"\r\ntimeout = \"30M\"";
    let normalized = "[budget]\ntimezone = \"Europe/Madrid\"\n[agent]\nbilling = \"api\"\ntimeout = \"30m\"\n";
    assert_eq!(load_config("saved.toml", unnormalized), parse_config(normalized));
    let gates =
        load_config("gates.JSON", "\u{feff}{\"budget\": {\"per_issue_attempts\": 3.0, \"stop_after_days\": 0.5}}\r\n");
    assert_eq!(gates.budget, parse_config("[budget]\nper_issue_attempts = 3\nstop_after_days = 0.5").budget);
}
