//! The routes. Use cases are synchronous, so handlers call them through [`run_blocking`].

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{Method, StatusCode},
    middleware,
    response::{Html, IntoResponse, Response},
    routing::get,
};

use super::{
    page::{self, PageMode},
    security,
};
use crate::app::dashboard::{DEFAULT_REPORT_PERIOD, DashboardLoader};

/// How long the request that starts a GitHub query waits for it, before it is served from the cached overview.
const GITHUB_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn build_router(loader: DashboardLoader) -> Router {
    // A layer applies only to the routes that are added before it.
    Router::new()
        .route("/", get(show_dashboard))
        .fallback(reject_request)
        .method_not_allowed_fallback(reject_request)
        .layer(middleware::from_fn(security::require_loopback_host))
        .layer(middleware::map_response(security::add_response_headers))
        .with_state(Arc::new(loader))
}

async fn show_dashboard(State(loader): State<Arc<DashboardLoader>>) -> Result<Html<String>, InternalError> {
    let refreshing_loader = Arc::clone(&loader);
    // After the timeout the query continues, and a later request shows its result.
    let refresh = run_blocking(move || refreshing_loader.refresh_overview());
    tokio::time::timeout(GITHUB_TIMEOUT, refresh).await.unwrap_or(Ok(()))?;
    run_blocking(move || Ok(Html(page::render(&loader.load(DEFAULT_REPORT_PERIOD)?, PageMode::Live)))).await
}

async fn reject_request(method: Method) -> (StatusCode, &'static str) {
    match method {
        Method::GET | Method::HEAD => (StatusCode::NOT_FOUND, "The cockpit has one page, at /."),
        _ => (StatusCode::METHOD_NOT_ALLOWED, "The cockpit is read-only."),
    }
}

/// Runs `operation` on the blocking pool, so that it delays no other request. Dropping the future does not cancel it.
async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, InternalError> {
    tokio::task::spawn_blocking(operation).await.unwrap_or_else(|error| Err(error.into())).map_err(InternalError)
}

struct InternalError(anyhow::Error);

impl IntoResponse for InternalError {
    fn into_response(self) -> Response {
        (StatusCode::INTERNAL_SERVER_ERROR, format!("{:#}", self.0)).into_response()
    }
}
