//! Lints the generated workflows and runs them against `github-sim`.

mod emulator;
mod events;
mod expression;
mod installing;
mod jobs;
mod lint;
mod recovery;
mod runner;
