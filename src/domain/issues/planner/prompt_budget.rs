//! Limits the size of the GitHub text in a prompt, and records what was left out.

use super::feedback::Request;
use crate::domain::{
    model::{NodeId, job::Comment},
    text,
};

const MAX_BODY_BYTES: usize = 100_000;
const MAX_REQUEST_BYTES: usize = 100_000;
const MAX_DISCUSSION_BYTES: usize = 80_000;
const MAX_COMMENT_BYTES: usize = 70_000;
const MAX_FINDING_BYTES: usize = 16_000;
const MAX_HUNK_BYTES: usize = 4000;
/// Approximates the author, id and line range that a template adds to a comment.
const COMMENT_OVERHEAD_BYTES: usize = 150;
/// Each thread's reply is an outbox entry, so this bounds the size of the state.
const MAX_REQUEST_COUNT: usize = 100;

#[derive(Default)]
pub(super) struct PromptBudget {
    truncated_text_count: usize,
    omitted_comment_count: usize,
    /// The requests that the next job gets.
    pub deferred_request_ids: Vec<NodeId>,
}

fn compute_size(comment: &Comment) -> usize {
    let texts = std::iter::once(&comment.text)
        .chain(comment.location.iter().flat_map(|location| [&location.path, &location.hunk]))
        .chain(comment.finding.as_ref().map(|finding| &finding.text));
    COMMENT_OVERHEAD_BYTES + texts.map(|text| text::to_code_block(text).len()).sum::<usize>()
}

impl PromptBudget {
    pub fn fit_body(&mut self, mut body: String) -> String {
        self.truncate_text(&mut body, MAX_BODY_BYTES);
        body
    }

    /// Returns the first of `requests` that fit, and at least one. The others are deferred.
    pub fn fit_requests(&mut self, requests: Vec<Request>) -> Vec<Request> {
        let (mut included, mut total_bytes) = (Vec::new(), 0);
        for mut request in requests {
            let mut request_budget = Self::default();
            request.comments = request_budget.fit_newest(request.comments, MAX_REQUEST_BYTES);
            total_bytes += request.comments.iter().map(compute_size).sum::<usize>();
            if included.is_empty() || (total_bytes <= MAX_REQUEST_BYTES && included.len() < MAX_REQUEST_COUNT) {
                self.truncated_text_count += request_budget.truncated_text_count;
                self.omitted_comment_count += request_budget.omitted_comment_count;
                included.push(request);
            } else {
                self.deferred_request_ids.push(request.id);
            }
        }
        included
    }

    /// `comments` is in chronological order. Those that have an `id` are requests that already fit.
    pub fn fit_discussion(&mut self, comments: Vec<Comment>) -> Vec<Comment> {
        self.fit_newest(comments, MAX_DISCUSSION_BYTES)
    }

    /// Retains the newest comment, then each older one that fits in `max_bytes`.
    fn fit_newest(&mut self, comments: Vec<Comment>, max_bytes: usize) -> Vec<Comment> {
        let (mut included, mut total_bytes) = (Vec::new(), 0);
        for mut comment in comments.into_iter().rev() {
            let previous_truncated_count = self.truncated_text_count;
            self.truncate_comment(&mut comment);
            let size = if comment.id.is_some() { 0 } else { compute_size(&comment) };
            if total_bytes == 0 || size == 0 || total_bytes + size <= max_bytes {
                total_bytes += size;
                included.push(comment);
            } else {
                self.truncated_text_count = previous_truncated_count;
                self.omitted_comment_count += 1;
            }
        }
        included.reverse();
        included
    }

    fn truncate_comment(&mut self, comment: &mut Comment) {
        self.truncate_text(&mut comment.text, MAX_COMMENT_BYTES);
        if let Some(finding) = &mut comment.finding {
            self.truncate_text(&mut finding.text, MAX_FINDING_BYTES);
        }
        // A hunk ends at the commented line.
        if let Some(location) = &mut comment.location {
            location.hunk = text::tail_bytes(&location.hunk, MAX_HUNK_BYTES).into();
        }
    }

    fn truncate_text(&mut self, text: &mut String, max_bytes: usize) {
        const SUFFIX: &str = "\n[truncated]";
        if text.len() > max_bytes {
            text.replace_range(text.floor_char_boundary(max_bytes - SUFFIX.len()).., SUFFIX);
            self.truncated_text_count += 1;
        }
    }

    /// Returns a phrase for each kind of omission.
    pub fn list_omissions(&self) -> Vec<String> {
        let omissions = [
            (self.truncated_text_count, "long text", ", after the mark `[truncated]`"),
            (self.omitted_comment_count, "older comment", ""),
            (self.deferred_request_ids.len(), "later request", ", which the next job gets"),
        ];
        let omissions = omissions.into_iter().filter(|(count, ..)| *count > 0);
        omissions.map(|(count, noun, suffix)| text::pluralize(count, noun) + suffix).collect()
    }
}
