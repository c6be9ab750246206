//! The real binaries against `github-sim` and the real Claude Code. `.ci/run` installs both.

#[path = "../support/mod.rs"]
mod support;

mod actions;
mod agent;
mod cockpit;
mod git;
mod hook;
mod ops;
mod overnight;
mod tick;
