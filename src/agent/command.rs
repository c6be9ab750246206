//! The `command` agent: any program that takes a prompt on standard input.

use anyhow::Result;
use serde_json::Value;

use super::{
    backend::{AgentBackend, Capabilities},
    output::{OutputCapture, extract_redacted_tail},
    process_builder::{ProcessBuilder, find_agent_binary},
    request::{AgentRequest, ExecutionContext},
    result::{AgentExit, AgentResult, AgentUnavailable},
};
use crate::{
    context::AppContext,
    domain::credentials::{API_KEYS, CredentialSet},
    process::reaper::EXIT_SPAWN_FAILED,
};

/// `EX_TEMPFAIL`: the exit code by which a command reports that its service is down or that it is logged out.
const EXIT_TEMPORARY_FAILURE: i32 = 75;
const COST_FILE: &str = "cost";
const MAX_JSON_CANDIDATES: usize = 64;

pub struct CommandBackend;

impl AgentBackend for CommandBackend {
    fn capabilities(&self) -> Capabilities {
        Capabilities { has_hook: false, reports_cost: false, installable_program: None }
    }

    fn credentials(&self) -> CredentialSet {
        API_KEYS
    }

    fn check_availability(&self, app: &AppContext) -> Result<(), AgentUnavailable> {
        find_agent_binary(app).map(drop)
    }

    fn run(&self, app: &AppContext, execution: &ExecutionContext, request: &AgentRequest) -> Result<AgentResult> {
        let mut process = ProcessBuilder::for_agent(app, self.credentials())?;
        process.set_env("LOOP_COST_FILE", process.output_path(COST_FILE));
        if let Some(cost_limit) = request.cost_limit {
            process.set_env("LOOP_MAX_USD", f64::from(cost_limit).to_string());
        }
        if request.read_only {
            process.set_env("LOOP_READ_ONLY", "1");
        }
        let mut prompt = request.prompt.to_owned();
        if let Some(schema) = request.schema {
            process.set_env("LOOP_SCHEMA_FILE", process.write_scratch_file("schema.json", &schema.to_string())?);
            prompt +=
                &format!("\n\nEnd your reply with one JSON object, starting on a new line, of this schema: {schema}\n");
        }

        let mut capture = OutputCapture::new(execution.log, Some(app.config.agent.stall.0));
        let exit = process.run(execution, &prompt, &mut capture)?;
        let agent_exit = exit.termination_reason.unwrap_or(match exit.code {
            Some(0) => AgentExit::Finished,
            Some(EXIT_SPAWN_FAILED | EXIT_TEMPORARY_FAILURE) => AgentExit::Unavailable,
            _ => AgentExit::Failed,
        });
        let output = if agent_exit == AgentExit::Finished {
            capture.stdout.to_text()
        } else {
            let output = capture.combined.to_text();
            process.explain_denial(execution, &output).map_or(output.clone(), |note| format!("{output}\n({note})"))
        };
        let reported_cost = process.read_output_file(COST_FILE).and_then(|text| text.parse().ok());
        Ok(AgentResult {
            exit: agent_exit,
            cost: reported_cost.or((agent_exit == AgentExit::Unavailable).then(Default::default)),
            structured_output: request.schema.and_then(|_| find_last_json_object(&capture.stdout.to_text())),
            text: extract_redacted_tail(&output, &app.redactor),
        })
    }
}

/// Returns the last top-level JSON object that starts a line of `output`.
fn find_last_json_object(output: &str) -> Option<Value> {
    let starts = output
        .rmatch_indices('{')
        .map(|(offset, _)| offset)
        .filter(|offset| *offset == 0 || output[..*offset].ends_with('\n'));
    let objects = starts.take(MAX_JSON_CANDIDATES).filter_map(|offset| {
        let mut values = serde_json::Deserializer::from_str(&output[offset..]).into_iter::<Value>();
        let object = values.next()?.ok()?;
        Some((offset + values.byte_offset(), object))
    });
    objects.max_by_key(|(end_offset, _)| *end_offset).map(|(_, object)| object)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_last_top_level_json_object() {
        let output = "{\"old\": 1}\nSo:\n```json\n{\"gaps\": [\n{\"a\": 1}\n]}\n```\n{oops";
        assert_eq!(find_last_json_object(output), Some(json!({"gaps": [{"a": 1}]})));
        assert_eq!(find_last_json_object("the schema is {\"type\": \"object\"}"), None);
    }
}
