//! Authentication and response handling of the GitHub client.

mod app_auth;
mod gateways;
