//! The output of `loop schedule`.

pub mod actions;
pub mod local;
