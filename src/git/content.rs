//! Supplies the content check with a diff and its blobs.

use std::{path::Path, time::Instant};

use anyhow::{Context, Result};

use super::{command::Repository, external::lfs};
use crate::domain::{
    content::{Blob, BlobReader, ContentRules, FileChange},
    model::{Oid, hold::Hold},
};

/// Limits memory use: one `git cat-file` returns at most this much, or a single larger blob.
const MAX_BATCH_BYTES: u64 = 32 << 20;
const ABSENT_MODE: &str = "000000";
const SYMLINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";

/// Checks what a commit of `tree_id` would add to `parents`. Changes that a merge takes from a parent do not count.
/// A pointer to an object in `lfs_storage` stands for that object.
pub(super) fn check_content(
    repository: &dyn Repository,
    tree_id: &Oid,
    parents: &[Oid],
    rules: &ContentRules,
    lfs_storage: Option<&Path>,
) -> Result<Vec<Hold>> {
    let started_at = Instant::now();
    let published = match parents {
        [head, merged] => repository.merge_trees(head, merged)?.0,
        _ => parents.first().context("the commit has no parent")?.clone(),
    };
    let diff_command = repository.git(&["diff-tree", "-r", "-z", "--ignore-submodules=none", &published.0, &tree_id.0]);
    let fields = diff_command.read_paths()?;
    let changes: Option<Vec<_>> = fields.chunks(2).map(parse_change).collect();
    let changes = changes.context("cannot parse the output of git diff-tree")?;
    let holds = rules.check_changes(&changes, &ObjectReader { repository, lfs_storage })?;
    tracing::debug!("checked the content of {} paths in {} µs", changes.len(), started_at.elapsed().as_micros());
    Ok(holds)
}

/// `fields` is `:old-mode new-mode old-id new-id status` and the path.
fn parse_change(fields: &[String]) -> Option<FileChange> {
    let [header, path] = fields else { return None };
    let [old_mode, new_mode, old_id, new_id, _] = header.strip_prefix(':')?.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let to_blob = |mode, id: &str| (![ABSENT_MODE, SUBMODULE_MODE].contains(&mode)).then(|| Oid(id.into()));
    Some(FileChange {
        path: path.clone(),
        old_blob: to_blob(old_mode, old_id),
        new_blob: to_blob(new_mode, new_id),
        is_link: [old_mode, new_mode].iter().any(|mode| [SYMLINK_MODE, SUBMODULE_MODE].contains(mode)),
    })
}

struct ObjectReader<'a> {
    repository: &'a dyn Repository,
    lfs_storage: Option<&'a Path>,
}

impl BlobReader for ObjectReader<'_> {
    fn visit_blobs(&self, ids: &[&Oid], max_bytes: u64, visit: &mut dyn FnMut(usize, Blob)) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let input: String = ids.iter().map(|id| format!("{id}\n")).collect();
        let sizes =
            self.repository.git(&["cat-file", "--buffer", "--batch-check=%(objectsize)"]).input(input).read_text()?;
        let (mut batches, mut batch_bytes) = (Vec::<Vec<(usize, usize)>>::new(), 0);
        for (index, size) in sizes.lines().enumerate() {
            let byte_count: u64 = size.parse().with_context(|| format!("cannot read a blob's size: {size}"))?;
            if byte_count > max_bytes {
                visit(index, Blob::Oversized { byte_count });
                continue;
            }
            batch_bytes += byte_count;
            match batches.last_mut() {
                Some(batch) if batch_bytes <= MAX_BATCH_BYTES => batch.push((index, byte_count as usize)),
                _ => {
                    batches.push(vec![(index, byte_count as usize)]);
                    batch_bytes = byte_count;
                }
            }
        }
        for batch in batches {
            let input: String = batch.iter().map(|(index, _)| format!("{}\n", ids[*index])).collect();
            let output = self.repository.git(&["cat-file", "--buffer", "--batch="]).input(input).read_bytes()?;
            let mut offset = 0;
            for (index, byte_count) in batch {
                // With the empty format, git prints a newline before and after each blob.
                let content = output.get(offset + 1..offset + 1 + byte_count);
                let content = content.context("the output of git cat-file is truncated")?;
                let lfs_object = self.lfs_storage.and_then(|storage| lfs::read_object(storage, content));
                visit(index, Blob::Content(lfs_object.as_deref().unwrap_or(content)));
                offset += byte_count + 2;
            }
        }
        Ok(())
    }
}
