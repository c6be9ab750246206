//! Loads local files that are in a [`Versioned`] format.

use std::path::Path;

use crate::{
    domain::model::{
        UserError,
        versioned::{self, DecodeError, Versioned},
    },
    os::{files, log_error::LogError},
};

/// Returns `None` if `path` does not exist.
pub fn read<T: Versioned>(path: &Path) -> Result<Option<T>, UserError> {
    let decode = |json: String| versioned::decode(json.as_bytes()).map_err(|error| to_user_error(path, &error));
    files::read_text(path)?.map(decode).transpose()
}

/// For a caller that replaces a corrupt file: an unreadable or corrupt file is `None`, and only a newer version fails.
pub fn read_unless_corrupt<T: Versioned>(path: &Path) -> Result<Option<T>, UserError> {
    let json = files::read_text(path).or_log("read a versioned file").flatten();
    json.map_or(Ok(None), |json| decode_unless_corrupt(path, json.as_bytes()))
}

/// Like [`read_unless_corrupt`], for `json` that was read from `path`.
pub fn decode_unless_corrupt<T: Versioned>(path: &Path, json: &[u8]) -> Result<Option<T>, UserError> {
    match versioned::decode(json) {
        Err(error @ DecodeError::NewerVersion { .. }) => Err(to_user_error(path, &error)),
        result => Ok(result.or_log("decode a versioned file")),
    }
}

/// Describes an `error` in the contents of `path`.
pub fn to_user_error(path: &Path, error: &DecodeError) -> UserError {
    match error {
        DecodeError::NewerVersion { .. } => {
            UserError::new(format!("{} was written by a newer loop-tick", path.display()))
                .with_hint("upgrade loop-tick")
        }
        DecodeError::Corrupt(reason) => UserError::new(format!("{} is corrupt: {reason}", path.display())),
    }
}
