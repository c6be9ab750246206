//! The redirects of an attachment download, on loopback servers.

use loop_tick::github::{AttachmentPolicy, GitHub, OctocrabTransport};
use url::Url;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers};

use crate::support::{
    assertions::assert_contains,
    github::{FakeGitHub, LOOP_LOGIN},
    http_stub::HttpStub,
};

const ATTACHMENT_PATH: &str = "/user-attachments/assets/1";

/// Downloads an attachment that redirects to `location`. Also returns whether each request to the server had a token.
fn download_with_redirect(location: &str) -> (anyhow::Result<Vec<u8>>, Vec<bool>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let server = runtime.block_on(MockServer::builder().start());
    let redirect = ResponseTemplate::new(302).insert_header("location", location);
    runtime.block_on(Mock::given(matchers::path(ATTACHMENT_PATH)).respond_with(redirect).mount(&server));
    let content = ResponseTemplate::new(200).set_body_string("content");
    runtime.block_on(Mock::given(matchers::path("/storage")).respond_with(content).mount(&server));
    let server_url: Url = server.uri().parse().unwrap();
    let github: GitHub =
        FakeGitHub::create_client_with_transport(OctocrabTransport::new(&server_url).unwrap(), LOOP_LOGIN);
    let policy = AttachmentPolicy::new(&server_url);
    let url = policy.parse_url(&format!("{}{ATTACHMENT_PATH}", server.uri())).unwrap();
    let result = github.download_attachment(&policy, &url, 100);
    let requests = runtime.block_on(server.received_requests()).unwrap();
    (result, requests.iter().map(|request| request.headers.contains_key("authorization")).collect())
}

#[test]
fn redirect_within_origin_is_followed_without_token() {
    let (result, has_token) = download_with_redirect("/storage");
    assert_eq!((result.unwrap(), has_token), (b"content".to_vec(), vec![true, false]));
}

#[test]
fn redirect_to_other_origin_is_not_followed() {
    let other_host = HttpStub::start(200);
    let (result, _) = download_with_redirect(&format!("{}{ATTACHMENT_PATH}", other_host.get_url()));
    assert_contains(result.unwrap_err().to_string(), "not an attachment host");
    assert!(other_host.list_requests().is_empty());
}

#[test]
fn redirect_cycle_ends_after_three_redirects() {
    let (result, has_token) = download_with_redirect(ATTACHMENT_PATH);
    assert_contains(result.unwrap_err().to_string(), "more than 3 redirects");
    assert_eq!(has_token, [true, false, false, false]);
}
