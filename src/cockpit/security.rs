//! The middleware that keeps other web sites from reading or embedding the cockpit.

use axum::{
    extract::Request,
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::page::{self, PageMode};

/// Prevents DNS rebinding: another site can resolve its name to 127.0.0.1, but cannot make a browser send a loopback
/// name in the `Host` header.
pub(super) async fn require_loopback_host(request: Request, next: Next) -> Response {
    let hosts: Vec<_> = request.headers().get_all(header::HOST).iter().collect();
    if !matches!(hosts[..], [host] if host.to_str().is_ok_and(is_loopback)) {
        return (StatusCode::FORBIDDEN, "The cockpit answers only as localhost or 127.0.0.1.").into_response();
    }
    next.run(request).await
}

/// Any port is accepted, because a tunnel uses its own.
fn is_loopback(host: &str) -> bool {
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    ["localhost", "127.0.0.1", "[::1]"].iter().any(|loopback_name| name.eq_ignore_ascii_case(loopback_name))
}

pub(super) async fn add_response_headers(response: Response) -> Response {
    let policy = format!("{}; frame-ancestors 'none'", page::build_content_security_policy(PageMode::Live));
    let headers = [
        ("content-security-policy", policy.as_str()),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("cache-control", "no-store"),
        ("allow", "GET, HEAD"),
    ];
    (headers, response).into_response()
}
