//! Serves the fake over HTTP, for tests of the real binaries.

use std::{ops::Deref, time::Duration};

use tokio::runtime::Runtime;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use super::{ApiRequest, FakeGitHub, Fault, REPO, token_for, transport::format_http_date};

/// Dereferences to [`FakeGitHub`].
pub struct FakeGitHubServer {
    pub url: String,
    github: FakeGitHub,
    _server: MockServer,
    _runtime: Runtime,
}

impl Deref for FakeGitHubServer {
    type Target = FakeGitHub;

    fn deref(&self) -> &FakeGitHub {
        &self.github
    }
}

impl FakeGitHubServer {
    /// Returns the environment variables that direct a program to this server with `login`'s token.
    pub fn get_env_vars(&self, login: &str) -> [(&'static str, String); 3] {
        [("GITHUB_API_URL", self.url.clone()), ("GITHUB_REPOSITORY", REPO.into()), ("GH_TOKEN", token_for(login))]
    }
}

impl FakeGitHub {
    /// Listens on loopback until the result is dropped. Also acts as an HTTP proxy. Handles requests sequentially.
    pub fn start_server(&self) -> FakeGitHubServer {
        let fake = self.clone();
        let respond = move |received: &wiremock::Request| {
            let mut request = http::Request::new(String::from_utf8_lossy(&received.body).into_owned());
            *request.method_mut() = received.method.clone();
            *request.uri_mut() = received.url.as_str().parse().unwrap();
            *request.headers_mut() = received.headers.clone();
            match fake.handle_request(ApiRequest::from_http(&request), None).map(http::Response::into_parts) {
                Ok((parts, body)) => {
                    ResponseTemplate::new(parts.status).append_headers(&parts.headers).set_body_bytes(body)
                }
                Err(Fault::Hang) => ResponseTemplate::new(504).set_delay(Duration::from_secs(3600)),
                Err(_) => ResponseTemplate::new(502).append_header("date", format_http_date(fake.now())),
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let server = runtime.block_on(async {
            let server = MockServer::builder().disable_request_recording().start().await;
            Mock::given(matchers::any()).respond_with(respond).mount(&server).await;
            server
        });
        self.repo().server_url = server.uri();
        FakeGitHubServer { url: server.uri(), github: self.clone(), _server: server, _runtime: runtime }
    }
}
