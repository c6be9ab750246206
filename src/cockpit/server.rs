//! The listener, which is bound to loopback only.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::Result;

use super::routes;
use crate::{app::dashboard::DashboardLoader, domain::model::UserError, os::http};

const DEFAULT_PORT: u16 = 7411;

pub struct Server {
    listener: TcpListener,
}

impl Server {
    /// Without `port`, uses `DEFAULT_PORT`, or any free port if that is in use.
    pub fn bind(port: Option<u16>) -> Result<Self, UserError> {
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let listener = port.map_or_else(|| bind(DEFAULT_PORT).or_else(|_| bind(0)), bind).map_err(|error| {
            UserError::new(format!("cannot listen on port {}: {error}", port.unwrap_or(DEFAULT_PORT)))
                .with_hint("choose another with --port, or --port 0 for any")
        })?;
        Ok(Self { listener })
    }

    pub fn get_url(&self) -> Result<String> {
        Ok(format!("http://{}/", self.listener.local_addr()?))
    }

    /// Serves requests until the process is terminated.
    pub fn serve(self, loader: DashboardLoader) -> Result<()> {
        self.listener.set_nonblocking(true)?;
        http::build_runtime()?.block_on(async {
            Ok(axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes::build_router(loader)).await?)
        })
    }
}
