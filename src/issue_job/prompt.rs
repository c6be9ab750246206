//! The prompt of each action, from templates that the user can override.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::{Value, json};

use crate::{
    domain::{
        config::Config,
        model::{UserError, job::JobOrder},
        text::template,
    },
    git::PreparedWorkspace,
    os::files,
    storage::{LoopHome, config_files::PROMPTS_DIRECTORY},
};

/// Includes the text that is appended after rendering.
const MAX_PROMPT_BYTES: usize = 500_000;
const APPENDED_TEXT_BYTES: usize = 5000;
const MAX_CONFLICT_PATHS: usize = 200;
/// Rendered first, and passed to an action's template as variables with these names.
const PARTIALS: [&str; 3] = ["context", "result", "rules"];
const BUILT_IN_TEMPLATES: [(&str, &str); 9] = [
    ("advance", include_str!("prompts/advance.md")),
    ("resume", include_str!("prompts/resume.md")),
    ("feedback", include_str!("prompts/feedback.md")),
    ("ci-fix", include_str!("prompts/ci-fix.md")),
    ("rebase", include_str!("prompts/rebase.md")),
    ("plan", include_str!("prompts/plan.md")),
    ("context", include_str!("prompts/context.md")),
    ("result", include_str!("prompts/result.md")),
    ("rules", include_str!("prompts/rules.md")),
];

struct Template {
    origin: String,
    source: String,
}

pub(super) struct Prompts(BTreeMap<&'static str, Template>);

impl Prompts {
    /// Loads templates in increasing precedence: built-in, `LOOP_HOME/prompts`, then `checkout`.
    pub fn load(home: &LoopHome, checkout: &Path) -> Result<Self, UserError> {
        let built_in = BUILT_IN_TEMPLATES
            .map(|(name, source)| (name, Template { origin: format!("{name}.md"), source: source.into() }));
        let mut templates = BTreeMap::from(built_in);
        let directories = [home.path().join("prompts"), checkout.join(PROMPTS_DIRECTORY)];
        for file in directories.iter().flat_map(fs::read_dir).flatten().flatten() {
            let (origin, name) = (file.path().display().to_string(), file.file_name().to_string_lossy().to_lowercase());
            let Some(name) = name.strip_suffix(".md").filter(|name| *name != "readme" && !name.starts_with('.')) else {
                continue;
            };
            let Some(template) = templates.get_mut(name) else {
                let names = BUILT_IN_TEMPLATES.map(|(name, _)| format!("{name}.md")).join(", ");
                return Err(UserError::new(format!("{origin} is not a prompt: the names are {names}")));
            };
            let source = files::read_text(&file.path())?.unwrap_or_default().replace("\r\n", "\n");
            // Trailing whitespace after a block tag would stop its line from being trimmed.
            let source = source.split(['\n', '\r']).map(str::trim_end).collect::<Vec<_>>().join("\n");
            if source.trim().is_empty() && !PARTIALS.contains(&name) {
                return Err(UserError::new(format!("{origin} is empty: write a prompt in it, or remove it")));
            }
            *template = Template { origin, source };
        }
        Ok(Self(templates))
    }

    pub(super) fn render(
        &self,
        order: &JobOrder,
        prepared: &PreparedWorkspace,
        config: &Config,
    ) -> Result<String, UserError> {
        let mut values = json!({
            "action": order.action,
            "issue": order.issue,
            "pr": order.pr,
            "title": order.title,
            "body": order.body,
            "branch": order.branch,
            "base": order.base,
            "discussion": order.discussion,
            "feedback": order.feedback,
            "failures": order.failures,
            "attachments": super::attachments::describe_attachments(&order.attachments),
            "conflicts": prepared.conflicts.iter().take(MAX_CONFLICT_PATHS).collect::<Vec<_>>(),
            "conflicts_are_local": prepared.conflicts_are_local,
            "handoff": prepared.handoff,
            "held_back": prepared.push_failure,
            "pull": order.pull_text,
            "pull_template": prepared.conventions.pull_template,
            "recent_subjects": prepared.conventions.base_subjects,
            "sandboxed": config.sandbox.enabled,
            "gates": config.agent.gates,
            "protected_paths": config.agent.protected_paths,
        });
        let mut omissions = order.omissions.clone();
        // The planner limits each part. These are dropped if the parts together, or a user's template, still exceed the limit.
        let mut optional_parts =
            [("discussion", "all earlier comments"), ("failures", "the logs of the failed checks")].into_iter();
        let mut prompt = self.render_action(order, values.clone())?;
        while prompt.len() > MAX_PROMPT_BYTES - APPENDED_TEXT_BYTES {
            let Some((name, description)) = optional_parts.next() else {
                let size = prompt.len();
                return Err(UserError::new(format!(
                    "the prompt has {size} bytes without comments and logs, and the limit is {MAX_PROMPT_BYTES}: shorten its template"
                )));
            };
            let Some(entries) = values[name].as_array_mut() else { continue };
            // A comment with an `id` is a request, which must not be dropped.
            if entries.extract_if(.., |entry| entry.get("id").is_none()).count() > 0 {
                omissions.push(description.into());
                prompt = self.render_action(order, values.clone())?;
            }
        }
        // Not a partial, because a user's template would omit it.
        if !omissions.is_empty() {
            let values = json!({ "max_kilobytes": MAX_PROMPT_BYTES / 1000, "omissions": omissions });
            prompt += "\n";
            prompt += &template::render_built_in("omissions.md", include_str!("omissions.md"), values);
        }
        Ok(prompt)
    }

    fn render_action(&self, order: &JobOrder, mut values: Value) -> Result<String, UserError> {
        for partial in PARTIALS {
            values[partial] = self.render_template(partial, &values)?.trim().into();
        }
        super::plan::render_with_plan(order, values, |values| self.render_template(&order.action.to_string(), values))
            .map(|prompt| prompt + "\n")
    }

    fn render_template(&self, name: &str, values: &Value) -> Result<String, UserError> {
        let Template { origin, source } =
            self.0.get(name).ok_or_else(|| UserError::new(format!("{name} has no prompt")))?;
        template::render(origin, source, values).map_err(|error| UserError::new(format!("a prompt is broken: {error}")))
    }
}
