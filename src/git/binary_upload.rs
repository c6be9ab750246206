//! Uploads binaries to a repository, under a ref that clones do not fetch.

use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

use super::{Git, ObjectCache, Remote, command::Repository};

impl Git {
    /// Force-pushes a commit that contains `binaries` to `reference`.
    pub fn upload_binaries(&self, binaries: &[PathBuf], remote: Remote, reference: &str) -> Result<()> {
        let scratch = TempDir::with_prefix("loop-programs-")?;
        let object_cache = ObjectCache::new(self.clone(), scratch.path().join("store"), scratch.path());
        let repository = object_cache.open_temp_repo()?;
        let mut tree_entries = String::new();
        for binary in binaries {
            let blob = repository.git(&["hash-object", "-w", "--no-filters"]).arg(binary).read_oid()?;
            tree_entries += &format!("100755 blob {blob}\t{}\n", binary.file_name().unwrap_or_default().display());
        }
        let tree = repository.git(&["mktree"]).input(tree_entries).read_oid()?;
        let commit = repository.commit_tree(&tree, &[], "Keep loop-tick for this repository's runners").read_oid()?;
        remote.build_command(&repository, &["push", "--quiet"]).arg(format!("+{commit}:{reference}")).run()
    }
}
