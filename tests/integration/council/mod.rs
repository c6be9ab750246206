//! Council reviews.

mod independence;
mod overnight_review;
