//! The workflows that run the loop on GitHub Actions.

pub mod interval;
pub mod workflows;
