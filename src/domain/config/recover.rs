//! Recovers the valid keys of an invalid configuration, for the commands that stop work.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Config, ConfigFormat, ConfigSource, parse::merge_layer};

/// Bounds the time, since each line is parsed separately.
const MAX_RECOVERED_LINES: usize = 5_000;

/// Like [`parse`](super::parse()), but ignores what is invalid. Conflicts between keys are not checked.
pub fn recover_config(sources: &[ConfigSource]) -> Config {
    let mut merged = json!({});
    for layer in sources.iter().flat_map(recover_layers) {
        merge_layer(&mut merged, layer);
    }
    Config::deserialize(merged).unwrap_or_default()
}

/// Returns the whole of a valid `source`, else each of its lines that is valid under its table header.
fn recover_layers(source: &ConfigSource) -> Vec<Value> {
    if let Ok(layer) = source.parse_layer() {
        return vec![layer];
    }
    let mut table_header = "";
    let parse_line = |line| {
        if str::trim_start(line).starts_with('[') {
            table_header = line;
            return None;
        }
        let text = format!("{table_header}\n{line}");
        ConfigSource { name: String::new(), format: ConfigFormat::Toml, text }.parse_layer().ok()
    };
    source.text.lines().take(MAX_RECOVERED_LINES).filter_map(parse_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recover_toml(text: &str) -> Config {
        recover_config(&[ConfigSource { name: String::new(), format: ConfigFormat::Toml, text: text.into() }])
    }

    #[test]
    fn valid_keys_survive_syntax_errors_unknown_keys_and_duplicate_tables() {
        let config = recover_toml(
            "[budget]\r\ndaily_usd = $5\r\n[state]\r\nbrnch = 1\r\nbranch = 'other'\r\n<<<<<<<\r\n[budget]",
        );
        assert_eq!((config.state.branch.to_string().as_str(), config.budget.daily_usd), ("other", None));
    }

    #[test]
    fn keys_under_an_invalid_header_are_ignored() {
        assert_eq!(recover_toml("[state]\n[queue\nbranch = 'other'"), Config::default());
    }
}
