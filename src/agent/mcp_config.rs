//! The files of `agent.mcp_config`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::context::AppContext;

/// Resolves `agent.mcp_config`. A relative path is taken from the checkout, which a job cannot change.
pub fn list_mcp_config_files(app: &AppContext) -> Result<Vec<PathBuf>> {
    let resolve = |entry: &String| {
        let home_path = entry.strip_prefix("~/").zip(app.variables.get("HOME"));
        let path = home_path.map_or_else(|| app.checkout_root.join(entry), |(rest, home)| Path::new(home).join(rest));
        ensure!(path.is_file(), "agent.mcp_config lists {}, which is not a file", path.display());
        Ok(path)
    };
    app.config.agent.mcp_config.iter().map(resolve).collect()
}
