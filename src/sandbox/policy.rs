//! What a confined process may access.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

/// Each path is canonical, and stands for everything below it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SandboxPolicy {
    pub read: Vec<PathBuf>,
    /// Also readable. A process may connect to the Unix sockets in these.
    pub write: Vec<PathBuf>,
    /// The user's data. Seatbelt denies these, and Landlock denies whatever is not granted.
    pub private: Vec<PathBuf>,
    /// Set by the launcher.
    pub variables: BTreeMap<String, String>,
    /// Appended by the launcher to the variable's value, after a space.
    pub appended_options: BTreeMap<String, String>,
    /// Removed by the launcher.
    pub removed_variables: Vec<String>,
    /// Emulates an older kernel.
    pub max_landlock_abi: Option<i32>,
}

impl SandboxPolicy {
    /// Does nothing if `path` does not exist.
    pub fn allow_read(&mut self, path: &Path) {
        let path = path.canonicalize().ok().filter(|path| !is_below_any(path, &self.read));
        self.read.extend(path);
    }

    /// Does nothing if `path` does not exist.
    pub fn allow_write(&mut self, path: &Path) {
        self.write.extend(path.canonicalize());
    }

    /// Like [`Self::allow_read`], but excludes the private paths below `path`, such as a checkout in `/opt`.
    pub(super) fn allow_read_except_private(&mut self, path: &Path) {
        let Ok(path) = path.canonicalize() else { return };
        if !self.private.iter().any(|private_path| private_path.starts_with(&path)) {
            self.allow_read(&path);
        } else if !self.private.contains(&path) {
            let entries = path.read_dir().into_iter().flatten().flatten();
            // A symlink can lead into a private path.
            for entry in entries.filter(|entry| entry.file_type().is_ok_and(|file_type| !file_type.is_symlink())) {
                self.allow_read_except_private(&entry.path());
            }
        }
    }

    pub fn is_readable(&self, path: &Path) -> bool {
        let path = resolve_path(path);
        is_below_any(&path, &self.read) || is_below_any(&path, &self.write)
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        is_below_any(&resolve_path(path), &self.write)
    }

    pub fn set_variable(&mut self, name: &str, value: impl AsRef<Path>) {
        self.variables.insert(name.into(), value.as_ref().to_string_lossy().into());
    }

    pub(super) fn append_option(&mut self, name: &str, option: &str) {
        *self.appended_options.entry(name.into()).or_default() += &format!(" {option}");
    }

    pub fn set_temporary_directory(&mut self, directory: &Path) {
        self.allow_write(directory);
        ["TMPDIR", "TMP", "TEMP"].into_iter().for_each(|name| self.set_variable(name, directory));
        // zsh and the JVM ignore `TMPDIR`.
        self.set_variable("TMPPREFIX", directory.join("zsh"));
        self.append_option("JAVA_TOOL_OPTIONS", &format!("-Djava.io.tmpdir=\"{}\"", directory.display()));
    }
}

pub(super) fn is_below_any(path: &Path, directories: &[PathBuf]) -> bool {
    directories.iter().any(|directory| path.starts_with(directory))
}

/// Canonicalizes the longest prefix of `path` that exists.
pub(super) fn resolve_path(path: &Path) -> PathBuf {
    let resolve = |prefix: &Path| {
        Some(prefix.canonicalize().ok()?.components().chain(path.strip_prefix(prefix).ok()?.components()).collect())
    };
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_path_is_excluded_from_its_readable_ancestor() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        for name in ["tools", "apps/other", "apps/checkout"] {
            std::fs::create_dir_all(root.join(name)).unwrap();
        }
        let mut policy = SandboxPolicy { private: vec![root.join("apps/checkout")], ..Default::default() };
        policy.allow_read_except_private(&root);
        let readable =
            ["tools/bin", "apps/other", "apps/checkout/.env"].map(|name| policy.is_readable(&root.join(name)));
        assert_eq!(readable, [true, true, false]);
    }
}
