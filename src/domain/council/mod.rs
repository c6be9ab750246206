//! The council's roles, and the rule that turns their results into a verdict.

pub mod instructions;
pub mod roles;
pub mod verdict;
