//! Sets up the schedulers that run the tick.

pub mod actions;
pub mod binary_upload;
pub mod local;
