//! LFS pointers, and the directories that store their objects.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::{
    domain::model::Oid,
    git::{Git, command::Repository},
    os::files,
};

/// The limit in the LFS specification.
pub const MAX_POINTER_BYTES: u64 = 1023;

/// The SHA-256 of a file's content, in hexadecimal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LfsObjectId(pub String);

pub fn is_lfs_object_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Returns `None` if `content` is not a pointer.
pub fn parse_pointer(content: &[u8]) -> Option<LfsObjectId> {
    let mut lines = str::from_utf8(content).ok()?.lines();
    lines.next().filter(|line| *line == "version https://git-lfs.github.com/spec/v1")?;
    let id = lines.find_map(|line| line.strip_prefix("oid sha256:"))?;
    is_lfs_object_id(id).then(|| LfsObjectId(id.into()))
}

/// Maps each of `git_objects` that is a pointer to its LFS object, and an empty blob, which needs none, to `None`.
pub fn read_pointers<'a>(
    repository: &dyn Repository,
    git_objects: impl Iterator<Item = &'a str>,
) -> Result<HashMap<Oid, Option<LfsObjectId>>> {
    let input: String = git_objects.flat_map(|id| [id, "\n"]).collect();
    let headers = repository.git(&["cat-file", "--batch-check"]).input(input).read_text()?;
    let parse_small_blob = |header: &str| {
        let (id, size) = header.split_once(" blob ")?;
        size.parse::<u64>().ok().filter(|size| *size <= MAX_POINTER_BYTES).map(|size| (Oid(id.into()), size as usize))
    };
    let blobs: Vec<_> = headers.lines().filter_map(parse_small_blob).collect();
    let input: String = blobs.iter().map(|(id, _)| format!("{id}\n")).collect();
    let output = repository.git(&["cat-file", "--batch="]).input(input).read_bytes()?;
    let (mut pointers, mut offset) = (HashMap::new(), 0);
    for (id, size) in blobs {
        // An empty header line precedes the content, and a newline follows it.
        let content = output.get(offset + 1..offset + 1 + size).context("git cat-file printed too little")?;
        offset += size + 2;
        let object = parse_pointer(content);
        if object.is_some() || size == 0 {
            pointers.insert(id, object);
        }
    }
    Ok(pointers)
}

/// A directory with the layout of `.git/lfs`.
pub struct LfsStorage(pub PathBuf);

impl LfsStorage {
    /// Returns the storage that git-lfs uses in `checkout`.
    pub fn find_in_checkout(git: &Git, checkout: &Path) -> Result<Self> {
        let read = |arguments: &[&str]| git.command_with_user_config(checkout, arguments).read_text();
        let git_directory = read(&["rev-parse", "--path-format=absolute", "--git-common-dir"])?;
        Ok(Self(Path::new(&git_directory).join(read(&["config", "--default=lfs", "lfs.storage"])?)))
    }

    pub fn get_path(&self, id: &LfsObjectId) -> PathBuf {
        self.0.join("objects").join(&id.0[..2]).join(&id.0[2..4]).join(&id.0)
    }

    pub fn contains(&self, id: &LfsObjectId) -> bool {
        fs::symlink_metadata(self.get_path(id)).is_ok_and(|metadata| metadata.is_file())
    }

    /// Does nothing unless only `source` has the object. It is copied: through a hard link, a job could change
    /// the original.
    pub fn import_object(&self, source: &Self, id: &LfsObjectId) -> Result<()> {
        if self.contains(id) || !source.contains(id) {
            return Ok(());
        }
        copy_atomic(&source.get_path(id), &self.get_path(id))
    }
}

pub fn link_or_copy(source: &Path, target: &Path) -> Result<()> {
    target.parent().map_or(Ok(()), files::create_directory)?;
    fs::hard_link(source, target).or_else(|_| copy_atomic(source, target))
}

/// Creates `target` atomically, because the presence of an object's file means that it is complete.
fn copy_atomic(source: &Path, target: &Path) -> Result<()> {
    let directory = target.parent().context("an LFS object has no directory")?;
    files::create_directory(directory)?;
    let temporary_file = tempfile::NamedTempFile::new_in(directory)?.into_temp_path();
    fs::copy(source, &temporary_file).with_context(|| format!("cannot write {}", target.display()))?;
    Ok(temporary_file.persist(target)?)
}
