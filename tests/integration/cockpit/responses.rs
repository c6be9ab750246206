//! The status code and headers of each kind of response.

use crate::support::{assertions::assert_contains_all, cockpit_process::CockpitProcess, host::TestHost};

#[test]
fn every_response_has_the_security_headers() {
    let host = TestHost::new();
    let cockpit = CockpitProcess::spawn(&host);
    let cases = [
        ("GET /?query", "localhost", 200, "text/html"),
        ("HEAD /", "localhost", 200, "text/html"),
        ("GET /missing", "localhost", 404, "text/plain"),
        ("POST /", "localhost", 405, "text/plain"),
        ("POST /missing", "localhost", 405, "text/plain"),
        ("POST /", "example.test", 403, "text/plain"),
        ("GET /missing", "example.test", 403, "text/plain"),
    ];
    for (request, host_name, expected_status, content_type) in cases {
        let (status, response) = cockpit.send_request(request, &format!("Host: {host_name}\r\n"));
        let (headers, body) = response.split_once("\r\n\r\n").unwrap();

        assert_eq!(status, expected_status, "{request} for {host_name}");
        assert_eq!(body.is_empty(), request.starts_with("HEAD"), "{request}");
        assert_contains_all(
            headers,
            &[
                &format!("content-type: {content_type}; charset=utf-8"),
                "content-security-policy: default-src 'none'",
                "cross-origin-resource-policy: same-origin",
                "x-content-type-options: nosniff",
                "cache-control: no-store",
                "allow: GET, HEAD",
            ],
        );
    }
}
