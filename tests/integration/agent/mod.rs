//! Agent processes and the classification of their exits.

mod codex;
mod exit_status;
mod processes;
mod profiles;
