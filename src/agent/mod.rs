//! Runs every kind of agent, and its setup and gate commands.

mod backend;
mod brake_monitor;
mod claude;
mod codex;
mod command;
mod conversation;
mod environment;
mod log;
mod mcp_config;
mod output;
mod process_builder;
mod question;
mod request;
mod result;
mod result_file;
mod runner;
mod shell;

pub use backend::{AgentBackend, Capabilities};
pub use claude::stream;
pub use codex::CODEX_VERSION;
pub use environment::matches_any_pattern;
pub use log::JobLog;
pub use request::{AgentRequest, ExecutionContext};
pub use result::{AgentExit, AgentResult, AgentUnavailable};
pub use result_file::ResultFile;
pub use runner::{AgentRunner, is_forwarded_credential, select_backend};
pub use shell::CommandResults;
