//! `LOOP_RESULT_FILE`: a file in the job's `TMPDIR`, which every backend can write even in a read-only job.

use std::{
    fs::OpenOptions,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};

use crate::{
    domain::model::report::{AgentReport, MAX_RESULT_FILE_BYTES, RESULT_FILE_VARIABLE},
    os::files,
};

const FILE_NAME: &str = "loop-result.json";

pub struct ResultFile {
    directory: PathBuf,
}

impl ResultFile {
    pub fn new(temporary_directory: &Path) -> Self {
        Self { directory: temporary_directory.to_owned() }
    }

    fn get_path(&self) -> PathBuf {
        self.directory.join(FILE_NAME)
    }

    pub fn to_variable(&self) -> (&'static str, String) {
        (RESULT_FILE_VARIABLE, self.get_path().to_string_lossy().into())
    }

    /// Appends the path to a `prompt` that names the variable, because an agent's file tools do not expand variables.
    pub fn complete_prompt(&self, prompt: &str) -> String {
        match prompt.contains(RESULT_FILE_VARIABLE) {
            true => format!("{prompt}\n`{RESULT_FILE_VARIABLE}` is `{}`.\n", self.get_path().display()),
            false => prompt.to_owned(),
        }
    }

    /// Returns `None` if there is no file. Call it only while no command of the agent is running. The caller redacts it.
    pub fn read_report(&self) -> Option<AgentReport> {
        match self.read_text() {
            Ok(text) => text.as_deref().map(AgentReport::parse),
            Err(error) => Some(AgentReport::from_problem(format!("the file cannot be read: {error}"))),
        }
    }

    /// A symlink could name a file that the agent cannot read, and a FIFO would block.
    fn read_text(&self) -> Result<Option<String>> {
        let Some(metadata) = files::ignore_not_found(self.get_path().symlink_metadata())? else { return Ok(None) };
        ensure!(metadata.is_file() && self.directory.symlink_metadata()?.is_dir(), "it is not a regular file");
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        {
            use rustix::fs::OFlags;
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
            std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags.bits().cast_signed());
        }
        let mut bytes = Vec::new();
        options.read(true).open(self.get_path())?.take(MAX_RESULT_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_RESULT_FILE_BYTES, "it is larger than {} KiB", MAX_RESULT_FILE_BYTES >> 10);
        String::from_utf8(bytes).map(Some).map_err(|_| anyhow!("it is not UTF-8"))
    }
}
