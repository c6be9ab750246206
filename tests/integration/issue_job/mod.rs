//! Issue jobs from the prompt to the push, with real processes and real git.

mod agent_changes;
mod commit_messages;
mod content;
mod damaged_storage;
mod held_work;
mod ignored_files;
mod merging;
mod plans;
mod prompts;
mod publishing;
mod recovery;
mod recovery_property;
mod refused_pushes;
mod result_file;
mod review;
mod trust;
mod unpushed_work;
mod workspace_lock;
mod workspace_reuse;
