//! Checks of the GitHub Actions workflows in this checkout that run `loop-tick` on a schedule.

use std::{collections::BTreeSet, fs, path::Path};

use croner::parser::CronParser;

use super::tick_account::{ADD_TOKEN_REMEDY, TickAccount, WORKFLOW_TOKEN_LIMITS};
use crate::{
    domain::{
        credentials::{ANTHROPIC_API_KEY, CLAUDE_OAUTH_TOKEN, CODEX_API_KEY},
        model::diagnostic::Diagnostic,
    },
    github::{self, GitHub, RepoMetadata},
    os::{files, log_error::LogError},
};

const CHECK_NAME: &str = "actions";
/// Monthly Actions minutes included for a free account's private repositories.
const FREE_MINUTES_PER_MONTH: usize = 2_000;
const AGENT_CREDENTIAL_SECRETS: [&str; 3] =
    [CLAUDE_OAUTH_TOKEN.variable, ANTHROPIC_API_KEY.variable, CODEX_API_KEY.variable];

pub struct Workflow {
    file: String,
    text: String,
}

impl Workflow {
    pub fn load_all(root: &Path) -> Vec<Self> {
        let entries = fs::read_dir(root.join(".github/workflows")).into_iter().flatten().flatten();
        let parsed = entries.filter_map(|entry| {
            let file = entry
                .file_name()
                .into_string()
                .ok()
                .filter(|name| name.ends_with(".yml") || name.ends_with(".yaml"))?;
            Some(Self { file, text: files::read_text(&entry.path()).or_log("read a workflow")?? })
        });
        let mut workflows: Vec<_> =
            parsed.filter(|workflow| workflow.schedules().next().is_some() && workflow.runs_loop_tick()).collect();
        workflows.sort_by(|a, b| a.file.cmp(&b.file));
        workflows
    }

    fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines().map(|line| line.trim_start_matches([' ', '-']).trim_end())
    }

    fn runs_loop_tick(&self) -> bool {
        self.lines().any(|line| line.trim_start_matches("run: ").split(' ').next() == Some("loop-tick"))
    }

    /// Enterprise Server runs them only up to version 3.
    fn uses_current_artifact_actions(&self) -> bool {
        let mut versions = self.lines().filter_map(|line| line.strip_prefix("uses: actions/upload-artifact@v"));
        versions
            .any(|version| version.split(['.', '-', ' ']).next().and_then(|major| major.parse::<u32>().ok()) > Some(3))
    }

    fn schedules(&self) -> impl Iterator<Item = &str> {
        self.lines().filter_map(|line| line.strip_prefix("cron:")).map(|value| {
            let without_comment = value.split('#').next().unwrap_or(value);
            without_comment.trim_matches([' ', '"', '\''])
        })
    }

    /// Each tick is billed at least one minute. The day and month fields are ignored, so every schedule counts as
    /// daily.
    fn estimate_monthly_minutes(&self) -> usize {
        30 * self.schedules().filter_map(count_daily_ticks).sum::<usize>()
    }

    pub fn run_checks(
        &self,
        github: &GitHub,
        metadata: &RepoMetadata,
        secret_names: Option<&BTreeSet<String>>,
        is_armed: bool,
    ) -> github::Result<Vec<Diagnostic>> {
        let file = &self.file;
        let mut diagnostics = vec![match github.fetch_workflow_state(file)?.as_deref() {
            None => Diagnostic::needs_human(
                CHECK_NAME,
                format!("GitHub shows no workflow {file}"),
                "push it to the default branch",
            ),
            Some("active") if metadata.is_private => Diagnostic::pass(CHECK_NAME, format!("{file} is active")),
            Some("active") => {
                Diagnostic::pass(CHECK_NAME, format!("{file} is active; 60 days without activity would disable it"))
            }
            Some("disabled_manually") if !is_armed => {
                Diagnostic::pass(CHECK_NAME, format!("{file} is disabled until `loop arm`"))
            }
            Some(state) => Diagnostic::needs_human(
                CHECK_NAME,
                format!("{file} does not run ({state})"),
                "`loop arm`, or enable it on the Actions page",
            ),
        }];
        diagnostics.extend((github.is_enterprise_server() && self.uses_current_artifact_actions()).then(|| {
            let message = format!("{file} uses artifact actions that GitHub Enterprise Server cannot run");
            Diagnostic::needs_human(CHECK_NAME, message, "delete it, and tick from a machine with `loop schedule`")
        }));
        diagnostics.extend(self.check_secrets(github, secret_names)?);
        let minutes = self.estimate_monthly_minutes();
        diagnostics.extend((metadata.is_private && minutes > FREE_MINUTES_PER_MONTH).then(|| {
            let message = format!(
                "its schedule alone can bill {minutes} minutes in 30 days; a free plan includes {FREE_MINUTES_PER_MONTH}"
            );
            Diagnostic::warn("minutes", message, "tick less often, since labels, reviews and checks also start a tick")
        }));
        Ok(diagnostics)
    }

    fn check_secrets(
        &self,
        github: &GitHub,
        secret_names: Option<&BTreeSet<String>>,
    ) -> github::Result<Vec<Diagnostic>> {
        const CHECK_NAME: &str = "secrets";
        let Some(secret_names) = secret_names else {
            let message = format!("this token may not list them; with only GITHUB_TOKEN, {WORKFLOW_TOKEN_LIMITS}");
            return Ok(vec![Diagnostic::warn(CHECK_NAME, message, format!("unless you have, {ADD_TOKEN_REMEDY}"))]);
        };
        let mut diagnostics = Vec::new();
        let agent_secrets: Vec<_> = AGENT_CREDENTIAL_SECRETS
            .into_iter()
            .filter(|name| self.text.contains(&format!("secrets.{name}")))
            .collect();
        if let Some(first) =
            agent_secrets.first().filter(|_| !agent_secrets.iter().any(|name| secret_names.contains(*name)))
        {
            let remedy = format!("`gh secret set {first}`, unless an environment holds it");
            diagnostics.push(Diagnostic::warn(
                CHECK_NAME,
                format!("the agent would have no login: there is no secret {first}"),
                remedy,
            ));
        }
        if TickAccount::for_workflow(Some(secret_names)) == TickAccount::WorkflowToken {
            diagnostics.push(if github.can_actions_create_pull_requests()? == Some(false) {
                let remedy = format!("allow it under Settings, Actions, General; or {ADD_TOKEN_REMEDY}");
                Diagnostic::needs_human(
                    CHECK_NAME,
                    "it has only GITHUB_TOKEN, which may not open pull requests here",
                    remedy,
                )
            } else {
                Diagnostic::warn(
                    CHECK_NAME,
                    format!("it has only GITHUB_TOKEN, so {WORKFLOW_TOKEN_LIMITS}"),
                    ADD_TOKEN_REMEDY,
                )
            });
        }
        diagnostics.extend(
            diagnostics.is_empty().then(|| Diagnostic::pass(CHECK_NAME, "those that the workflow needs exist")),
        );
        Ok(diagnostics)
    }
}

/// Counts the times of day that a cron `schedule` matches. Returns `None` if it is invalid.
fn count_daily_ticks(schedule: &str) -> Option<usize> {
    // GitHub accepts a step after a single value, as in `7/30`.
    let pattern = CronParser::builder().sloppy_ranges(true).build().parse(schedule).ok()?.pattern;
    let minute_count = (0..60).filter(|minute| pattern.minute_match(*minute).unwrap_or(false)).count();
    Some(minute_count * (0..24).filter(|hour| pattern.hour_match(*hour).unwrap_or(false)).count())
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_ticks_for_each_cron_field_syntax() {
        let counts = ["*", "*/5", "7,37", "3-59/15", "7/30", "17", "*/0", "x-"]
            .map(|minutes| super::count_daily_ticks(&format!("{minutes} 9 * * *")));
        assert_eq!(counts, [Some(60), Some(12), Some(2), Some(4), Some(2), Some(1), None, None]);
    }
}
