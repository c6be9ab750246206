//! The `loop` and `loop-tick` command lines, with one file per command.

pub mod account;
mod arm;
mod cockpit;
mod disarm;
mod doctor;
mod finish;
mod global;
mod init;
mod keep;
mod log;
mod report;
mod retry;
pub mod run;
mod sandbox;
mod schedule;
mod scope;
mod status;
mod stop;
mod tick;
mod watch;
mod why;
mod work;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use global::GlobalArgs;
pub use tick::LoopTickCli;

use self::account::AccountCommand;
use crate::{
    app::GlobalOptions,
    domain::model::UserError,
    view::{logging::LogFormat, terminal::print_stdout},
};

/// Leave a coding agent working on your issues, and know the worst case in advance.
#[derive(Parser)]
#[command(name = "loop", version)]
pub struct LoopCli {
    #[command(flatten)]
    global: GlobalArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::InitArgs),
    Doctor(doctor::DoctorArgs),
    Sandbox(sandbox::SandboxArgs),
    Arm(arm::ArmArgs),
    Disarm(disarm::DisarmArgs),
    /// Set up a scheduler that runs the tick
    #[command(subcommand)]
    Schedule(schedule::ScheduleCommand),
    Watch(watch::WatchArgs),
    Status(status::StatusArgs),
    Why(why::WhyArgs),
    Log(log::LogArgs),
    Report(report::ReportArgs),
    Cockpit(cockpit::CockpitArgs),
    Stop(stop::StopArgs),
    Retry(retry::RetryArgs),
    Work(work::WorkArgs),
    Finish(finish::FinishArgs),
    #[command(flatten)]
    Account(AccountCommand),
    /// Work on one objective overnight
    #[command(subcommand)]
    Run(run::RunCommand),
    /// Print shell completions for `loop` and `loop-tick`
    Completions {
        /// The shell to generate completions for
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Keep(keep::KeepArgs),
    #[command(hide = true)]
    Confine(sandbox::ConfineArgs),
    #[command(hide = true)]
    ProbeSocket(sandbox::ProbeSocketArgs),
}

pub fn loop_main() -> ExitCode {
    let LoopCli { global, command } = LoopCli::parse();
    let options = match (global.initialize(LogFormat::Text), &command) {
        // Claude Code takes a usage error of its hook as a denial, so an invalid LOOP_LOG would block every tool call.
        (Err(_), Command::Account(AccountCommand::Hook { .. } | AccountCommand::Statusline { .. })) => {
            Ok(GlobalOptions::default())
        }
        (options, _) => options,
    };
    report_result(options.and_then(|options| run_command(command, &options)))
}

fn run_command(command: Command, global: &GlobalOptions) -> Result<ExitCode> {
    match command {
        Command::Init(command) => command.run(global),
        Command::Doctor(command) => command.run(global),
        Command::Sandbox(command) => command.run(global),
        Command::Arm(command) => command.run(global),
        Command::Disarm(command) => command.run(global),
        Command::Schedule(command) => command.run(global),
        Command::Watch(command) => command.run(global),
        Command::Status(command) => command.run(global),
        Command::Why(command) => command.run(global),
        Command::Log(command) => command.run(global),
        Command::Report(command) => command.run(global),
        Command::Cockpit(command) => command.run(global),
        Command::Stop(command) => command.run(global),
        Command::Retry(command) => command.run(global),
        Command::Work(command) => command.run(global),
        Command::Finish(command) => command.run(global),
        Command::Completions { shell } => Ok(print_completions(shell)),
        Command::Account(command) => command.run(global),
        Command::Run(command) => command.run(global),
        Command::Keep(command) => command.run(),
        Command::Confine(command) => Ok(command.run()),
        Command::ProbeSocket(command) => command.run(),
    }
}

pub fn loop_tick_main() -> ExitCode {
    report_result(LoopTickCli::parse().run())
}

fn print_completions(shell: clap_complete::Shell) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut LoopCli::command(), "loop", &mut script);
    clap_complete::generate(shell, &mut LoopTickCli::command(), "loop-tick", &mut script);
    print_stdout(String::from_utf8_lossy(&script));
    ExitCode::SUCCESS
}

/// Logs the error in `result`, if any, and returns the exit code: 2 for bad usage or configuration, 1 for other errors.
fn report_result(result: Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        let user_error = error.downcast_ref::<UserError>();
        tracing::error!(hint = user_error.and_then(|user_error| user_error.hint.as_deref()), "{error:#}");
        ExitCode::from(if user_error.is_some() { 2 } else { 1 })
    })
}
