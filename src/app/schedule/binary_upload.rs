//! Stores this machine's binaries in the repository, for its GitHub Actions runners.

use std::env;

use anyhow::{Result, bail};

use crate::{
    app::repo_context::RepoContext,
    domain::model::{RepoName, UserError},
    git::{Git, Remote},
    os::binaries::{BINARY_NAMES, HOOK_BINARY_NAME},
};

/// The platform of `ubuntu-latest`.
pub const DEFAULT_RUNNER_PLATFORM: &str = "linux-x86_64";

pub struct BinaryUpload {
    pub repo: RepoName,
    pub git_ref: String,
    /// The operating system and the architecture, such as `linux-x86_64`.
    pub platform: String,
}

pub fn upload_binaries(repo_context: &RepoContext) -> Result<BinaryUpload> {
    let RepoContext { context, github, .. } = repo_context;
    let platform = format!("{}-{}", env::consts::OS, env::consts::ARCH);
    let git_ref = format!("refs/loop-tick/{}/{platform}", env!("CARGO_PKG_VERSION"));
    // No EXE_SUFFIX, because runners cannot use Windows binaries. `loop` can stand in for a missing `loop-hook`.
    let binaries: Vec<_> = BINARY_NAMES
        .iter()
        .map(|name| context.loop_binary.with_file_name(name))
        .filter(|binary| binary.is_file() || !binary.ends_with(HOOK_BINARY_NAME))
        .collect();
    if let Some(missing) = binaries.iter().find(|binary| !binary.is_file()) {
        bail!(
            UserError::new(format!("there is no {} to upload", missing.display()))
                .with_hint("runners need Linux or macOS binaries; from another system, use --build-from")
        );
    }
    let (url, token) = (github.fetch_clone_info()?.clone_url, github.get_token()?);
    Git::new(&context.variables).upload_binaries(&binaries, Remote { url: &url, token: Some(&token) }, &git_ref)?;
    Ok(BinaryUpload { repo: github.repo().clone(), git_ref, platform })
}
