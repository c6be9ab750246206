//! The output of `loop schedule actions`.

use serde_json::json;

use crate::{
    app::schedule::{
        actions::{FileUpdate, RemainingSetup},
        binary_upload::{BinaryUpload, DEFAULT_RUNNER_PLATFORM},
    },
    domain::credentials::CLAUDE_OAUTH_TOKEN,
    domain::text::template,
    github::WORKFLOW_FILE,
    scheduler::actions::workflows::WorkflowAgent,
};

pub fn render_summary(updates: &[FileUpdate], setup: &RemainingSetup) -> String {
    let format_update =
        |update: &FileUpdate| format!("{} {}\n", if update.is_changed { "Wrote" } else { "Up to date:" }, update.path);
    format!("{}\n{}", updates.iter().map(format_update).collect::<String>(), render_next_steps(setup))
}

fn format_login_step(agent: &WorkflowAgent) -> String {
    match *agent.credential_names.as_slice() {
        // Only Codex's ChatGPT login has no variable.
        [] if agent.installed_program.is_some() => {
            "a secret cannot hold a ChatGPT login, so set agent.billing = \"api\" and \
            agent.price, and run this again with --force"
                .into()
        }
        [] => String::new(),
        [name] if name == CLAUDE_OAUTH_TOKEN.variable => format!("`claude setup-token`, then `gh secret set {name}`"),
        [name] => format!("`gh secret set {name}`"),
        _ => "`gh secret set` with the name of its API key".into(),
    }
}

fn render_next_steps(setup: &RemainingSetup) -> String {
    let login_steps: Vec<_> = setup.agents.iter().map(format_login_step).filter(|step| !step.is_empty()).collect();
    let values = json!({
        "needs_upload": setup.needs_upload,
        "logins": login_steps,
        "other_secrets": setup.other_secret_names,
        "installs_agent": setup.agents.iter().all(|agent| agent.installed_program.is_some()),
        "tick_file": WORKFLOW_FILE,
        "every": setup.interval.to_string(),
        "ticks": setup.monthly_tick_count,
        "cost": format!("${:.2}", setup.monthly_usd),
    });
    template::render_built_in("next steps", include_str!("next-steps.txt.jinja"), values)
}

pub fn render_upload(BinaryUpload { repo, git_ref, platform }: &BinaryUpload) -> String {
    let mut lines = vec![format!("Stored the binaries in {repo} as {git_ref}.")];
    lines.extend((platform != DEFAULT_RUNNER_PLATFORM).then(|| {
        format!("They serve only {platform} runners, and ubuntu-latest is {DEFAULT_RUNNER_PLATFORM}: see --build-from.")
    }));
    lines.join("\n")
}
