//! The HTTP transport. The simulation and the demo substitute an in-memory GitHub.

use std::time::Duration;

use ::http::{Request, Response};
use anyhow::{Context, anyhow};
use chrono::Utc;
use http_body_util::BodyExt;
use url::Url;

use crate::{
    domain::model::Time,
    os::{environment, http},
};

const MAX_RESPONSE_BYTES: usize = 128 << 20;

pub trait Transport {
    /// Sends `request` without retries. An error means that no complete response was received.
    fn send(&self, request: Request<String>) -> anyhow::Result<Response<Vec<u8>>>;

    /// Waits before a retry. An in-memory server needs no delay.
    fn sleep(&self, _delay: Duration) {}

    /// The local clock, by which a rate limit expires.
    fn local_now(&self) -> Time {
        Utc::now()
    }
}

/// Request extension: retain only approximately this many trailing bytes of the response body.
#[derive(Debug, Clone, Copy)]
pub struct TailLimit(pub usize);

/// Request extension: stop reading once the response body has more than this many bytes.
#[derive(Debug, Clone, Copy)]
pub(super) struct BodyLimit(pub usize);

/// octocrab, built without its retries and redirects, and given absolute URLs.
pub struct OctocrabTransport {
    client: octocrab::Octocrab,
    runtime: tokio::runtime::Runtime,
}

impl OctocrabTransport {
    pub fn new(api: &Url) -> anyhow::Result<Self> {
        let runtime = http::build_runtime()?;
        let client = {
            let _runtime_guard = runtime.enter();
            octocrab::Octocrab::builder()
                .build_with_reqwest(http::build_client(api)?)
                .context("could not set up octocrab")?
        };
        Ok(Self { client, runtime })
    }
}

impl Transport for OctocrabTransport {
    fn sleep(&self, delay: Duration) {
        if environment::get_var("LOOP_RETRY_DELAYS").as_deref() != Some("off") {
            std::thread::sleep(delay);
        }
    }

    fn send(&self, request: Request<String>) -> anyhow::Result<Response<Vec<u8>>> {
        let tail = request.extensions().get::<TailLimit>().copied();
        let body_limit = request.extensions().get::<BodyLimit>().copied();
        // Report only the root cause: outer errors quote the URL, which is signed for a log download.
        let to_root_cause = |error: octocrab::Error| anyhow!("{}", anyhow::Error::new(error).root_cause());
        self.runtime.block_on(async {
            let (head, mut body) = self.client.execute(request).await.map_err(to_root_cause)?.into_parts();
            let mut bytes = Vec::new();
            while let Some(frame) = body.frame().await {
                bytes.extend_from_slice(&frame.map_err(to_root_cause)?.into_data().unwrap_or_default());
                if body_limit.is_some_and(|BodyLimit(max_bytes)| bytes.len() > max_bytes) {
                    break;
                }
                if let Some(TailLimit(max_bytes)) = tail.filter(|tail| bytes.len() > 4 * tail.0) {
                    bytes.drain(..bytes.len() - max_bytes);
                }
                anyhow::ensure!(
                    bytes.len() <= MAX_RESPONSE_BYTES,
                    "the reply is over {} MiB",
                    MAX_RESPONSE_BYTES >> 20
                );
            }
            Ok(Response::from_parts(head, bytes))
        })
    }
}
