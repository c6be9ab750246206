//! Distinguishes the output of setup and gates from the other untracked files of a workspace, by their timestamps.
//!
//! A file beside the work tree lists the intervals in which setup or gates ran. Recording one reads no directory.

use std::{
    fs::{self, Metadata},
    io::Write,
    ops::Range,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};

use crate::os::{
    files::{self, Durability},
    log_error::LogError,
    poll::poll_until,
};

/// Marks a directory as a cache, whoever created it: <https://bford.info/cachedir/>.
const CACHE_MARKER_FILE: &str = "CACHEDIR.TAG";
/// A directory with one of these files, or with one of `BUILD_DIRECTORY_NAMES`, belongs to a build tool.
const BUILD_MARKER_FILES: [&str; 3] = [CACHE_MARKER_FILE, "CMakeCache.txt", "build.ninja"];
const BUILD_DIRECTORY_NAMES: &str =
    "_build .build dist-newstyle __pycache__ .gradle .next .nuxt .dart_tool .stack-work .zig-cache";
/// Directories of installed packages, as is one with a pyvenv.cfg. Unlike compiler output, no tool repairs an edit there.
const PACKAGE_DIRECTORY_NAMES: [&str; 3] = ["node_modules", "Pods", ".tox"];
/// What running a program writes into a directory of packages.
const RUNTIME_CACHE_NAMES: [&str; 5] = ["__pycache__", ".cache", ".vite", ".vite-temp", ".vitest"];
/// Build tools use these names, but so does an agent for files of its own.
const AMBIGUOUS_DIRECTORY_NAMES: [&str; 8] = ["target", "build", "dist", "out", "obj", "bin", "vendor", "deps"];
/// FAT has the coarsest timestamps, at two seconds.
const CLOCK_TICK_TIMEOUT: Duration = Duration::from_secs(3);

/// The intervals in which setup or gates ran in one work tree, in nanoseconds since the Unix epoch.
pub struct BuildIntervals(Vec<Range<u128>>);

#[derive(Default)]
pub struct ClassifiedPaths {
    pub build_output: Vec<PathBuf>,
    /// May be inside a directory of `build_output`.
    pub other: Vec<PathBuf>,
}

fn get_record_path(work_tree: &Path) -> PathBuf {
    work_tree.with_added_extension("build-intervals")
}

/// Makes [`record_interval`] take effect for `work_tree`.
pub fn enable_recording(work_tree: &Path) -> Result<()> {
    files::open_append(&get_record_path(work_tree)).map(drop)
}

/// Records that every untracked file that `work_tree` now has is build output.
pub fn accept_existing_files(work_tree: &Path) -> Result<()> {
    let interval = format!("0 {}\n", wait_for_clock_tick(work_tree)?);
    files::write_atomic(&get_record_path(work_tree), interval.as_bytes(), Durability::Cache)
}

/// Calls `run_commands`, and records that what it writes in `work_tree` is build output.
pub fn record_interval<T>(work_tree: &Path, run_commands: impl FnOnce() -> T) -> T {
    let record_path = get_record_path(work_tree);
    let start = record_path.is_file().then(|| wait_for_clock_tick(work_tree).or_log("read the file system's clock"));
    let result = run_commands();
    if let Some(start) = start.flatten() {
        let append = |end| Ok(writeln!(files::open_append(&record_path)?, "{start} {end}")?);
        wait_for_clock_tick(work_tree).and_then(append).or_log("record a build interval");
    }
    result
}

/// Returns a timestamp that is later than that of every earlier write, and not later than that of any following one.
/// The system clock cannot provide it: a file system's clock is coarser, and may be another machine's.
fn wait_for_clock_tick(work_tree: &Path) -> Result<u128> {
    let read_clock =
        || tempfile::tempfile_in(work_tree.with_file_name(""))?.metadata().map(|file| get_change_time(&file));
    let first_time = read_clock()?;
    poll_until(CLOCK_TICK_TIMEOUT, || read_clock().ok().filter(|time| *time > first_time))
        .context("the file system's clock does not advance")
}

/// Unlike the modification time, the change time is not preserved by `cp -p`, `mv` or `tar`.
#[cfg(unix)]
fn get_change_time(metadata: &Metadata) -> u128 {
    use std::os::unix::fs::MetadataExt;
    u128::try_from(i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec())).unwrap_or(0)
}

#[cfg(not(unix))]
fn get_change_time(metadata: &Metadata) -> u128 {
    metadata.modified().map_or(0, to_nanoseconds)
}

fn to_nanoseconds(time: SystemTime) -> u128 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos()
}

fn list_paths(directory: &Path) -> impl Iterator<Item = PathBuf> {
    files::list_entries(directory).map(|entry| entry.path())
}

fn get_file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_package_directory(directory: &Path) -> bool {
    PACKAGE_DIRECTORY_NAMES.iter().any(|name| directory.ends_with(name)) || directory.join("pyvenv.cfg").is_file()
}

/// Returns true if `directory` has installed packages or a tool's cache, and thus nothing that a commit could lack.
pub fn is_cache_directory(directory: &Path) -> bool {
    is_package_directory(directory)
        || ["__pycache__", ".gradle"].iter().any(|name| directory.ends_with(name))
        || directory.join(CACHE_MARKER_FILE).is_file()
}

fn is_build_directory(directory: &Path) -> bool {
    let name = get_file_name(directory);
    BUILD_DIRECTORY_NAMES.split(' ').any(|listed| listed == name)
        || BUILD_MARKER_FILES.iter().any(|marker| directory.join(marker).is_file())
}

/// Returns true if `path` has a name that build tools do not use at the top of their directory.
fn is_note_or_environment_file(path: &Path) -> bool {
    let name = get_file_name(path);
    let lowercase_name = name.to_lowercase();
    !BUILD_MARKER_FILES.contains(&name.as_str())
        && ([".env", "notes"].iter().any(|prefix| lowercase_name.starts_with(prefix))
            || [".env", ".md", ".txt", ".log", ".pem", ".key"].iter().any(|suffix| lowercase_name.ends_with(suffix)))
}

impl BuildIntervals {
    /// A missing or damaged record attributes nothing to setup or gates.
    pub fn read(work_tree: &Path) -> Self {
        let parse =
            |line: &str| line.split_once(' ').and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
        Self(fs::read_to_string(get_record_path(work_tree)).unwrap_or_default().lines().filter_map(parse).collect())
    }

    /// Classifies the untracked `paths` and their contents. Follows no symlink.
    pub fn classify(&self, paths: impl IntoIterator<Item = PathBuf>) -> ClassifiedPaths {
        let mut classified = ClassifiedPaths::default();
        paths.into_iter().for_each(|path| self.classify_path(path, &mut classified));
        classified
    }

    /// Returns true if `path` has packages that setup installed, and that something else has changed since.
    pub fn has_modified_packages(&self, path: &Path) -> bool {
        is_package_directory(path)
            && self.contains_build_output(path)
            && !self.has_only_installed_files(path, &mut Vec::new())
    }

    fn classify_path(&self, path: PathBuf, classified: &mut ClassifiedPaths) {
        let Ok(metadata) = path.symlink_metadata() else { return };
        let is_output = if !metadata.is_dir() {
            self.is_written_by_build(&metadata)
        } else if is_package_directory(&path) {
            self.has_only_installed_files(&path, &mut classified.other)
        } else if is_build_directory(&path) {
            // It stays whole: the agent's builds leave the gates little to write, and a tool may not notice missing files.
            let is_foreign = |entry: &PathBuf| {
                is_note_or_environment_file(entry)
                    && !entry.symlink_metadata().is_ok_and(|file| self.is_written_by_build(&file))
            };
            classified.other.extend(list_paths(&path).filter(is_foreign));
            path.join(CACHE_MARKER_FILE).is_file() || self.contains_build_output(&path)
        } else if AMBIGUOUS_DIRECTORY_NAMES.iter().any(|name| path.ends_with(name)) {
            // All or nothing, since a tool may not notice missing files.
            self.has_only_build_output(&path)
        } else {
            let output_count = classified.build_output.len();
            list_paths(&path).for_each(|entry| self.classify_path(entry, classified));
            if classified.build_output.len() > output_count || self.is_written_by_build(&metadata) {
                return;
            }
            false
        };
        if is_output { &mut classified.build_output } else { &mut classified.other }.push(path);
    }

    fn has_only_build_output(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|metadata| match metadata.is_dir() {
            true => list_paths(path).all(|entry| self.has_only_build_output(&entry)),
            false => self.is_written_by_build(&metadata),
        })
    }

    /// Adds the runtime caches in `path` to `caches`. The creation time is not checked, because installers hard-link files.
    fn has_only_installed_files(&self, path: &Path, caches: &mut Vec<PathBuf>) -> bool {
        if RUNTIME_CACHE_NAMES.iter().any(|name| path.ends_with(name)) {
            caches.extend((!self.has_only_build_output(path)).then(|| path.to_owned()));
            return true;
        }
        path.symlink_metadata().is_ok_and(|metadata| match metadata.is_dir() {
            true => list_paths(path).all(|entry| self.has_only_installed_files(&entry, caches)),
            false => self.contains_time(get_change_time(&metadata)),
        })
    }

    fn contains_build_output(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|metadata| {
            self.contains_time(get_change_time(&metadata))
                || metadata.is_dir() && list_paths(path).any(|entry| self.contains_build_output(&entry))
        })
    }

    /// Returns true if setup or gates both created the file and last changed it.
    fn is_written_by_build(&self, metadata: &Metadata) -> bool {
        self.contains_time(get_change_time(metadata))
            && metadata.created().ok().is_none_or(|time| self.contains_time(to_nanoseconds(time)))
    }

    fn contains_time(&self, time: u128) -> bool {
        self.0.iter().any(|interval| interval.contains(&time))
    }
}
