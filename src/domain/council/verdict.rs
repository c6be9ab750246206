//! Reviewer and judge results, and the pure function that combines them into a verdict.

use serde::{Deserialize, Serialize};

use crate::domain::{model::job::GateResult, text};

const MAX_GAPS: usize = 12;
const MAX_STATEMENT_CHARS: usize = 2_000;

/// A reviewer's answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReviewerFinding {
    /// Whether the reviewer showed that the objective is not met.
    pub refuted: bool,
    pub evidence: String,
    #[serde(default)]
    pub gaps: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReviewerResult {
    pub role: String,
    /// `None` if the reviewer gave no answer.
    pub finding: Option<ReviewerFinding>,
}

/// The Judge's answer.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct JudgeResult {
    pub met: bool,
    pub summary: String,
    #[serde(default)]
    pub gaps: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReviewStatus {
    Met,
    NotMet,
    /// A reviewer or the judge gave no answer.
    Unreviewed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CouncilVerdict {
    #[serde(rename = "standing")]
    pub status: ReviewStatus,
    pub summary: String,
    /// Remaining work. Non-empty if and only if `status` is `NotMet`.
    pub gaps: Vec<String>,
    #[serde(rename = "opinions")]
    pub reviewer_results: Vec<ReviewerResult>,
    pub gates: Vec<GateResult>,
}

fn sanitize_statement(statement: &str) -> String {
    text::truncate_chars(text::strip_control_chars(statement).trim(), MAX_STATEMENT_CHARS)
}

fn sanitize_gaps(gaps: &[String]) -> Vec<String> {
    gaps.iter().map(|gap| sanitize_statement(gap)).filter(|gap| !gap.is_empty()).take(MAX_GAPS).collect()
}

impl ReviewerFinding {
    /// Sanitizes the finding. Returns `None` if `evidence` is empty.
    pub fn validate(self) -> Option<Self> {
        let evidence = sanitize_statement(&self.evidence);
        (!evidence.is_empty()).then(|| Self { evidence, gaps: sanitize_gaps(&self.gaps), ..self })
    }
}

impl CouncilVerdict {
    /// The status is `Met` only if all gates passed, every reviewer answered and the judge reported `met` with no gaps.
    pub fn from_results(
        gates: Vec<GateResult>,
        reviewer_results: Vec<ReviewerResult>,
        judge_result: Option<JudgeResult>,
    ) -> Self {
        let failed_gates: Vec<_> = gates.iter().filter(|gate| !gate.passed).collect();
        let unanswered_roles: Vec<_> =
            reviewer_results.iter().filter(|result| result.finding.is_none()).map(|result| &*result.role).collect();
        let (status, summary, gaps) = match judge_result {
            _ if !failed_gates.is_empty() => {
                let format_gap = |gate: &&GateResult| {
                    let output = text::to_code_block(text::tail_bytes(&gate.output_tail, MAX_STATEMENT_CHARS));
                    format!("Make the gate {} pass\nIts output ended:\n{output}", text::to_code_span(&gate.command))
                };
                let summary = format!("{} failed.", text::pluralize(failed_gates.len(), "gate"));
                (ReviewStatus::NotMet, summary, failed_gates.iter().map(format_gap).collect())
            }
            _ if !unanswered_roles.is_empty() => {
                (ReviewStatus::Unreviewed, format!("No answer from {}.", unanswered_roles.join(", ")), vec![])
            }
            None => (ReviewStatus::Unreviewed, "No answer from the Judge.".into(), vec![]),
            Some(judge_result) => {
                match (judge_result.met, sanitize_statement(&judge_result.summary), sanitize_gaps(&judge_result.gaps)) {
                    (true, summary, gaps) if gaps.is_empty() => (ReviewStatus::Met, summary, gaps),
                    (_, summary, gaps) if gaps.is_empty() => (
                        ReviewStatus::NotMet,
                        summary.clone(),
                        vec![format!("Meet the objective. The Judge said: {summary}")],
                    ),
                    (_, summary, gaps) => (ReviewStatus::NotMet, summary, gaps),
                }
            }
        };
        Self { status, summary, gaps, reviewer_results, gates }
    }

    pub fn is_met(&self) -> bool {
        self.status == ReviewStatus::Met
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn met_requires_passing_gates_all_answers_and_no_gaps() {
        for case in 0..32 {
            let [passed, answered, has_judge_result, met, has_no_gaps] = [1, 2, 4, 8, 16].map(|bit| case & bit != 0);
            let gate = GateResult { command: "make".into(), passed, output_tail: String::new() };
            let finding = answered.then(|| ReviewerFinding { refuted: false, evidence: "ran it".into(), gaps: vec![] });
            let gaps = if has_no_gaps { vec![" ".into()] } else { vec!["add a test".into()] };
            let judge_result = has_judge_result.then(|| JudgeResult { met, summary: "so".into(), gaps });
            let verdict = CouncilVerdict::from_results(
                vec![gate],
                vec![ReviewerResult { role: "QA".into(), finding }],
                judge_result,
            );
            assert_eq!(verdict.is_met(), case == 31, "{verdict:?}");
            assert_eq!(verdict.gaps.is_empty(), verdict.status != ReviewStatus::NotMet, "{verdict:?}");
        }
    }
}
