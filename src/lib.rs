//! The library behind the binaries. It is public for their tests, and is not a stable API.
//!
//! A module may import only from the modules below it in this list. A test enforces this.
//! The blank lines keep rustfmt from sorting the list.

// Entry points.
pub mod cli;

pub mod cockpit;

pub mod hook;

pub mod view;

// Use cases.
pub mod app;

// Flows.
pub mod diagnostics;

pub mod overnight;

pub mod tick;

pub mod issue_job;

pub mod council;

pub mod job;

pub mod ledger;

// Adapters.
pub mod scheduler;

pub mod agent;

pub mod notify;

pub mod git;

pub mod github;

pub mod sandbox;

pub mod context;

pub mod claude_code;

pub mod process;

pub mod storage;

pub mod os;

// The core: no clock, file, environment, network or async.
pub mod domain;
