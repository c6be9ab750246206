//! Workspaces, with real git.

mod local_workspace;
mod submodules;
