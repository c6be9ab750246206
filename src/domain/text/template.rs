//! Template rendering for comments, prompts, reports and pages.

use minijinja::{Environment, UndefinedBehavior, syntax::SyntaxConfig};
use serde::Serialize;

use crate::domain::text;

/// Renders Jinja `source`. A `name` ending in `.html` escapes every value.
/// The filters `fenced`, `code`, `inert`, `inert_markdown` and `one_line` are implemented in [`text`].
pub fn render(name: &str, source: &str, values: impl Serialize) -> Result<String, minijinja::Error> {
    let mut engine = Environment::new();
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    engine.add_filter("fenced", |value: &str| text::to_code_block(value));
    engine.add_filter("code", |value: &str| text::to_code_span(value));
    engine.add_filter("inert", |value: &str| text::escape_github_references(value));
    engine.add_filter("inert_markdown", |value: &str| text::inert::to_inert_markdown(value));
    engine.add_filter("one_line", |value: &str| text::to_single_line(value));
    engine.render_named_str(name, source, minijinja::Value::from(minijinja::value::Serde(values)))
}

/// Renders a template that is compiled into the binary. Panics on error; tests render every such template.
pub fn render_built_in(name: &str, source: &str, values: impl Serialize) -> String {
    render(name, source, values).unwrap_or_else(|error| panic!("failed to render built-in template {name}: {error:#}"))
}
