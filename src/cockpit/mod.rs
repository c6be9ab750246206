//! The cockpit: its HTTP server, routes and pages.

mod charts;
pub mod page;
mod routes;
mod security;
mod server;

pub use server::Server;
