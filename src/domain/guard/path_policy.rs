//! Decides which paths may be read or modified.

use std::{
    cell::{OnceCell, RefCell},
    path::{Path, PathBuf},
};

use super::{Denial, FileSystem, GuardPolicy, PolicyResult, RestrictedOperation, command::resolve_path};

/// Limits both the number of symbolic links followed and the number of path components inspected.
const MAX_SYMLINK_DEPTH: usize = 40;
const MAX_CACHED_PATHS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum FileChange {
    /// Creates or modifies a file.
    Write,
    Remove,
    /// Removes, moves or modifies a directory recursively.
    RemoveTree,
}

/// The deepest zone that contains a path applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum PathZone {
    Outside,
    Temporary,
    Protected,
    Workspace,
    Writable,
}

impl PathZone {
    /// Among zones of equal depth, the one with the highest value applies.
    fn precedence(self) -> u8 {
        match self {
            Self::Outside => 0,
            Self::Temporary => 1,
            Self::Protected => 2,
            Self::Workspace => 3,
            Self::Writable => 4,
        }
    }
}

pub(super) struct PathPolicy<'a> {
    pub guard_policy: &'a GuardPolicy,
    pub file_system: &'a dyn FileSystem,
    /// Resolved on first use, because most commands change no file.
    zones: OnceCell<Vec<(PathBuf, PathZone)>>,
    /// Cache of paths that are not symbolic links. The zones share most ancestors, and file system calls dominate the
    /// run time.
    non_link_paths: RefCell<Vec<PathBuf>>,
}

pub(super) fn is_stream_device(path: &Path) -> bool {
    ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd"].iter().any(|stream| path.starts_with(stream))
}

impl<'a> PathPolicy<'a> {
    pub fn new(guard_policy: &'a GuardPolicy, file_system: &'a dyn FileSystem) -> Self {
        Self { guard_policy, file_system, zones: OnceCell::new(), non_link_paths: RefCell::default() }
    }

    /// Returns `path` with its symbolic links resolved.
    pub fn resolve_symlinks(&self, path: &Path) -> PathBuf {
        std::iter::successors(Some(path.to_owned()), |path| self.follow_first_link(path))
            .take(MAX_SYMLINK_DEPTH)
            .last()
            .unwrap_or_default()
    }

    fn follow_first_link(&self, path: &Path) -> Option<PathBuf> {
        let (mut prefix, mut remaining, mut non_link_paths) =
            (PathBuf::new(), path.components(), self.non_link_paths.borrow_mut());
        for _ in 0..MAX_SYMLINK_DEPTH {
            prefix.push(remaining.next()?);
            if non_link_paths.iter().any(|cached_path| cached_path.as_os_str() == prefix.as_os_str()) {
                continue;
            }
            if let Some(target) = self.file_system.read_link(&prefix) {
                return Some(resolve_path(
                    &prefix.with_file_name("").join(target),
                    &remaining.as_path().to_string_lossy(),
                ));
            }
            non_link_paths.truncate(MAX_CACHED_PATHS);
            non_link_paths.push(prefix.clone());
        }
        None
    }

    fn zones(&self) -> &[(PathBuf, PathZone)] {
        self.zones.get_or_init(|| {
            let guard_policy = self.guard_policy;
            // The user's home and the siblings of the workspace are not temporary, even under /tmp.
            let workspace_parent = guard_policy
                .workspace
                .parent()
                .filter(|parent| !guard_policy.protected_paths.iter().any(|path| parent.starts_with(path)));
            let outside_zones =
                workspace_parent.into_iter().chain([&*guard_policy.user_home]).map(|path| (path, PathZone::Outside));
            let configured_zones = [
                (&guard_policy.temp_directories, PathZone::Temporary),
                (&guard_policy.protected_paths, PathZone::Protected),
                (&guard_policy.writable_paths, PathZone::Writable),
            ];
            let configured_zones =
                configured_zones.into_iter().flat_map(|(paths, zone)| paths.iter().map(move |path| (&**path, zone)));
            let all_zones =
                outside_zones.chain(configured_zones).chain([(&*guard_policy.workspace, PathZone::Workspace)]);
            let mut zones: Vec<_> = all_zones
                .flat_map(|(path, zone)| [(self.resolve_symlinks(path), zone), (path.to_owned(), zone)])
                .collect();
            zones.dedup();
            zones
        })
    }

    fn classify_path(&self, path: &Path) -> PathZone {
        // A glob is in a protected zone if it can match, and in another zone only if it must match.
        let contains_path = |root: &Path, zone| match zone {
            PathZone::Protected => count_components(path) >= count_components(root) && may_match_prefix(path, root),
            PathZone::Writable => is_under(path, root),
            _ => path.starts_with(root),
        };
        let matching_zones = self.zones().iter().filter(|(root, zone)| contains_path(root, *zone));
        matching_zones
            .max_by_key(|(root, zone)| (count_components(root), zone.precedence()))
            .map_or(PathZone::Outside, |(_, zone)| *zone)
    }

    pub fn is_temporary(&self, path: &Path) -> bool {
        self.classify_path(&self.resolve_symlinks(path)) == PathZone::Temporary
    }

    fn resolve_secret_file(&self) -> PathBuf {
        self.resolve_symlinks(&self.guard_policy.loop_home.join("env"))
    }

    pub fn check_read(&self, path: &Path) -> PolicyResult {
        if self.resolve_symlinks(path) == self.resolve_secret_file() {
            return Err(Denial::new("That file holds the loop's secrets, which are not for the agent.".into()));
        }
        Ok(())
    }

    /// Checks a search of the contents of every file under `root`.
    pub fn check_search(&self, root: &Path) -> PolicyResult {
        self.check_read(root)?;
        let secret_file = self.resolve_secret_file();
        if secret_file.starts_with(self.resolve_symlinks(root)) && self.file_system.exists(&secret_file) {
            let reason = "That directory contains the file with the loop's secrets. Search a subdirectory.";
            return Err(Denial::new(reason.into()));
        }
        Ok(())
    }

    pub fn check_change(&self, change: FileChange, path: &Path) -> PolicyResult {
        if change == FileChange::Write && is_stream_device(path) {
            return Ok(());
        }
        if !path.has_root() {
            return match change {
                FileChange::RemoveTree if !self.guard_policy.autonomy.destroy_outside_workspace => {
                    Err(Denial::new("The guard cannot tell which directory this removes. Spell out its path.".into()))
                }
                _ => Ok(()),
            };
        }
        // Removing a symbolic link does not affect its target.
        let resolved_path = match (change, path.parent(), path.file_name()) {
            (FileChange::Remove | FileChange::RemoveTree, Some(parent), Some(name)) => {
                self.resolve_symlinks(parent).join(name)
            }
            _ => self.resolve_symlinks(path),
        };
        let is_in_removed_tree = |root: &Path| {
            change == FileChange::RemoveTree
                && count_components(&resolved_path) <= count_components(root)
                && may_match_prefix(&resolved_path, root)
        };
        let find_removed_zone = |expected| {
            self.zones()
                .iter()
                .find(|(root, zone)| *zone == expected && is_in_removed_tree(root) && self.file_system.exists(root))
        };
        let removes_workspace = || {
            find_removed_zone(PathZone::Workspace).is_some()
                || is_in_removed_tree(&self.resolve_symlinks(&self.guard_policy.workspace).join(".git"))
        };
        match self.classify_path(&resolved_path) {
            PathZone::Protected => Err(Denial::tampering(path.display())),
            PathZone::Workspace if self.guard_policy.read_only => Err(Denial::read_only()),
            PathZone::Outside
                if change != FileChange::Write
                    || self.file_system.exists(&resolved_path)
                    || self.is_system_file(&resolved_path) =>
            {
                self.guard_policy.check_operation(RestrictedOperation::DestroyOutsideWorkspace)
            }
            _ if removes_workspace() || find_removed_zone(PathZone::Temporary).is_some() => {
                self.guard_policy.check_operation(RestrictedOperation::DestroyOutsideWorkspace)
            }
            _ => Ok(()),
        }?;
        find_removed_zone(PathZone::Protected).map_or(Ok(()), |(root, _)| Err(Denial::tampering(root.display())))
    }

    /// Returns true for a device or a dotfile such as `~/.bashrc`, where even creating the file is harmful.
    fn is_system_file(&self, path: &Path) -> bool {
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        path.parent().is_some_and(|parent| parent == "/dev" || (is_hidden && parent == self.guard_policy.user_home))
    }

    /// Denies an inline script whose `text` contains a protected path, because its effect on the file cannot be
    /// determined.
    pub fn check_inline_script(&self, text: &str) -> PolicyResult {
        let GuardPolicy { workspace, user_home, protected_paths: protected, .. } = self.guard_policy;
        let mut files = protected.iter().filter(|path| !workspace.starts_with(path));
        let is_referenced = |path: &&PathBuf| {
            let relative_path = path.strip_prefix(workspace).or_else(|_| path.strip_prefix(user_home)).unwrap_or(path);
            text.contains(&*relative_path.to_string_lossy())
        };
        files.find(is_referenced).map_or(Ok(()), |path| Err(Denial::tampering(path.display())))
    }
}

/// A `*` in `root` matches one path component.
pub(super) fn is_under(path: &Path, root: &Path) -> bool {
    count_components(path) >= count_components(root)
        && root.iter().zip(path).all(|(expected, name)| expected == "*" || expected == name)
}

fn count_components(path: &Path) -> usize {
    path.components().count()
}

/// Returns true if the glob `pattern` can match `path` up to the length of the shorter one.
fn may_match_prefix(pattern: &Path, path: &Path) -> bool {
    pattern
        .iter()
        .zip(path)
        .all(|(pattern, name)| may_match_component(&pattern.to_string_lossy(), &name.to_string_lossy()))
}

/// The span from the first to the last wildcard of `pattern` is treated as `*`. Literals are compared
/// case-insensitively, as on macOS.
fn may_match_component(pattern: &str, name: &str) -> bool {
    let is_wildcard = |c: char| "*?[]{}".contains(c);
    match (pattern.split_once(is_wildcard), pattern.rsplit_once(is_wildcard)) {
        (Some((prefix, _)), Some((_, suffix))) => {
            let is_hidden = name.starts_with('.') && !pattern.starts_with(['.', '{']);
            !is_hidden && name.starts_with(prefix) && name.ends_with(suffix)
        }
        _ => pattern.eq_ignore_ascii_case(name),
    }
}
