//! The `[notify]` notification for `host-unavailable`.
//!
//! Neither the outbox nor the cache can deduplicate it: the state is shared with healthy hosts, and `LOOP_HOME` may be
//! unwritable. An empty marker file does, which even a full disk accepts.

use std::{
    env,
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
};

use crate::{
    domain::issues::{
        outbox::RenderedMessage,
        planner::{StopCode, TickVerdict},
    },
    os::{files, log_error::LogError},
    tick::{Host, LocalHost},
};

/// Notifies if `verdict` is the first `host-unavailable` since this host last started a job.
pub fn notify_once(host: &LocalHost, verdict: &TickVerdict) {
    match verdict.stop_reason() {
        None => {
            for path in list_marker_paths(host) {
                files::remove_if_present(&path).or_log("remove the notification marker");
            }
        }
        Some(stop) if stop.code == StopCode::HostUnavailable && host.can_notify() && try_create_marker(host) => {
            let title = format!("{}: this machine cannot run jobs", host.repo);
            let message = RenderedMessage { title, body: stop.message.clone() };
            host.notify(&stop.code.to_string(), &message, "").or_log("send the host notification");
        }
        Some(_) => {}
    }
}

/// Returns false if a marker exists, or if none can be created, since every tick would then notify.
fn try_create_marker(host: &LocalHost) -> bool {
    let paths = list_marker_paths(host);
    !paths.iter().any(|path| path.exists())
        && paths.iter().find_map(|path| files::try_create_marker(path).or_log("create a marker")) == Some(true)
}

fn list_marker_paths(host: &LocalHost) -> [PathBuf; 2] {
    let mut hasher = DefaultHasher::new();
    host.repo_cache.path().hash(&mut hasher);
    let temporary_name = format!("loop-tick-{:x}.host-unavailable", hasher.finish());
    [host.repo_cache.path().join("host-unavailable"), env::temp_dir().join(temporary_name)]
}
