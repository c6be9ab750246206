//! The HTTP client for GitHub and webhooks.

use std::time::Duration;

use anyhow::{Context, Result};
use url::Url;

/// GitHub aborts a query after 10 seconds. Two consecutive timeouts still end a tick within 30 seconds.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
/// Shorter than server keep-alive timeouts, so that no write is sent on a connection that the server has closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

/// Builds a client for `target` that uses the proxy variables. Retries and redirects are disabled, because they could
/// repeat a write or convert it to a GET.
pub fn build_client(target: &Url) -> Result<reqwest::Client> {
    #[expect(
        deprecated,
        reason = "deprecated for lacking post-quantum key exchange; ring is small and is octocrab's default"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // An error means that a provider is already installed.
    let _ = provider.install_default();
    let mut builder = reqwest::Client::builder()
        .timeout(REQUEST_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never());
    if target.scheme() == "http" {
        // Loading the system's certificates takes longer than the rest of a tick.
        builder = builder.tls_certs_only([]);
    }
    builder.build().context("could not set up HTTPS")
}

pub fn build_runtime() -> Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("could not start the async runtime")
}
