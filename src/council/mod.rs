//! The council: reviewers try to refute that an objective is met, and a judge evaluates their findings.

mod pull_request;
mod reviewer;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::domain::{
    council::{
        roles::Role,
        verdict::{CouncilVerdict, JudgeResult, ReviewerFinding, ReviewerResult},
    },
    model::{Oid, job::GateResult},
    text::template,
};
pub use pull_request::{PullRequestReview, review_pull_request};
pub use reviewer::{ReviewerLauncher, ReviewerPrompt};

const JUDGE_ROLE: &str = "Judge";
/// A reviewer that returns no valid answer is retried once.
const MAX_ASK_ATTEMPTS: usize = 2;

pub struct ReviewRequest<'a> {
    pub objective: &'a str,
    /// The commit that the work started from.
    pub base: Option<&'a Oid>,
    pub gates: &'a [GateResult],
    pub panel: Vec<Role>,
    /// Results that reviewers have already returned for the same commit.
    pub cached_results: Vec<ReviewerResult>,
}

/// Runs the council's prompts through agents, within the caller's limits.
pub trait ReviewerRunner {
    /// The reason that a review ends early, such as the brake.
    type Error;

    /// Runs one prompt and returns the structured answer, if any.
    fn run_prompt(&mut self, reviewer_prompt: &ReviewerPrompt) -> Result<Option<Value>, Self::Error>;

    fn record_result(&mut self, result: &ReviewerResult) -> Result<(), Self::Error>;
}

/// Runs one review round. No reviewer runs if a gate failed, and the judge does not run if a reviewer gave no answer.
pub fn run_review<C: ReviewerRunner>(request: &ReviewRequest, runner: &mut C) -> Result<CouncilVerdict, C::Error> {
    let gates = request.gates.to_vec();
    if gates.iter().any(|gate| !gate.passed) {
        return Ok(CouncilVerdict::from_results(gates, vec![], None));
    }
    let mut results = Vec::new();
    for role in &request.panel {
        if let Some(cached_result) = request.cached_results.iter().find(|result| result.role == role.name) {
            results.push(cached_result.clone());
            continue;
        }
        let prompt = request.render_prompt("member.md", include_str!("templates/member.md"), json!(role));
        let reviewer_prompt = ReviewerPrompt {
            role: &role.name,
            prompt,
            schema: build_answer_schema("refuted", "evidence"),
            base: request.base,
            needs_setup: true,
        };
        let result = ReviewerResult {
            role: role.name.clone(),
            finding: ask_with_retry(runner, &reviewer_prompt, ReviewerFinding::validate)?,
        };
        if result.finding.is_some() {
            runner.record_result(&result)?;
        }
        results.push(result);
    }
    if results.iter().any(|result| result.finding.is_none()) {
        return Ok(CouncilVerdict::from_results(gates, results, None));
    }
    let prompt = request.render_prompt("judge.md", include_str!("templates/judge.md"), json!(results));
    let reviewer_prompt = ReviewerPrompt {
        role: JUDGE_ROLE,
        prompt,
        schema: build_answer_schema("met", "summary"),
        base: request.base,
        needs_setup: false,
    };
    let judge_result = ask_with_retry::<_, JudgeResult>(runner, &reviewer_prompt, Some)?;
    Ok(CouncilVerdict::from_results(gates, results, judge_result))
}

fn ask_with_retry<C: ReviewerRunner, T: DeserializeOwned>(
    runner: &mut C,
    reviewer_prompt: &ReviewerPrompt,
    validate: fn(T) -> Option<T>,
) -> Result<Option<T>, C::Error> {
    for _ in 0..MAX_ASK_ATTEMPTS {
        if let Some(answer) = runner
            .run_prompt(reviewer_prompt)?
            .and_then(|answer| serde_json::from_value(answer).ok())
            .and_then(validate)
        {
            return Ok(Some(answer));
        }
    }
    Ok(None)
}

/// Builds the JSON schema of a reviewer's or the judge's answer: a boolean, a string and a list of gaps.
fn build_answer_schema(decision_key: &str, statement_key: &str) -> Value {
    json!({
        "type": "object",
        "properties": {
            decision_key: { "type": "boolean" },
            statement_key: { "type": "string" },
            "gaps": { "type": "array", "items": { "type": "string" } },
        },
        "required": [decision_key, statement_key, "gaps"],
        "additionalProperties": false,
    })
}

impl ReviewRequest<'_> {
    fn render_prompt(&self, name: &str, source: &str, input: Value) -> String {
        let values = json!({ "objective": self.objective, "base": self.base, "gates": self.gates });
        let rendered_request = template::render_built_in("request.md", include_str!("templates/request.md"), values);
        template::render_built_in(name, source, json!({ "request": rendered_request.trim_end(), "input": input }))
    }
}

/// Renders `verdict` as Markdown, for a comment or a report.
pub fn render_verdict(verdict: &CouncilVerdict) -> String {
    template::render_built_in("verdict.md", include_str!("templates/verdict.md"), verdict).trim_end().into()
}
