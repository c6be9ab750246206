//! Runs one reviewer: a new agent in a temporary copy of the work tree, so that it cannot modify the original.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use serde_json::Value;

use crate::{
    agent::{AgentRequest, CommandResults},
    context::AppContext,
    domain::{
        budget::Reservation,
        model::{
            Oid,
            job::{JobResult, JobStatus},
        },
    },
    git::{Git, ScratchCopy},
    job::{self, JobSpec, JobWorkspace, SnapshotStatus},
    os::prune,
    process::CancellationToken,
    sandbox,
};

/// An older copy was left behind by a killed process.
const COPY_RETENTION: Duration = Duration::from_secs(86_400);

pub struct ReviewerPrompt<'a> {
    pub role: &'a str,
    pub prompt: String,
    pub schema: Value,
    /// The commit that the work started from. The reviewer loads its instruction files, never the work's.
    pub base: Option<&'a Oid>,
    /// Whether to run `agent.setup` in the copy, so that the reviewer can build and test.
    pub needs_setup: bool,
}

#[derive(Clone, Copy)]
pub struct ReviewerLauncher<'a> {
    pub context: &'a AppContext,
    /// Supplies the deadline, log and variables.
    pub spec: JobSpec<'a>,
    /// The work to review, of which each reviewer gets a copy.
    pub work_directory: &'a Path,
    pub cancellation: &'a CancellationToken,
}

impl ReviewerLauncher<'_> {
    pub fn run_reviewer(self, reviewer_prompt: &ReviewerPrompt, reservation: Reservation) -> JobResult {
        let Self { context, spec: JobSpec { deadline, log, variables, .. }, work_directory, cancellation } = self;
        let copies_directory = context.home.path().join("council");
        prune::remove_expired_entries(&copies_directory, COPY_RETENTION);
        let copy = ScratchCopy::create(&Git::new(&context.variables), work_directory, &copies_directory)
            .and_then(|mut copy| copy.use_base_instructions(reviewer_prompt.base).map(|()| copy));
        let copy = match copy {
            Ok(copy) => copy,
            Err(error) => {
                let summary = format!("cannot copy the work for the council: {error:#}");
                return JobResult::without_agent(JobStatus::AgentUnavailable, summary);
            }
        };
        log.write_message(&format!("council: {}", reviewer_prompt.role));
        let variables = [variables, &[("LOOP_ROLE", reviewer_prompt.role.to_owned())]].concat();
        let request = AgentRequest {
            prompt: &reviewer_prompt.prompt,
            cost_limit: reservation.cost_limit,
            schema: Some(&reviewer_prompt.schema),
            read_only: true,
            ..AgentRequest::default()
        };
        let spec = JobSpec {
            runs_setup: reviewer_prompt.needs_setup,
            agent: Some(request),
            ..JobSpec::new(deadline, log, &variables)
        };
        let result = job::run_job(context, &spec, &mut ReviewerWorkspace(copy), cancellation);
        if result.status != JobStatus::SetupFailed {
            return result;
        }
        // Setup would fail for the other reviewers too, so the failure is reported as an outage.
        let status = if context.clock.now() >= deadline { JobStatus::TimedOut } else { JobStatus::AgentUnavailable };
        JobResult::without_agent(status, "agent.setup failed for the council")
    }
}

struct ReviewerWorkspace(ScratchCopy);

impl JobWorkspace for ReviewerWorkspace {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn list_borrowed_objects(&self) -> Vec<PathBuf> {
        sandbox::read_alternates(self.path())
    }

    /// Setup runs the work's code, which can write instruction files.
    fn track_setup(&self, setup: &dyn Fn() -> CommandResults) -> Result<CommandResults> {
        let results = setup();
        self.0.restore_instructions().map(|()| results)
    }

    fn take_snapshot(&mut self, _result: &JobResult) -> Result<SnapshotStatus> {
        Ok(SnapshotStatus::default())
    }
}
