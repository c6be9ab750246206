//! Creates the pull request of a job, and keeps its title and body current.

use serde_json::json;
use tracing::warn;

use super::state_store::StateStore;
use crate::{
    domain::{
        config::Config,
        issues::{
            pull_body::{CLOSING_KEYWORD, PARTIAL_KEYWORD, PullBody, extract_pull_text},
            state::{Lease, PullRequestStatus, PushStatus, RepoState},
        },
        model::{
            Action,
            job::{JobResult, JobStatus, PullText},
            repo_snapshot::NEEDS_HUMAN,
            report::{MAX_TITLE_CHARS, RESULT_FILE_VARIABLE, ReportStatus},
        },
        text::{
            self,
            inert::{to_inert_markdown, to_inert_text},
            template,
        },
    },
    github::{self, GitHub, NewPullRequest, OpenPullRequest, RejectionReason},
};

/// GitHub's limit.
const MAX_BODY_CHARS: usize = 65_536;
/// These limits apply after escaping, and together stay below `MAX_BODY_CHARS`.
const MAX_DESCRIPTION_CHARS: usize = 45_000;
const MAX_GATE_COMMAND_CHARS: usize = 150;
const MAX_PATH_CHARS: usize = 100;
const MAX_NOTE_CHARS: usize = 1000;
const SHORT_OID_LENGTH: usize = 7;
/// In the loop's part, what describes a commit is between these.
const SUMMARY_END: &str = "</summary>";
const COMMANDS_HEADING: &str = "**To ask for a change:**";
const LINE_WIDTH: usize = 100;

/// Formats agent output as a code block, which disables mentions and references. Wraps lines, because code blocks do
/// not.
pub(super) fn to_wrapped_code_block(text: &str) -> String {
    let wrapped = textwrap::fill(text.trim(), textwrap::Options::new(LINE_WIDTH).break_words(false));
    if wrapped.is_empty() { wrapped } else { text::to_code_block(&wrapped) }
}

/// Returns Markdown that names the agent's ignored files, if there are any.
pub(super) fn describe_ignored_paths(job_result: &JobResult) -> Option<String> {
    let gate_warning = if job_result.gates_need_ignored_paths { " **The gates fail without them.**" } else { "" };
    let paths = job_result.format_ignored_paths();
    let paths: Vec<_> = paths.lines().map(|path| to_inert_code(path, MAX_PATH_CHARS)).collect();
    (!paths.is_empty()).then(|| {
        format!("The agent created files that git ignores, so they are not pushed: {}.{gate_warning}", paths.join(", "))
    })
}

/// Returns Markdown that says why the agent's result file was ignored, if it was.
pub(super) fn describe_report_problems(job_result: &JobResult) -> Option<String> {
    let problems = job_result.report.problems.join("; ");
    (!problems.is_empty())
        .then(|| format!("Ignored in `{RESULT_FILE_VARIABLE}`: {}", to_inert_code(&problems, MAX_NOTE_CHARS)))
}

/// A repository can use the body as the merge commit's message, where closing keywords in code take effect.
fn to_inert_code(code: &str, max_chars: usize) -> String {
    to_inert_text(&text::to_code_span(&text::truncate_chars(code, max_chars)))
}

fn to_status(pull_request: &OpenPullRequest) -> PullRequestStatus {
    let OpenPullRequest { number, node_id, draft, .. } = pull_request;
    PullRequestStatus::Open { number: *number, id: node_id.clone(), is_draft: *draft }
}

/// Returns the text of the pull request of `lease`, unless its author has no write access: anyone can open a pull request
/// from the loop's branch. `login` is the loop's.
pub(super) fn fetch_pull_text(github: &GitHub, lease: &Lease, login: &str) -> github::Result<Option<PullText>> {
    if lease.pr.is_none() || lease.action == Action::Review {
        return Ok(None);
    }
    let Some(OpenPullRequest { title, body, user: Some(author), .. }) = github.find_open_pull_request(&lease.branch)?
    else {
        return Ok(None);
    };
    let is_trusted = author.login == login || github.has_write_access(&author.login)?;
    Ok(is_trusted.then(|| extract_pull_text(&title, &body.unwrap_or_default())))
}

/// Returns true if the pull request of `lease` has another head, or has `needs-human`.
pub(super) fn has_user_intervened(github: &GitHub, lease: &Lease) -> github::Result<bool> {
    let (details, _) = github.fetch_item_details(lease.issue, lease.pr)?;
    Ok(details.pull_request.is_some_and(|pull_request| {
        Some(&pull_request.head) != lease.head.as_ref() || pull_request.labels.contains(NEEDS_HUMAN)
    }))
}

fn format_title(title: &str) -> String {
    text::truncate_chars(&to_inert_text(&text::to_single_line(title)), MAX_TITLE_CHARS)
}

/// Escaping makes text longer, so `markdown` is truncated until its escaped form fits.
fn format_description(markdown: &str) -> String {
    let limits = std::iter::successors(Some(MAX_DESCRIPTION_CHARS), |max_chars| Some(max_chars / 2));
    let mut candidates = limits.map(|max_chars| to_inert_markdown(&text::truncate_chars(markdown, max_chars)));
    candidates.find(|description| description.chars().count() <= MAX_DESCRIPTION_CHARS).unwrap_or_default()
}

/// A job whose push has been attempted.
pub(super) struct PublishedJob<'a> {
    pub store: StateStore<'a>,
    pub lease: &'a Lease,
    pub result: &'a JobResult,
    pub push_status: &'a PushStatus,
    /// The pushed commit includes changes that the gates did not run on.
    pub has_new_base: bool,
    /// Does not include the job's cost.
    pub state: &'a RepoState,
}

impl PublishedJob<'_> {
    /// Creates the pull request. Also returns GitHub's error if the status is `Rejected`.
    pub fn create_pull_request(&self, issue_title: &str) -> github::Result<(PullRequestStatus, Option<github::Error>)> {
        let (StateStore { github, config, .. }, lease, report) = (self.store, self.lease, &self.result.report);
        let title = format_title(report.title.as_deref().or(report.default_title.as_deref()).unwrap_or(issue_title));
        let description = format_description(self.result.get_description());
        let body = PullBody::new(&title, &description, &self.format_reference(), &self.render_status(None)).render();
        let request = NewPullRequest {
            title: &title,
            body: &body,
            head: &lease.branch,
            base: &lease.base,
            draft: config.council.on_prs || config.pull.draft,
        };
        match github.create_pull_request(request) {
            Ok(created) => Ok((to_status(&created), None)),
            Err(error) if error.is_rejection(RejectionReason::NoCommits) => Ok((PullRequestStatus::None, None)),
            Err(error)
                if matches!(error.status(), Some(403 | 404 | 422))
                    && !error.is_rejection(RejectionReason::AlreadyExists) =>
            {
                Ok((PullRequestStatus::Rejected, Some(error)))
            }
            // The pull request may have been created despite the error.
            Err(error) => Ok((to_status(&github.find_open_pull_request(&lease.branch)?.ok_or(error)?), None)),
        }
    }

    /// Updates the open pull request, if there is one. Also returns true if this job has revised its title or description.
    pub fn update_pull_request(&self) -> github::Result<(PullRequestStatus, bool)> {
        let github = self.store.github;
        let Some(pull_request) = github.find_open_pull_request(&self.lease.branch)? else {
            return Ok((PullRequestStatus::None, false));
        };
        let status = to_status(&pull_request);
        let Some(current) = PullBody::parse(&pull_request.title, pull_request.body.as_deref().unwrap_or_default())
        else {
            return Ok((status, false));
        };
        let revised = self.revise_body(current.clone());
        let (title, body) = ((revised.title != current.title).then(|| revised.title.text()), revised.render());
        if revised == current || body.chars().count() > MAX_BODY_CHARS {
            return Ok((status, current.is_revised_by(&self.lease.id)));
        }
        match github.edit_pull_request(pull_request.number, title, &body) {
            Err(error) if matches!(error.status(), Some(403 | 404 | 422)) => {
                warn!("the title and description of #{} were not updated: {error}", pull_request.number);
                Ok((status, false))
            }
            result => result.map(|()| (status, revised.is_revised_by(&self.lease.id))),
        }
    }

    /// Returns true if the branch has the files that the job left.
    fn is_work_on_branch(&self) -> bool {
        match self.push_status {
            PushStatus::Pushed(_) => true,
            PushStatus::Unchanged => self.result.status == JobStatus::Done && self.lease.action != Action::Review,
            _ => false,
        }
    }

    /// An unfinished job may have written its result file before the work that it describes.
    fn has_agent_finished(&self) -> bool {
        matches!(self.result.status, JobStatus::Done | JobStatus::GatesFailed)
    }

    fn revise_body(&self, mut body: PullBody) -> PullBody {
        let report = &self.result.report;
        if self.is_work_on_branch() && self.has_agent_finished() {
            let is_title_revised = report.title.as_ref().is_some_and(|title| body.title.revise(&format_title(title)));
            let is_description_revised =
                report.body.as_ref().is_some_and(|markdown| body.description.revise(&format_description(markdown)));
            // A job that only repairs the branch does not complete partial work.
            let may_complete = !matches!(self.lease.action, Action::CiFix | Action::Rebase);
            let has_status = report.status == Some(ReportStatus::Partial)
                || (report.status == Some(ReportStatus::Done) && may_complete);
            let is_reference_revised = has_status && body.reference.revise(&self.format_reference());
            if is_title_revised || is_description_revised || is_reference_revised {
                body.record_revision(&self.lease.id);
            }
        }
        let has_new_checks = matches!(self.push_status, PushStatus::Pushed(_))
            || (self.is_work_on_branch() && !(self.result.gates.is_empty() && report.problems.is_empty()));
        let earlier_checks = body.status.text().split_once(SUMMARY_END).filter(|_| !has_new_checks);
        let earlier_checks = earlier_checks.and_then(|(_, rest)| Some(rest.rsplit_once(COMMANDS_HEADING)?.0.trim()));
        let status = self.render_status(earlier_checks);
        body.status.revise(&status);
        body
    }

    fn format_reference(&self) -> String {
        let is_partial = self.result.report.status == Some(ReportStatus::Partial);
        format!("{} #{}", if is_partial { PARTIAL_KEYWORD } else { CLOSING_KEYWORD }, self.lease.issue)
    }

    /// `earlier_checks` replaces the job's gate results, ignored files and problems.
    fn render_status(&self, earlier_checks: Option<&str>) -> String {
        let (config, result): (&Config, _) = (self.store.config, self.result);
        let earlier_cost = self.state.items.get(&self.lease.issue).map(|issue_state| issue_state.total_usd);
        let total_cost = earlier_cost.unwrap_or_default() + result.cost.unwrap_or_default();
        let head = match self.push_status {
            PushStatus::Pushed(head) => Some(head),
            _ => self.lease.head.as_ref(),
        };
        // The results of an unfinished job are those of an earlier turn.
        let gates = result.gates.iter().filter(|_| self.has_agent_finished());
        let gates = gates.map(
            |gate| json!({ "passed": gate.passed, "command": to_inert_code(&gate.command, MAX_GATE_COMMAND_CHARS) }),
        );
        let values = json!({
            "cost": (result.cost.is_some() || !total_cost.is_zero()).then(|| total_cost.to_string()),
            "is_subscription": config.meters_usage(),
            "earlier_checks": earlier_checks,
            "commit": head.map(|head| head.0.chars().take(SHORT_OID_LENGTH).collect::<String>()).unwrap_or_default(),
            "has_gates": !config.agent.gates.is_empty(),
            "gates": gates.collect::<Vec<_>>(),
            "gates_need_ignored_paths": result.gates_need_ignored_paths,
            "has_new_base": self.has_new_base,
            "ignored_paths": describe_ignored_paths(result),
            "backup_notes": to_inert_markdown(&text::truncate_chars(&result.extract_backup_notes(), MAX_NOTE_CHARS)),
            "report_problems": describe_report_problems(result),
            "commands_heading": COMMANDS_HEADING,
            "merges": config.merge.enabled,
        });
        template::render_built_in("pull_request.md", include_str!("pull_request.md"), values)
    }
}
