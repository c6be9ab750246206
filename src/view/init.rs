//! The output of `loop init`: the settings written and the next steps.

use super::terminal::{BOLD, DIM, WARN, apply_style};
use crate::{
    app::init::{CreatedConfig, InitResult},
    domain::text,
};

const MAX_SETTING_WIDTH: usize = 48;

pub fn render_result(result: &InitResult) -> String {
    match result {
        InitResult::AlreadyExists(path) => {
            format!("{} exists, and is left as it is. `loop doctor` checks it.", path.display())
        }
        InitResult::Created(created) => render_summary(created),
    }
}

fn render_summary(created: &CreatedConfig) -> String {
    let CreatedConfig { ref config, has_github, schedule_command, .. } = *created;
    let mut lines = vec![format!(
        "Wrote {}. Every other key is there too, with its default.\n",
        apply_style(BOLD, created.path.display())
    )];
    let mut settings: Vec<_> = created
        .settings
        .iter()
        .map(|setting| (format!("{} = {}", setting.key, setting.value), DIM, format!("from {}", setting.source)))
        .collect();
    if config.meters_usage() {
        let brake_comment = format!("nothing starts above {} of a usage window", config.brake.brake_at);
        settings.push(("agent.billing = \"subscription\"".into(), DIM, brake_comment));
    }
    if config.agent.gates.is_empty() {
        settings.push(("agent.gates = []".into(), WARN, "no tests were found; add the command that runs them".into()));
    }
    let width = settings.iter().map(|(setting, ..)| setting.len()).max().unwrap_or(0).min(MAX_SETTING_WIDTH);
    lines.extend(settings.iter().map(|(setting, style, comment)| {
        format!(
            "  {:width$}  {}",
            text::to_single_line(setting),
            apply_style(*style, format_args!("# {}", text::to_single_line(comment)))
        )
    }));
    if created.replaces_gates_file {
        lines.push("\nThe budget in gates.json is no longer read: change it in the new file.".into());
    }
    let steps = match has_github {
        true => [
            ("loop doctor", "find what would fail unattended"),
            ("loop arm", "start the clock, and see the worst case"),
            (schedule_command, "keep it ticking"),
        ],
        false => [
            ("loop doctor", "find what would fail unattended"),
            (schedule_command, "continue overnight runs after a restart"),
            ("loop run new \"OBJECTIVE\"", "begin an overnight run"),
        ],
    };
    let title = if has_github { "Next" } else { "Next, since there is no GitHub repository here" };
    lines.push(format!("\n{}", apply_style(BOLD, title)));
    let width = steps.iter().map(|(command, _)| command.len()).max().unwrap_or(0);
    lines
        .extend(steps.map(|(command, purpose)| {
            format!("  {command:width$}  {}", apply_style(DIM, format_args!("# {purpose}")))
        }));
    lines.extend(has_github.then(|| format!("\nThen label an issue `{}`.", config.queue.label)));
    lines.join("\n")
}
