//! Evaluates GitHub Actions expressions by translating their operators to Jinja. Unlike on GitHub, `==` is
//! case-sensitive.

use minijinja::{Environment, UndefinedBehavior, value::Serde};
use serde_json::{Value, json};
use yaml_rust2::{Yaml, YamlLoader};

pub fn parse_yaml(text: &str) -> Value {
    fn convert(yaml: &Yaml) -> Value {
        match yaml {
            Yaml::Hash(pairs) => pairs.iter().map(|(key, value)| (key.as_str().unwrap(), convert(value))).collect(),
            Yaml::Array(items) => items.iter().map(convert).collect(),
            Yaml::String(text) | Yaml::Real(text) => json!(text),
            Yaml::Integer(number) => json!(number),
            Yaml::Boolean(boolean) => json!(boolean),
            _ => Value::Null,
        }
    }
    convert(&YamlLoader::load_from_str(text).unwrap()[0])
}

pub fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn to_json(value: &minijinja::Value) -> Value {
    serde_json::to_value(value).unwrap()
}

fn evaluate(expression: &str, context: &Value, has_failed: bool) -> minijinja::Value {
    type Any = minijinja::Value;
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::Chainable);
    engine.add_function("always", || true);
    engine.add_function("failure", move || has_failed);
    engine.add_function("startsWith", |text: Any, prefix: &str| as_text(&to_json(&text)).starts_with(prefix));
    engine.add_function("contains", |haystack: Any, item: Any| match to_json(&haystack) {
        Value::Array(list) => list.contains(&to_json(&item)),
        text => as_text(&text).contains(&as_text(&to_json(&item))),
    });
    engine.add_function("fromJSON", |text: &str| Any::from(Serde(serde_json::from_str::<Value>(text).unwrap())));
    engine.add_function("toJSON", |value: Any| to_json(&value).to_string());
    let indexed = regex_lite::Regex::new(r"\.(\w+-[\w-]+)").unwrap().replace_all(expression, "['$1']");
    let translated = indexed.replace("&&", "and").replace("||", "or");
    engine.compile_expression(&translated).unwrap().eval(Any::from(Serde(context))).unwrap()
}

/// Evaluates the `if` of a job or step. Without a status function, it is false after an earlier failure.
pub fn evaluate_condition(condition: &Value, context: &Value, has_failed: bool) -> bool {
    let condition = condition.as_str().unwrap_or("true");
    let has_status_function = ["always()", "failure()"].iter().any(|function| condition.contains(function));
    (has_status_function || !has_failed) && evaluate(condition, context, has_failed).is_true()
}

/// Substitutes each `${{ }}` expression in `value`.
pub fn interpolate(value: &Value, context: &Value) -> String {
    let substitute = |captures: &regex_lite::Captures| as_text(&to_json(&evaluate(&captures[1], context, false)));
    regex_lite::Regex::new(r"\$\{\{(.*?)\}\}").unwrap().replace_all(&as_text(value), substitute).into_owned()
}

/// Applies `interpolate` to each value of `map`.
pub fn interpolate_map(map: &Value, context: &Value) -> serde_json::Map<String, Value> {
    map.as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| (name.clone(), interpolate(value, context).into()))
        .collect()
}
