//! Prepares the agent's text for the comments that follow a job.

use super::LeaseStore;
use crate::domain::{
    issues::{outbox::MAX_DELIVERIES_PER_TICK, state::Lease},
    model::{
        Action,
        job::{JobResult, JobStatus, format_thread_request_id},
    },
    text::{self, inert::to_inert_markdown},
};

/// Escaping can lengthen the text, and GitHub's limit for a comment is 65,536 characters.
const MAX_COMMENT_CHARS: usize = 40_000;
/// The number of thread replies that `finish` delivers itself, with room for other notices.
const IMMEDIATE_REPLY_COUNT: usize = MAX_DELIVERIES_PER_TICK - 5;

/// Saves the reply to each review thread of `lease`. Returns the Markdown for the job's own comment: the last message
/// and every other reply.
pub(super) fn save_thread_replies(leases: &dyn LeaseStore, lease: &Lease, job_result: &JobResult) -> String {
    let report = &job_result.report;
    let mut remaining_replies: Vec<_> = report.replies.iter().map(|reply| reply.text.as_str()).collect();
    for index in 0..lease.review_thread_ids.len() {
        let Some(reply) = report.find_reply(&format_thread_request_id(index)) else { continue };
        leases.save_summary(&lease.id.to_thread_reply_id(index), &to_inert_markdown(reply));
        // The later ticks of a workflow run on other hosts, which do not have the saved reply.
        let is_deliverable = lease.workflow_run.is_none() || index < IMMEDIATE_REPLY_COUNT;
        if is_deliverable && job_result.status == JobStatus::Done {
            remaining_replies.retain(|text| !std::ptr::eq(*text, reply));
        }
    }
    // With the status `needs-human`, the question may be in `body` alone.
    let question_body = report.body.as_deref().filter(|_| job_result.status == JobStatus::NeedsHuman);
    let mut paragraphs = Vec::new();
    for paragraph in [job_result.summary.as_str()].into_iter().chain(question_body).chain(remaining_replies) {
        if !paragraphs.contains(&paragraph.trim()) {
            paragraphs.push(paragraph.trim());
        }
    }
    let markdown = text::truncate_chars(paragraphs.join("\n\n").trim(), MAX_COMMENT_CHARS);
    match job_result.status {
        JobStatus::NeedsHuman => to_inert_markdown(&markdown),
        JobStatus::Done if lease.action == Action::Feedback => to_inert_markdown(&markdown),
        // The summary may be a program's output.
        _ => super::pull_request::to_wrapped_code_block(&job_result.summary),
    }
}
