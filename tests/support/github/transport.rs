//! The fake's request pipeline: logging, hooks and fault injection.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use super::{FakeGitHub, FakeRepo, lock_ignoring_poison};
use anyhow::anyhow;
use chrono::TimeDelta;
use http::{Request, Response};
use loop_tick::{domain::model::Time, github::Transport};
use serde_json::{Value, json};

#[derive(Debug, Clone)]
pub struct ApiRequest {
    /// The GraphQL operation, such as `RepoSnapshot` or `CreateCommitOnBranch`.
    /// For REST, the method and the path below the repository, such as `POST issues/42/comments`.
    pub name: String,
    pub is_write: bool,
    /// The login that the request's token belongs to; empty without a token.
    pub login: String,
    /// The request path, including the query string.
    pub path: String,
    /// For GraphQL, the variables.
    pub body: Value,
    pub(super) query: Option<String>,
    pub(super) repo: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The request is not applied, and the response has this status.
    Status(u16),
    /// The request is applied, but the response is lost. Over HTTP, the client receives a gateway 502.
    ResponseLost,
    /// The request is not applied and gets no response.
    Hang,
    /// Not applied. Status 200, with an error and no data.
    GraphqlError,
    /// Not applied. 403 with a reset time, or 429 with `Retry-After`.
    RateLimit(u16, TimeDelta),
    /// A read returns the state from this many commits earlier.
    StaleRead(usize),
}

type BeforeRequestHook = Arc<dyn Fn(&ApiRequest) -> Option<Fault> + Send + Sync>;
type AfterRequestHook = Arc<dyn Fn(&ApiRequest) + Send + Sync>;

#[derive(Default, Clone)]
pub(super) struct Hooks {
    before: Vec<BeforeRequestHook>,
    after: Vec<AfterRequestHook>,
}

pub(super) struct ApiResponse {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl ApiResponse {
    pub fn json(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({ "message": message }))
    }

    pub fn graphql_error(kind: &str, message: &str) -> Self {
        Self::json(200, json!({ "data": null, "errors": [{ "type": kind, "message": message }] }))
    }

    pub fn with_header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}

pub(super) fn format_http_date(now: Time) -> String {
    now.format("%a, %d %b %Y %T GMT").to_string()
}

impl ApiRequest {
    pub fn from_http(request: &Request<String>) -> Self {
        let token = request.headers().get("authorization").and_then(|value| value.to_str().ok());
        let login = token.and_then(|token| token.strip_prefix("Bearer token-")).unwrap_or_default().to_owned();
        let path = request.uri().path_and_query().map(ToString::to_string).unwrap_or_default();
        let mut body: Value = serde_json::from_str(request.body()).unwrap_or_default();
        if let Some(query) = body["query"].as_str().map(str::to_owned) {
            let header = query.lines().find(|line| !line.starts_with('#')).unwrap_or_default();
            let name = header.split([' ', '(']).nth(1).unwrap_or_default().to_owned();
            let is_write = header.starts_with("mutation");
            return Self {
                name,
                is_write,
                login,
                path,
                body: body["variables"].take(),
                query: Some(query),
                repo: None,
            };
        }
        let route = request.uri().path().trim_start_matches("/api/v3");
        let (repo, route) = match route.splitn(5, '/').collect::<Vec<_>>()[..] {
            ["", "repos", owner, name] => (Some(format!("{owner}/{name}")), ""),
            ["", "repos", owner, name, subpath] => (Some(format!("{owner}/{name}")), subpath),
            _ => (None, route),
        };
        let name = format!("{} {route}", request.method()).trim_end().to_owned();
        Self { name, is_write: request.method() != "GET", login, path, body, query: None, repo }
    }
}

impl FakeRepo {
    fn route_request(&mut self, request: &ApiRequest, stale_commit_count: usize) -> ApiResponse {
        let prefix = if request.query.is_some() { "/api/graphql" } else { "/api/v3/" };
        if let Some((status, body)) = self.stubbed_responses.get(&request.name) {
            ApiResponse::json(*status, body.clone())
        } else if let Some(job_id) = request.path.strip_prefix("/signed-logs/") {
            self.handle_job_log(job_id, request)
        } else if request.path.starts_with(prefix) != self.is_enterprise {
            ApiResponse::error(404, "Not Found")
        } else if request.login.is_empty() {
            ApiResponse::error(401, "Bad credentials")
        } else {
            match (&request.query, request.is_write) {
                (Some(_), true) => self.handle_mutation(request),
                (Some(query), false) => self.handle_query(request, query, stale_commit_count),
                (None, _) => self.handle_rest(request),
            }
        }
    }

    fn apply_fault(&mut self, request: &ApiRequest, fault: Option<Fault>) -> ApiResponse {
        let rate_limit_error = |status| ApiResponse::error(status, "API rate limit exceeded");
        match fault {
            None | Some(Fault::ResponseLost) => self.route_request(request, 0),
            Some(Fault::StaleRead(commit_count)) => self.route_request(request, commit_count),
            Some(Fault::Status(status)) => ApiResponse::error(status, "The request was not carried out"),
            Some(Fault::Hang) => ApiResponse::error(504, "Gateway Timeout"),
            Some(Fault::GraphqlError) if request.query.is_none() => ApiResponse::error(500, "Server Error"),
            Some(Fault::GraphqlError) => ApiResponse::graphql_error("INTERNAL", "Something went wrong"),
            Some(Fault::RateLimit(429, retry_after)) => {
                rate_limit_error(429).with_header("retry-after", retry_after.num_seconds())
            }
            Some(Fault::RateLimit(status, retry_after)) => rate_limit_error(status)
                .with_header("x-ratelimit-remaining", 0)
                .with_header("x-ratelimit-reset", (self.now + retry_after).timestamp()),
        }
    }
}

impl FakeGitHub {
    /// Runs `hook` before each request; it may return a fault to inject. The fake is unlocked, so `hook` can modify it.
    pub fn add_before_hook(&self, hook: impl Fn(&ApiRequest) -> Option<Fault> + Send + Sync + 'static) {
        lock_ignoring_poison(&self.hooks).before.push(Arc::new(hook));
    }

    /// Runs `hook` after each request is applied and before its response is returned.
    pub fn add_after_hook(&self, hook: impl Fn(&ApiRequest) + Send + Sync + 'static) {
        lock_ignoring_poison(&self.hooks).after.push(Arc::new(hook));
    }

    /// Injects `fault` into every request whose [`ApiRequest::name`] starts with `name_prefix`, until
    /// [`FakeGitHub::clear_faults`].
    pub fn inject_fault(&self, name_prefix: &str, fault: Fault) {
        let name_prefix = name_prefix.to_owned();
        self.add_before_hook(move |request| request.name.starts_with(&name_prefix).then_some(fault));
    }

    pub fn inject_fault_once(&self, name_prefix: &str, fault: Fault) {
        self.before_next_request(name_prefix, move |_| Some(fault));
    }

    /// Injects `fault` into the next `count` requests whose name starts with `name_prefix`.
    pub fn inject_fault_times(&self, name_prefix: &str, fault: Fault, count: usize) {
        let (name_prefix, match_count) = (name_prefix.to_owned(), AtomicUsize::new(0));
        self.add_before_hook(move |request| {
            (request.name.starts_with(&name_prefix) && match_count.fetch_add(1, Ordering::SeqCst) < count)
                .then_some(fault)
        });
    }

    /// Runs `hook` once, before the next request whose name starts with `name_prefix`. Used to force race conditions.
    pub fn before_next_request(&self, name_prefix: &str, hook: impl FnOnce(&Self) -> Option<Fault> + Send + 'static) {
        // Give this handle its own hooks, to avoid a reference cycle.
        let (name_prefix, fake) = (name_prefix.to_owned(), Self { repo: self.repo.clone(), hooks: Arc::default() });
        let pending_hook = std::sync::Mutex::new(Some(hook));
        self.add_before_hook(move |request| {
            let hook = lock_ignoring_poison(&pending_hook).take_if(|_| request.name.starts_with(&name_prefix))?;
            hook(&fake)
        });
    }

    /// Answers every request whose [`ApiRequest::name`] is `name` with status 200 and `body`.
    pub fn stub_response(&self, name: &str, body: Value) {
        self.repo().stubbed_responses.insert(name.into(), (200, body));
    }

    /// Removes every hook and fault.
    pub fn clear_faults(&self) {
        *lock_ignoring_poison(&self.hooks) = Hooks::default();
    }

    /// Returns the request log and clears it.
    pub fn take_request_log(&self) -> Vec<ApiRequest> {
        std::mem::take(&mut self.repo().request_log)
    }

    /// Returns the names of the logged requests and clears the log.
    pub fn take_request_names(&self) -> Vec<String> {
        self.take_request_log().into_iter().map(|request| request.name).collect()
    }

    pub fn take_write_names(&self) -> Vec<String> {
        self.take_request_log().into_iter().filter(|request| request.is_write).map(|request| request.name).collect()
    }

    /// Handles `request`, injecting `fault` or else a hook's fault. Returns the fault as an error if it suppresses the
    /// response.
    pub fn handle_request(&self, mut request: ApiRequest, fault: Option<Fault>) -> Result<Response<Vec<u8>>, Fault> {
        let Hooks { before, after } = lock_ignoring_poison(&self.hooks).clone();
        let fault = before.iter().fold(fault, |fault, hook| fault.or(hook(&request)));
        let (response, now) = {
            let mut repo = self.repo();
            repo.sync_branches();
            let response = repo.apply_fault(&request, fault);
            request.query = None;
            repo.request_log.push(request.clone());
            (response, repo.now)
        };
        after.iter().for_each(|hook| hook(&request));
        if let Some(fault @ (Fault::ResponseLost | Fault::Hang)) = fault {
            return Err(fault);
        }
        let response = response.with_header("date", format_http_date(now));
        let builder = Response::builder().status(response.status);
        let builder = response.headers.into_iter().fold(builder, |builder, (name, value)| builder.header(name, value));
        Ok(builder.body(response.body.into_bytes()).unwrap())
    }
}

impl Transport for FakeGitHub {
    fn send(&self, request: Request<String>) -> anyhow::Result<Response<Vec<u8>>> {
        self.handle_request(ApiRequest::from_http(&request), None).map_err(|_| anyhow!("operation timed out"))
    }

    fn local_now(&self) -> Time {
        self.now()
    }
}
