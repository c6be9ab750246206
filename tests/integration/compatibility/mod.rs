//! Compatibility with the files, outputs and command lines of release 0.1.0, stored in `tests/fixtures/v1`.

mod comment_markers;
mod golden;
mod hook_commands;
mod job_files;
mod json_outputs;
mod local_files;
mod overnight_files;
mod prompt_templates;
mod scheduler_commands;
mod state_file;
mod upgrade;
mod upgrade_fixture;
