//! Runs git-lfs against the remote, always in a temporary repository that has none of the agent's files.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use url::Url;

use super::objects::{LfsObjectId, LfsStorage, link_or_copy};
use crate::{
    domain::model::Oid,
    git::{
        ObjectCache, Remote, RemoteErrorKind,
        command::{GitCommand, Repository},
        object_cache::TempBareRepo,
        remote_error::classify_error,
    },
};

/// Keeps the command line within the limit of every platform.
const MAX_OBJECTS_PER_COMMAND: usize = 400;
/// Messages of git-lfs for a network or server failure, beyond those that git has too.
const TRANSIENT_ERROR_PATTERNS: [&str; 5] = ["server error", "fatal error", "dial tcp", "i/o timeout", "rate limit"];

/// The commit whose `.lfsconfig` may name another LFS server, and a repository that has it.
type TrustedCommit<'a> = Option<(&'a dyn Repository, &'a Oid)>;

/// Downloads the objects of the blobs `pointers` into `storage`.
pub fn download_objects(
    object_cache: &ObjectCache,
    remote: Remote,
    trusted_commit: TrustedCommit,
    pointers: &HashSet<Vec<u8>>,
    storage: &LfsStorage,
) -> Result<()> {
    // `git lfs fetch` takes commits, so one is made of the pointers. Its objects stay out of the cache.
    let (repository, directory) = (object_cache.open_temp_repo()?, TempDir::new()?);
    let mut stream = b"commit refs/heads/pointers\ncommitter loop-tick <> 0 +0000\ndata 0\n".to_vec();
    for (index, pointer) in pointers.iter().enumerate() {
        stream.extend(format!("M 100644 inline {index}\ndata {}\n", pointer.len()).bytes());
        stream.extend(pointer);
    }
    let objects = directory.path();
    repository.git(&["fast-import", "--quiet"]).env("GIT_OBJECT_DIRECTORY", objects).input(stream).run()?;
    let fetch = build_command(&repository, remote, trusted_commit, storage, &["lfs", "fetch"])?;
    fetch.env("GIT_OBJECT_DIRECTORY", objects).arg("refs/heads/pointers").run().map_err(classify_lfs_error)
}

/// Uploads `object_files`, each named by its id. `base` is the head of the base branch.
pub fn upload_objects(object_cache: &ObjectCache, remote: Remote, base: &Oid, object_files: &[PathBuf]) -> Result<()> {
    if object_files.is_empty() {
        return Ok(());
    }
    ensure!(object_cache.git.has_lfs(), "the work has Git LFS objects, but git-lfs is not installed");
    let (repository, directory) = (object_cache.open_temp_repo()?, TempDir::new()?);
    let storage = LfsStorage(directory.path().to_owned());
    for files in object_files.chunks(MAX_OBJECTS_PER_COMMAND) {
        let arguments = ["lfs", "push", "--object-id"];
        let mut push = build_command(&repository, remote, Some((&repository, base)), &storage, &arguments)?;
        for file in files {
            let id = LfsObjectId(file.file_name().context("an LFS object has no name")?.display().to_string());
            link_or_copy(file, &storage.get_path(&id))?;
            push = push.arg(id.0);
        }
        push.run().map_err(classify_lfs_error)?;
    }
    Ok(())
}

/// The token is scoped to the origin of `remote`, so a server that `.lfsconfig` names does not get it.
fn build_command<'a>(
    repository: &'a TempBareRepo,
    remote: Remote,
    trusted_commit: TrustedCommit,
    storage: &LfsStorage,
    arguments: &[&str],
) -> Result<GitCommand<'a>> {
    let file_url = Url::from_file_path(Path::new(remote.url)).map(String::from);
    let remote = Remote { url: file_url.as_deref().unwrap_or(remote.url), ..remote };
    // For a local remote git-lfs opens that repository too, which must not inherit `lfs.storage` or `GIT_DIR`.
    repository.git(&["config", "lfs.storage"]).arg(&storage.0).run()?;
    let command = remote.build_command(repository, arguments);
    let command = if remote.url.starts_with("file://") { command.env_remove("GIT_DIR") } else { command };
    let command = command.with_config("lfs.locksVerify", "false").with_config("lfs.transfer.maxRetries", "2");
    let read_server_url = |(repository, commit): (&dyn Repository, &Oid)| {
        repository.git(&["config", "--blob", &format!("{commit}:.lfsconfig"), "lfs.url"]).read_text().ok()
    };
    let is_http = |url: &String| url.starts_with("https://") || url.starts_with("http://");
    Ok(match trusted_commit.and_then(read_server_url).filter(is_http) {
        Some(url) => command.with_config("lfs.url", &url),
        None => command,
    })
}

fn classify_lfs_error(error: anyhow::Error) -> anyhow::Error {
    let message = error.to_string().to_lowercase();
    if TRANSIENT_ERROR_PATTERNS.iter().any(|pattern| message.contains(pattern)) {
        RemoteErrorKind::Transient.wrap_error(&error)
    } else {
        classify_error(error)
    }
}
