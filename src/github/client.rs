//! The HTTP client: authorization, server time, and rate limits.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    time::{Duration, Instant},
};

use chrono::{DateTime, TimeDelta, Utc};
use http::{HeaderMap, Method, Request, Response, header};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Credentials, Endpoint, Error, Result, Transport};
use crate::domain::{
    model::{RepoName, Time},
    text,
};

const DEFAULT_RATE_LIMIT_WAIT: TimeDelta = TimeDelta::minutes(1);
const MAX_RATE_LIMIT_WAIT: TimeDelta = TimeDelta::hours(24);
/// An error response may come from a gateway with a different clock, so it can advance the server time by at most this.
const MAX_ERROR_CLOCK_ADVANCE: TimeDelta = TimeDelta::minutes(1);

/// Request extension: the name of a GraphQL operation, for the debug log.
#[derive(Clone)]
pub(super) struct OperationName(pub String);

pub struct GitHub {
    transport: Box<dyn Transport>,
    pub(super) endpoint: Endpoint,
    pub(super) credentials: Credentials,
    /// The name that GraphQL last reported. Used for REST, which redirects after a rename where GraphQL follows it.
    pub(super) current_name: RefCell<RepoName>,
    /// The server's schema has no issue dependencies.
    pub lacks_dependencies: Cell<bool>,
    /// The server's schema has no sub-issues, which are older than dependencies.
    pub lacks_sub_issues: Cell<bool>,
    /// The bases that the last snapshot needed, which the next one includes in its first request.
    pub watched_bases: RefCell<BTreeSet<String>>,
    /// The server is verified to be GitHub. An inferred endpoint must be verified before it is sent a token.
    is_verified: Cell<bool>,
    server_time: Cell<Option<Time>>,
    is_clock_stale: Cell<bool>,
    /// By the transport's local clock.
    rate_limited_until: Cell<Option<Time>>,
    pub(super) consecutive_transport_errors: Cell<u32>,
}

impl GitHub {
    pub fn new(transport: Box<dyn Transport>, endpoint: Endpoint, credentials: Credentials) -> Self {
        let current_name = endpoint.repo.clone().into();
        let (server_time, is_clock_stale, rate_limited_until, lacks_dependencies, is_verified) = Default::default();
        Self {
            transport,
            endpoint,
            credentials,
            current_name,
            lacks_dependencies,
            lacks_sub_issues: Cell::new(false),
            watched_bases: RefCell::default(),
            is_verified,
            server_time,
            is_clock_stale,
            rate_limited_until,
            consecutive_transport_errors: Cell::new(0),
        }
    }

    pub fn repo(&self) -> RepoName {
        self.current_name.borrow().clone()
    }

    pub fn is_enterprise_server(&self) -> bool {
        self.endpoint.is_enterprise_server()
    }

    /// The `Date` header of the latest response.
    pub fn server_now(&self) -> Time {
        self.server_time.get().unwrap_or_else(Utc::now)
    }

    pub(super) fn local_now(&self) -> Time {
        self.transport.local_now()
    }

    /// Waits before a retry.
    pub fn sleep(&self, delay: Duration) {
        self.transport.sleep(delay);
    }

    /// Returns true if the latest response was an error with a much later `Date`, so this process may have been
    /// suspended.
    pub fn is_clock_stale(&self) -> bool {
        self.is_clock_stale.get()
    }

    /// The REST URL, if the server required verification and passed it.
    pub fn verified_server(&self) -> Option<String> {
        self.is_verified.get().then(|| self.endpoint.rest.to_string())
    }

    /// Restores the value that [`Self::verified_server`] returned in an earlier process.
    pub fn restore_verified_server(&self, verified_server: Option<&str>) {
        self.is_verified.update(|is_verified| is_verified || verified_server == Some(self.endpoint.rest.as_str()));
    }

    fn verify_server(&self) -> Result<()> {
        let response = self.send(build_request(None, Method::GET, &self.url("meta"), None)?)?;
        if response.headers().keys().any(|name| name.as_str().starts_with("x-github-")) {
            self.is_verified.set(true);
            Ok(())
        } else if response.status().is_server_error() {
            Err(Error::Server(response.status().to_string()))
        } else {
            Err(Error::NoCredentials(format!(
                "{}, the checkout's origin, does not answer as GitHub does, so it was sent no token; \
                 set GITHUB_API_URL to the address of your GitHub's API",
                self.endpoint.host()
            )))
        }
    }

    pub(super) fn send(&self, request: Request<String>) -> Result<Response<Vec<u8>>> {
        // The query string is never logged: that of a log download holds a signature.
        let operation_name = request.extensions().get::<OperationName>();
        let resource = operation_name.map_or(request.uri().path(), |name| &name.0).to_owned();
        let (method, started_at) = (request.method().clone(), Instant::now());
        let result =
            self.transport.send(request).map_err(|error| Error::Transport(truncate_message(&error.to_string())));
        self.consecutive_transport_errors.update(|count| if result.is_ok() { 0 } else { count + 1 });
        let duration_ms = started_at.elapsed().as_millis();
        match &result {
            Ok(response) => {
                tracing::debug!(status = response.status().as_u16(), duration_ms, "GitHub {method} {resource}")
            }
            Err(error) => tracing::debug!(%error, duration_ms, "GitHub {method} {resource}"),
        }
        result
    }

    /// The remainder of GitHub's rate limit, rounded up to seconds. No request is sent until it has passed.
    pub fn rate_limit_wait(&self) -> Option<TimeDelta> {
        let remainder = self.rate_limited_until.get()? - self.local_now();
        let seconds = (remainder + TimeDelta::milliseconds(999)).num_seconds();
        (seconds > 0).then(|| TimeDelta::seconds(seconds))
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.endpoint.rest.as_str().trim_end_matches('/'))
    }

    pub(super) fn repo_url(&self, path: &str) -> String {
        self.url(format!("repos/{}/{path}", self.current_name.borrow()).trim_end_matches('/'))
    }

    /// Fetches the REST resource at `path`, relative to the repository.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send_json_with_token(&self.get_token()?, Method::GET, &self.repo_url(path), None)
    }

    pub(super) fn send_json<T: DeserializeOwned>(&self, method: Method, path: &str, body: Value) -> Result<T> {
        self.send_json_with_token(
            &self.get_token()?,
            method,
            &self.repo_url(path),
            Some(&body).filter(|body| !body.is_null()),
        )
    }

    /// Sends a write request and discards the response body.
    pub(super) fn send_without_response(&self, method: Method, path: &str, body: Value) -> Result<()> {
        self.send_json::<serde::de::IgnoredAny>(method, path, body).map(drop)
    }

    pub(super) fn send_json_with_token<T: DeserializeOwned>(
        &self,
        token: &SecretString,
        method: Method,
        url: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        let response = self.send_request(build_request(Some(token), method, url, body)?)?;
        if response.status().is_redirection() {
            return Err(Error::Client(410, "it has moved".into()));
        }
        parse_json(if response.body().is_empty() { b"null" } else { response.body() })
    }

    /// Returns the response if it is a success or a redirect, and otherwise a classified error. Retries a GET after a
    /// transient error.
    pub(super) fn send_request(&self, request: Request<String>) -> Result<Response<Vec<u8>>> {
        let send_once = || self.send_and_classify(request.clone());
        let send = || if self.has_new_token(&request) { self.retry_unauthorized(send_once) } else { send_once() };
        if request.method() == Method::GET { self.retry_idempotent(send) } else { send() }
    }

    fn send_and_classify(&self, request: Request<String>) -> Result<Response<Vec<u8>>> {
        if let Some(wait) = self.rate_limit_wait() {
            return Err(Error::RateLimited(wait));
        }
        let is_api = request.headers().contains_key(header::AUTHORIZATION);
        if is_api && self.endpoint.is_inferred && !self.is_verified.get() {
            self.verify_server()?;
        }
        let response = self.send(request)?;
        let (status, previous_time) = (response.status(), self.server_time.get());
        let is_plausible = |date: &Time| {
            previous_time
                .is_some_and(|previous_time| (previous_time..=previous_time + MAX_ERROR_CLOCK_ADVANCE).contains(date))
        };
        self.server_time.set(
            parse_date_header(response.headers())
                .filter(|date| is_api && (status.is_success() || is_plausible(date)))
                .or(previous_time),
        );
        self.is_clock_stale.set(is_api && parse_date_header(response.headers()) > self.server_time.get());
        if status.is_success() || status.is_redirection() {
            return Ok(response);
        }
        let message =
            parse_error_message(response.body()).unwrap_or_else(|| status.canonical_reason().unwrap_or("").to_owned());
        let has_rate_limit_headers = response.headers().contains_key(header::RETRY_AFTER)
            || header_value(response.headers(), "x-ratelimit-remaining") == Some("0");
        Err(match status.as_u16() {
            429 => self.record_rate_limit(response.headers()),
            403 | 422 if is_rate_limit_message(&message) => self.record_rate_limit(response.headers()),
            403 if has_rate_limit_headers => self.record_rate_limit(response.headers()),
            410 if is_api && is_retired_api_version(&response, &message) => Error::ApiVersionRetired(message),
            // 501 means that the server lacks the route, so nothing was written and a retry cannot succeed.
            status @ (..=499 | 501) => Error::from_client_response(status, message),
            status => Error::Server(format!("{status} {message}")),
        })
    }

    pub(super) fn record_rate_limit(&self, headers: &HeaderMap) -> Error {
        let parse_header = |name| header_value(headers, name)?.parse::<i64>().ok();
        let until_reset = || {
            let reset = parse_header("x-ratelimit-reset")
                .filter(|_| parse_header("x-ratelimit-remaining").is_none_or(|remaining| remaining == 0))?;
            Some(DateTime::from_timestamp(reset, 0)? - parse_date_header(headers).unwrap_or_else(|| self.server_now()))
        };
        let requested_wait = parse_header("retry-after").and_then(TimeDelta::try_seconds).or_else(until_reset);
        let wait = requested_wait
            .filter(|wait| *wait > TimeDelta::zero())
            .unwrap_or(DEFAULT_RATE_LIMIT_WAIT)
            .min(MAX_RATE_LIMIT_WAIT);
        self.rate_limited_until.set(Some(self.local_now() + wait));
        Error::RateLimited(wait)
    }
}

pub(super) fn build_request(
    token: Option<&SecretString>,
    method: Method,
    url: &str,
    body: Option<&Value>,
) -> Result<Request<String>> {
    let mut request = Request::builder()
        .method(method)
        .uri(url)
        .header(header::USER_AGENT, concat!("loop-tick/", env!("CARGO_PKG_VERSION")))
        .header(header::ACCEPT, "application/vnd.github+json");
    if let Some(token) = token {
        request = request.header(header::AUTHORIZATION, format!("Bearer {}", token.expose_secret()));
    }
    let body = body.map(Value::to_string).unwrap_or_default();
    if request.method_ref() != Some(&Method::GET) {
        request = request.header(header::CONTENT_TYPE, "application/json").header(header::CONTENT_LENGTH, body.len());
    }
    request.body(body).map_err(|error| Error::Client(400, error.to_string()))
}

pub(super) fn parse_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::Server(truncate_message(&format!("its reply cannot be read: {error}"))))
}

pub(super) fn header_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn parse_date_header(headers: &HeaderMap) -> Option<Time> {
    Some(DateTime::parse_from_rfc2822(header_value(headers, "date")?).ok()?.to_utc())
}

/// GitHub reports its content-creation rate limit as a validation failure.
pub(super) fn is_rate_limit_message(message: &str) -> bool {
    let message = message.to_lowercase();
    ["rate limit", "submitted too quickly"].iter().any(|pattern| message.contains(pattern))
}

/// GitHub also answers 410 for a deleted issue, disabled issues and an expired log. The wording for a retired version is
/// not documented, so the whole body is searched.
fn is_retired_api_version(response: &Response<Vec<u8>>, message: &str) -> bool {
    let (message, body) = (message.to_lowercase(), String::from_utf8_lossy(response.body()).to_lowercase());
    !["deleted", "disabled"].iter().any(|word| message.contains(word))
        && (body.contains("version") || response.headers().contains_key("sunset"))
}

/// Limits `message` to one short line, because it is printed and stored in the state.
pub(super) fn truncate_message(message: &str) -> String {
    text::truncate_chars(&text::to_single_line(message), 200)
}

fn parse_error_message(body: &[u8]) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let detail = body["errors"][0]["message"].as_str().map(|detail| format!(": {detail}")).unwrap_or_default();
    Some(truncate_message(&format!("{}{detail}", body["message"].as_str()?)))
}
