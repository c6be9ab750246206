//! Reads what a job needs to write its commit message and pull request as the repository expects.

use anyhow::Result;

use super::{IssueWorkspace, progress::WorkspaceProgress};
use crate::{
    domain::{model::Oid, text},
    git::{BranchHeads, command::Repository},
    os::log_error::LogError,
};

const MAX_SUBJECT_COUNT: usize = 20;
const MAX_SUBJECT_CHARS: usize = 200;
const MAX_TEMPLATE_CHARS: usize = 16_000;
const MAX_TEMPLATE_FILE_BYTES: u64 = 1 << 20;
/// In GitHub's order of precedence.
const TEMPLATE_DIRECTORIES: [&str; 3] = [".github/", "", "docs/"];
const TEMPLATE_NAME: &str = "pull_request_template";

#[derive(Debug, Clone, Default)]
pub struct Conventions {
    pub pull_template: Option<String>,
    /// The latest subjects of the base branch, newest first.
    pub base_subjects: Vec<String>,
    /// The subjects of the pushed commits of the work branch, oldest first.
    pub branch_subjects: Vec<String>,
    /// The message of the unpushed commit, which the job's commit replaces.
    pub unpushed_message: Option<String>,
}

/// An entry of `git ls-tree --long`.
struct TreeEntry {
    is_directory: bool,
    id: String,
    path: String,
}

impl IssueWorkspace {
    /// Omits what cannot be read, because a job can run without it.
    pub fn read_conventions(&self, heads: &BranchHeads) -> Conventions {
        let list_subjects = |range: &str, count_arg: &str| {
            let arguments = ["rev-list", "--no-merges", "--no-commit-header", "--format=%s", count_arg, range, "--"];
            let output = self.tree.git(&arguments).read_text().or_log("list the commit subjects").unwrap_or_default();
            output.lines().map(|subject| text::truncate_chars(subject, MAX_SUBJECT_CHARS)).collect::<Vec<_>>()
        };
        let branch_range = heads.head.as_ref().map(|head| format!("{}..{head}", heads.base));
        let unpushed_commit =
            WorkspaceProgress::read(&self.directory).ok().and_then(|progress| progress.unpushed_commit);
        Conventions {
            pull_template: self.read_pull_template(&heads.base).or_log("read the pull request template").flatten(),
            base_subjects: list_subjects(&heads.base.0, &format!("--max-count={MAX_SUBJECT_COUNT}")),
            branch_subjects: branch_range.map(|range| list_subjects(&range, "--reverse")).unwrap_or_default(),
            unpushed_message: unpushed_commit
                .and_then(|commit| self.tree.get_message(&commit).or_log("read the unpushed commit's message")),
        }
    }

    /// Omits symlinks, submodules and files over `MAX_TEMPLATE_FILE_BYTES`.
    fn list_tree_entries(&self, commit: &Oid, directories: &[&str]) -> Result<Vec<TreeEntry>> {
        let arguments = [&["ls-tree", "-z", "--long", &commit.0, "--"], directories].concat();
        let parse_entry = |line: &str| {
            let (fields, path) = line.split_once('\t')?;
            let [mode, kind, id, size] = fields.split_whitespace().collect::<Vec<_>>()[..] else { return None };
            let is_file =
                mode.starts_with("100") && size.parse().is_ok_and(|size: u64| size <= MAX_TEMPLATE_FILE_BYTES);
            (is_file || kind == "tree").then(|| TreeEntry { is_directory: !is_file, id: id.into(), path: path.into() })
        };
        Ok(self.tree.git(&arguments).read_text()?.split('\0').filter_map(parse_entry).collect())
    }

    /// Reads from `base`, so no job can change it. Of a directory of templates, it takes `default.md` or the only one.
    fn read_pull_template(&self, base: &Oid) -> Result<Option<String>> {
        let entries = self.list_tree_entries(base, &[".", ".github/", "docs/"])?;
        let find_entry = |suffixes: &[&str], is_directory: bool| {
            let paths = TEMPLATE_DIRECTORIES
                .iter()
                .flat_map(|directory| suffixes.iter().map(move |suffix| format!("{directory}{TEMPLATE_NAME}{suffix}")));
            paths.into_iter().find_map(|path| {
                entries
                    .iter()
                    .find(|entry| entry.is_directory == is_directory && entry.path.eq_ignore_ascii_case(&path))
            })
        };
        let blob_id = match (find_entry(&[".md", ".txt", ""], false), find_entry(&[""], true)) {
            (Some(file), _) => Some(file.id.clone()),
            (None, Some(directory)) => {
                let mut files = self.list_tree_entries(base, &[&format!("{}/", directory.path)])?;
                files.retain(|file| !file.is_directory);
                let is_default =
                    |file: &&TreeEntry| files.len() == 1 || file.path.to_lowercase().ends_with("/default.md");
                files.iter().find(is_default).map(|file| file.id.clone())
            }
            (None, None) => None,
        };
        let Some(blob_id) = blob_id else { return Ok(None) };
        let template = self.tree.git(&["cat-file", "blob", &blob_id]).read_text()?;
        Ok(Some(text::truncate_chars(template.trim_start_matches('\u{feff}'), MAX_TEMPLATE_CHARS)))
    }
}
