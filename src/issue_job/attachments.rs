//! The directory of `LOOP_ATTACHMENTS`, and its description for the prompt.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    domain::model::attachment::{Attachment, AttachmentContent},
    os::{files, prune},
};

const DIRECTORY_PREFIX: &str = "attachments-";

/// Writes the images of `attachments` to a new directory in `parent`, which must be locked. Removes the directories
/// that killed jobs left there.
pub(super) fn write_attachments(parent: &Path, attachments: &[Attachment]) -> Result<TempDir> {
    files::create_directory(parent)?;
    prune::remove_expired_entries_with_prefix(parent, DIRECTORY_PREFIX, Duration::ZERO);
    let directory = TempDir::with_prefix_in(DIRECTORY_PREFIX, parent.canonicalize()?)
        .with_context(|| format!("cannot create a directory in {}", parent.display()))?;
    for (index, attachment) in attachments.iter().enumerate() {
        if let (AttachmentContent::Image { base64, .. }, Some(name)) =
            (&attachment.content, attachment.get_file_name(index))
        {
            let (path, bytes) = (directory.path().join(name), BASE64_STANDARD.decode(base64)?);
            fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(directory)
}

/// Returns the template variable `attachments`: the `url` of each, and its `file` or the `reason` for its omission.
pub(super) fn describe_attachments(attachments: &[Attachment]) -> Value {
    let describe_attachment = |(index, attachment): (usize, &Attachment)| {
        let reason = match &attachment.content {
            AttachmentContent::Omitted { reason } => Some(reason),
            AttachmentContent::Image { .. } => None,
        };
        json!({ "url": attachment.url, "file": attachment.get_file_name(index), "reason": reason })
    };
    attachments.iter().enumerate().map(describe_attachment).collect()
}
