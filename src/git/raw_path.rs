//! Paths as git prints them with `-z`: relative to the work tree, and not necessarily UTF-8.

use std::path::PathBuf;

pub(super) type RawPath = Vec<u8>;

pub(super) fn split_fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|field| !field.is_empty())
}

/// Formats `paths` as the input of a command that is given `-z --stdin`.
pub(super) fn join_paths<'a>(paths: impl IntoIterator<Item = &'a RawPath>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.iter().copied().chain([0])).collect()
}

pub(super) fn format_path(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}

#[cfg(unix)]
pub(super) fn to_path_buf(path: &[u8]) -> PathBuf {
    <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(path).into()
}

#[cfg(not(unix))]
pub(super) fn to_path_buf(path: &[u8]) -> PathBuf {
    format_path(path).into()
}
