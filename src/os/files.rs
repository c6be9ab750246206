//! Reads, atomically replaces, appends to and locks local files. New files are readable only by their owner.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::log_error::LogError;
use crate::domain::model::UserError;

/// The size limit for files that are read into memory.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// Converts a `NotFound` error to `None`.
pub fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Reads a UTF-8 file and strips its byte-order mark. Returns `None` if `path` does not exist.
pub fn read_text(path: &Path) -> Result<Option<String>, UserError> {
    let read_error =
        |reason: &dyn std::fmt::Display| UserError::new(format!("cannot read {}: {reason}", path.display()));
    let Some(file) = ignore_not_found(File::open(path)).map_err(|error| read_error(&error))? else { return Ok(None) };
    let mut bytes = Vec::with_capacity(4096);
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(|error| read_error(&error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(read_error(&format_args!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let mut text =
        String::from_utf8(bytes).map_err(|_| read_error(&"it is not UTF-8").with_hint("save it as UTF-8"))?;
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(Some(text))
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, UserError> {
    let parse_error = |error| UserError::new(format!("{}: {error}", path.display()));
    read_text(path)?.map(|text| serde_json::from_str(&text).map_err(parse_error)).transpose()
}

/// Returns the complete lines in the last `max_bytes` of the file. A missing file is treated as empty.
pub fn read_tail(path: &Path, max_bytes: u64) -> Result<String> {
    let Some(mut file) = ignore_not_found(File::open(path))? else { return Ok(String::new()) };
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(max_bytes)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).with_context(|| format!("cannot read {}", path.display()))?;
    let first_line_offset = if start == 0 { 0 } else { memchr::memchr(b'\n', &bytes).map_or(0, |index| index + 1) };
    Ok(String::from_utf8_lossy(&bytes[first_line_offset..]).into_owned())
}

pub fn create_directory(path: &Path) -> Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).with_context(|| format!("cannot create {}", path.display()))
}

fn create_parent_directory(path: &Path) -> Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    create_directory(parent).map(|()| parent)
}

/// Creates an empty file and its directory. Returns false if it exists, so exactly one of any concurrent calls gets true.
pub fn try_create_marker(path: &Path) -> Result<bool> {
    create_parent_directory(path)?;
    match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        result => result.map(|_| true).with_context(|| format!("cannot write {}", path.display())),
    }
}

/// Returns true if the file existed.
pub fn remove_if_present(path: &Path) -> Result<bool> {
    let removed =
        ignore_not_found(fs::remove_file(path)).with_context(|| format!("cannot remove {}", path.display()))?;
    Ok(removed.is_some())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Synced to disk before the rename, so it survives a power failure.
    Synced,
    /// Not synced. For data that can be recomputed.
    Cache,
}

/// Replaces `path` atomically: a concurrent reader or a crash observes either the old or the new contents.
pub fn write_atomic(path: &Path, contents: &[u8], durability: Durability) -> Result<()> {
    let write = || -> Result<()> {
        let mut temp_file = tempfile::NamedTempFile::new_in(create_parent_directory(path)?)?;
        temp_file.write_all(contents)?;
        if durability == Durability::Synced {
            temp_file.as_file().sync_data()?;
        }
        temp_file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write_json_atomic(path: &Path, value: &impl Serialize, durability: Durability) -> Result<()> {
    write_atomic(path, &serde_json::to_vec(value)?, durability)
}

/// Opens a file for appending, creating it and its directory.
pub fn open_append(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Windows cannot lock a file that is open only for appending.
    options.create(true).append(true).read(cfg!(windows));
    let open = || options.open(path);
    open()
        .or_else(|_| create_parent_directory(path).and_then(|_| Ok(open()?)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// A file lock, exclusive by default, released on drop or on process exit.
#[derive(Debug)]
pub struct Lock(File);

/// Unlocks explicitly, because a child process being spawned by another thread may still share the descriptor.
impl Drop for Lock {
    fn drop(&mut self) {
        self.0.unlock().or_log("unlock a file");
    }
}

impl Lock {
    pub fn acquire(path: &Path) -> Result<Self> {
        let file = open_append(path)?;
        file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self(file))
    }

    /// Excludes only the holders of an exclusive lock.
    pub fn acquire_shared(path: &Path) -> Result<Self> {
        let file = open_append(path).and_then(|_| Ok(File::open(path)?))?;
        file.lock_shared().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self(file))
    }

    /// Tests with a shared lock, so that a concurrent test is never mistaken for the holder. Creates no file.
    pub fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared().map(|()| file.unlock()), Err(TryLockError::WouldBlock)))
    }

    /// Returns `None` if the lock is already held.
    pub fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let file = open_append(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }
}

/// Lists the readable entries of `directory`, or none if it is missing.
pub fn list_entries(directory: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}
