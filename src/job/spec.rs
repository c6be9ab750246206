//! The input of the job pipeline.

use crate::{
    agent::{AgentRequest, JobLog},
    domain::model::Time,
};

/// The steps of one job, in the order in which they run, and the settings that they share.
#[derive(Clone, Copy)]
pub struct JobSpec<'a> {
    /// Whether to run `agent.setup`.
    pub runs_setup: bool,
    pub agent: Option<AgentRequest<'a>>,
    /// Whether to capture the workspace's files, which happens even if setup or the agent failed.
    pub takes_snapshot: bool,
    /// Whether to run `agent.gates`, if the earlier steps succeeded and left work to check.
    pub runs_gates: bool,
    pub deadline: Time,
    pub log: &'a JobLog,
    /// Added to the environment of each process.
    pub variables: &'a [(&'a str, String)],
}

impl<'a> JobSpec<'a> {
    /// Returns a spec with no step enabled.
    pub fn new(deadline: Time, log: &'a JobLog, variables: &'a [(&'a str, String)]) -> Self {
        Self { runs_setup: false, agent: None, takes_snapshot: false, runs_gates: false, deadline, log, variables }
    }
}
