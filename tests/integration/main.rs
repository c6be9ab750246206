//! Offline integration tests of the real binaries.

#[path = "../support/mod.rs"]
mod support;

mod agent;
mod app;
mod cockpit;
mod compatibility;
mod council;
mod diagnostics;
mod domain;
mod git;
mod github;
mod hook;
mod issue_job;
mod ledger;
mod notify;
mod overnight;
mod process;
mod project;
mod sandbox;
mod scheduler;
mod tick;
