//! The pure core: no clock, file, environment, network, async or command line.

pub mod brake;
pub mod budget;
pub mod config;
pub mod content;
pub mod council;
pub mod credentials;
pub mod guard;
pub mod issues;
pub mod model;
pub mod overnight;
#[cfg(test)]
mod test_support;
pub mod text;
