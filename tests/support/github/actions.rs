//! Checks, workflow runs and re-runs: their data, user actions, and rendering for GraphQL and REST.

use serde_json::{Value, json};

use super::{
    ApiRequest, FakeGitHub, FakeRepo,
    nodes::BackwardPagination,
    rest::{get_query_parameter, select_page},
    transport::ApiResponse,
};

const DEFAULT_WORKFLOW: &str = "ci.yml";

/// An Actions job or a commit status.
#[derive(Debug, Clone, Default)]
pub struct FakeCheck {
    /// `None` for a commit status.
    pub job_id: Option<u64>,
    pub workflow_run_id: Option<u64>,
    pub name: String,
    /// The GraphQL enum value, such as `SUCCESS`, `FAILURE` or `ACTION_REQUIRED`; `PENDING` while in progress, and
    /// `WAITING` for an environment's approval.
    pub conclusion: String,
    pub log: String,
    /// The names of the job's steps, the last of which has its conclusion. Empty if it never started.
    pub steps: Vec<String>,
    pub annotations: Vec<String>,
    /// A later attempt has replaced the job. The rollup still lists it.
    pub is_replaced: bool,
    /// A check run that a step created. It does not affect the run's conclusion.
    pub is_attached: bool,
    /// The run's list of jobs omits it.
    pub is_unlisted: bool,
}

#[derive(Debug, Clone)]
pub struct FakeWorkflowRun {
    pub id: u64,
    /// The workflow's file name.
    pub workflow: String,
    pub event: &'static str,
    pub attempt: u32,
    /// The run's conclusion while it has no jobs. The values are those of [`FakeCheck::conclusion`].
    pub conclusion_without_jobs: String,
}

impl FakeCheck {
    pub fn new_job(name: &str, conclusion: &str) -> Self {
        Self { name: name.into(), conclusion: conclusion.into(), steps: vec![format!("Run {name}")], ..Self::default() }
    }

    pub fn is_pending(&self) -> bool {
        is_pending(&self.conclusion)
    }

    pub fn is_passed(&self) -> bool {
        is_passed(&self.conclusion)
    }
}

fn is_pending(conclusion: &str) -> bool {
    ["PENDING", "WAITING"].contains(&conclusion)
}

fn is_passed(conclusion: &str) -> bool {
    ["SUCCESS", "NEUTRAL", "SKIPPED"].contains(&conclusion)
}

/// Returns the GraphQL `status` and `conclusion`.
fn split_conclusion(conclusion: &str) -> (&'static str, Option<&str>) {
    match conclusion {
        "PENDING" => ("IN_PROGRESS", None),
        "WAITING" => ("WAITING", None),
        _ => ("COMPLETED", Some(conclusion)),
    }
}

fn add_rest_progress(mut node: Value, conclusion: &str) -> Value {
    let (status, conclusion) = split_conclusion(conclusion);
    (node["status"], node["conclusion"]) = (json!(status.to_lowercase()), json!(conclusion.map(str::to_lowercase)));
    node
}

/// Each workflow file name has a distinct, constant id.
fn compute_workflow_id(run: &FakeWorkflowRun) -> u32 {
    run.workflow.bytes().fold(0, |hash: u32, byte| hash.wrapping_mul(31).wrapping_add(byte.into()))
}

impl FakeRepo {
    /// Returns the checks of commit `oid` that no later attempt has replaced.
    pub fn list_current_checks(&self, oid: &str) -> impl Iterator<Item = &FakeCheck> {
        self.checks.get(oid).into_iter().flatten().filter(|check| !check.is_replaced)
    }

    pub fn list_workflow_runs(&self, oid: &str) -> &[FakeWorkflowRun] {
        self.workflow_runs.get(oid).map_or(&[], Vec::as_slice)
    }

    fn list_run_jobs(&self, oid: &str, run_id: u64) -> impl Iterator<Item = &FakeCheck> {
        self.list_current_checks(oid).filter(move |check| check.workflow_run_id == Some(run_id))
    }

    pub fn get_run_conclusion<'a>(&'a self, oid: &str, run: &'a FakeWorkflowRun) -> &'a str {
        let jobs = self.list_run_jobs(oid, run.id).filter(|job| !job.is_attached);
        let worst_job = jobs.max_by_key(|job| (job.is_pending(), !job.is_passed(), job.conclusion != "SKIPPED"));
        worst_job.map_or(&run.conclusion_without_jobs, |job| &job.conclusion)
    }

    fn find_run_commit(&self, run_id: u64) -> Option<String> {
        self.workflow_runs.iter().find(|(_, runs)| runs.iter().any(|run| run.id == run_id)).map(|(oid, _)| oid.clone())
    }

    fn find_job(&self, job_id: &str) -> Option<&FakeCheck> {
        let job_id = Some(job_id.parse().ok()?);
        self.checks.values().flatten().find(|check| check.job_id == job_id)
    }

    fn insert_workflow_run(&mut self, oid: &str, workflow: &str, attempt: u32, conclusion: &str) -> u64 {
        let (id, workflow, conclusion_without_jobs) = (self.next_id(), workflow.into(), conclusion.into());
        let run = FakeWorkflowRun { id, workflow, event: "pull_request", attempt, conclusion_without_jobs };
        self.workflow_runs.entry(oid.into()).or_default().push(run);
        id
    }

    /// Replaces the jobs of the same name in the newest run of `workflow`. A new run starts at `initial_attempt`.
    fn upsert_job(&mut self, oid: &str, workflow: &str, initial_attempt: u32, job: FakeCheck) {
        let run_id = self.list_workflow_runs(oid).iter().rfind(|run| run.workflow == workflow).map(|run| run.id);
        let run_id = run_id.unwrap_or_else(|| self.insert_workflow_run(oid, workflow, initial_attempt, "SUCCESS"));
        let job = FakeCheck { job_id: Some(self.next_id()), workflow_run_id: Some(run_id), ..job };
        let checks = self.checks.entry(oid.into()).or_default();
        let is_same_job = |check: &FakeCheck| check.workflow_run_id == job.workflow_run_id && check.name == job.name;
        checks.retain(|check| !(is_same_job(check) && check.is_pending()));
        checks.iter_mut().filter(|check| is_same_job(check)).for_each(|check| check.is_replaced = true);
        checks.push(job);
    }

    pub(super) fn set_commit_status(&mut self, oid: &str, name: &str, conclusion: &str) {
        let checks = self.checks.entry(oid.into()).or_default();
        checks.retain(|check| check.job_id.is_some() || check.name != name);
        checks.push(FakeCheck { name: name.into(), conclusion: conclusion.into(), ..FakeCheck::default() });
    }

    pub(super) fn render_check_contexts(&self, oid: &str, pagination: BackwardPagination) -> Value {
        pagination.render_page(&self.checks[oid], |FakeCheck { job_id, workflow_run_id, name, conclusion, .. }| {
            let Some(run) = self.list_workflow_runs(oid).iter().find(|run| Some(run.id) == *workflow_run_id) else {
                return json!({ "context": name, "state": conclusion, "description": format!("{name}: {conclusion}") });
            };
            if self.hides_check_runs {
                return Value::Null;
            }
            let (status, conclusion) = split_conclusion(conclusion);
            let workflow = json!({ "databaseId": compute_workflow_id(run) });
            let workflow_run = json!({ "databaseId": run.id, "event": run.event, "workflow": workflow });
            json!({
                "databaseId": job_id, "name": name, "status": status, "conclusion": conclusion, "title": null,
                "checkSuite": { "databaseId": run.id, "workflowRun": workflow_run },
            })
        })
    }

    /// Aggregates the current checks of commit `oid`. Like GitHub, it omits workflow runs that have no jobs.
    pub(super) fn get_rollup_state(&self, oid: &str) -> Option<&'static str> {
        self.checks.get(oid)?;
        Some(if self.list_current_checks(oid).any(|check| !check.is_passed() && !check.is_pending()) {
            "FAILURE"
        } else if self.list_current_checks(oid).any(FakeCheck::is_pending) {
            "PENDING"
        } else {
            "SUCCESS"
        })
    }

    pub(super) fn handle_actions_route(
        &mut self,
        method: &str,
        subpath: &[&str],
        request: &ApiRequest,
    ) -> Option<ApiResponse> {
        Some(match (method, subpath) {
            ("POST", ["runs", run_id, "cancel"]) => {
                self.cancelled_workflow_runs.push(run_id.parse().ok()?);
                ApiResponse::json(202, json!({}))
            }
            ("POST", ["runs", run_id, "rerun-failed-jobs"]) => self.rerun_failed_jobs(run_id.parse().ok()?)?,
            ("GET", ["runs"]) => {
                let oid = get_query_parameter(request, "head_sha")?;
                let runs = self.list_workflow_runs(&oid).iter().rev().map(|run| {
                    let node = json!({
                        "id": run.id, "name": run.workflow, "path": format!(".github/workflows/{}", run.workflow),
                        "workflow_id": compute_workflow_id(run), "event": run.event, "run_attempt": run.attempt,
                    });
                    add_rest_progress(node, self.get_run_conclusion(&oid, run))
                });
                ApiResponse::json(200, json!({ "workflow_runs": select_page(request, runs) }))
            }
            ("GET", ["runs", run_id, "jobs"]) => {
                let run_id = run_id.parse().ok()?;
                let oid = self.find_run_commit(run_id)?;
                let jobs = self.list_run_jobs(&oid, run_id).filter(|job| !job.is_unlisted).map(render_job);
                ApiResponse::json(200, json!({ "jobs": select_page(request, jobs) }))
            }
            ("GET", ["jobs", job_id, "logs"]) => ApiResponse::json(302, Value::Null)
                .with_header("location", format!("{}/signed-logs/{job_id}", self.server_url)),
            _ => return None,
        })
    }

    /// Starts a new attempt, with a pending job in place of each that has not passed.
    fn rerun_failed_jobs(&mut self, run_id: u64) -> Option<ApiResponse> {
        let oid = self.find_run_commit(run_id)?;
        let failed_jobs: Vec<_> = self.list_run_jobs(&oid, run_id).filter(|job| !job.is_passed()).cloned().collect();
        if !self.allows_reruns {
            return Some(ApiResponse::error(403, "Resource not accessible by this token"));
        } else if failed_jobs.is_empty() || failed_jobs.iter().any(FakeCheck::is_pending) {
            return Some(ApiResponse::error(403, "This workflow run cannot be retried"));
        }
        let run = self.workflow_runs.get_mut(&oid)?.iter_mut().find(|run| run.id == run_id)?;
        run.attempt += 1;
        let workflow = run.workflow.clone();
        for job in failed_jobs {
            self.upsert_job(&oid, &workflow, 1, FakeCheck::new_job(&job.name, "PENDING"));
        }
        self.rerun_count += 1;
        Some(ApiResponse::json(201, json!({})))
    }

    pub(super) fn handle_annotations(&self, job_id: &str) -> ApiResponse {
        let Some(job) = self.find_job(job_id).filter(|_| !self.hides_check_runs) else {
            return ApiResponse::error(403, "Resource not accessible by this token");
        };
        let render_annotation =
            |message| json!({ "path": ".github", "start_line": 1, "annotation_level": "failure", "message": message });
        ApiResponse::json(200, job.annotations.iter().map(render_annotation).collect())
    }

    /// Serves a signed log URL, which rejects requests that carry a token.
    pub(super) fn handle_job_log(&self, job_id: &str, request: &ApiRequest) -> ApiResponse {
        match self.find_job(job_id).filter(|_| request.login.is_empty()) {
            Some(job) => ApiResponse { status: 200, headers: Vec::new(), body: job.log.clone() },
            None => ApiResponse::error(404, "Not Found"),
        }
    }
}

fn render_job(job: &FakeCheck) -> Value {
    let render_step = |(index, name): (usize, &String)| {
        add_rest_progress(
            json!({ "name": name }),
            if index + 1 == job.steps.len() { &job.conclusion } else { "SUCCESS" },
        )
    };
    let steps: Value = job.steps.iter().enumerate().map(render_step).collect();
    add_rest_progress(json!({ "id": job.job_id, "name": job.name, "steps": steps }), &job.conclusion)
}

impl FakeGitHub {
    fn get_pr_head(&self, pr: u64) -> String {
        self.repo().pull_request_mut(pr).head.clone()
    }

    /// Sets a job of `ci.yml` on the head of `pr`. A run that this creates is in its second attempt, so with the default
    /// `ci.reruns` a failure is final. For the values of `conclusion`, see [`FakeCheck::conclusion`].
    pub fn add_check(&self, pr: u64, name: &str, conclusion: &str) {
        self.add_commit_check(&self.get_pr_head(pr), name, conclusion, "");
    }

    /// Like [`FakeGitHub::add_check`], on commit `oid`.
    pub fn add_commit_check(&self, oid: &str, name: &str, conclusion: &str, log: &str) {
        let job = FakeCheck { log: log.into(), ..FakeCheck::new_job(name, conclusion) };
        self.repo().upsert_job(oid, DEFAULT_WORKFLOW, 2, job);
    }

    /// Like [`FakeGitHub::add_check`], but a run that this creates is in its first attempt, so the loop re-runs a
    /// failure. The re-run leaves a pending job, which the next call completes.
    pub fn report_job(&self, pr: u64, name: &str, conclusion: &str) {
        self.report_workflow_job(pr, DEFAULT_WORKFLOW, FakeCheck::new_job(name, conclusion));
    }

    /// Like [`FakeGitHub::report_job`], in the newest run of `workflow`.
    pub fn report_workflow_job(&self, pr: u64, workflow: &str, job: FakeCheck) {
        let head = self.get_pr_head(pr);
        self.repo().upsert_job(&head, workflow, 1, job);
    }

    /// Starts a run that has no jobs yet, and so is absent from the rollup. `conclusion` is `PENDING`,
    /// `ACTION_REQUIRED` or `STARTUP_FAILURE`.
    pub fn add_workflow_run(&self, pr: u64, workflow: &str, conclusion: &str) {
        let head = self.get_pr_head(pr);
        self.repo().insert_workflow_run(&head, workflow, 1, conclusion);
    }

    /// Sets a commit status on the head of `pr`, as an outside service does. It cannot be re-run.
    pub fn set_status(&self, pr: u64, context: &str, state: &str) {
        let head = self.get_pr_head(pr);
        self.repo().set_commit_status(&head, context, state);
    }
}
