//! `loop run`.

mod intake;
mod start;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;

use crate::{
    app::{
        GlobalOptions,
        overnight::{
            RunSelector, control, session,
            start::execute_in_background_process,
            status::{self, RunStatus},
        },
    },
    os::log_error::LogError,
    view::{
        overnight::{self as view, json::RunStatusJson},
        terminal::{print_json, print_stdout},
    },
};

#[derive(clap::Args)]
pub struct RunArg {
    /// A run's id or directory [default: the project's newest unfinished run]
    run: Option<String>,
}

#[derive(clap::Args)]
pub struct RunFlag {
    /// A run's id or directory [default: the project's newest unfinished run]
    #[arg(long)]
    run: Option<String>,
}

impl RunArg {
    fn select<'a>(&'a self, options: &'a GlobalOptions) -> RunSelector<'a> {
        RunSelector { options, run_id: self.run.as_deref() }
    }
}

impl RunFlag {
    fn select<'a>(&'a self, options: &'a GlobalOptions) -> RunSelector<'a> {
        RunSelector { options, run_id: self.run.as_deref() }
    }
}

#[derive(clap::Subcommand)]
pub enum RunCommand {
    /// Record an objective, and print the new run's directory
    New(intake::NewArgs),
    /// Update a run's brief, before `loop run go`
    Brief(intake::BriefArgs),
    /// Set a run's tasks, before `loop run go`
    Plan(intake::PlanArgs),
    /// Check for problems that would fail the run unattended; exits 1 if something needs you
    Preflight(intake::PreflightArgs),
    /// Start the work
    Go(start::GoArgs),
    /// Pause the run, keeping all work, and remove the session's guard
    Pause(RunArg),
    /// Continue a run that is paused, or whose background process or session has ended
    Resume(start::ResumeArgs),
    /// Reset the attempts of tasks that are parked or out of attempts
    Retry {
        /// A task's id [default: all of them]
        task: Option<String>,
        /// A message for the task's next worker
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        answer: Option<String>,
        #[command(flatten)]
        target: RunFlag,
    },
    /// Show a run's status
    Status {
        #[command(flatten)]
        target: RunArg,
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// Regenerate MORNING-REPORT.md, and print it
    Report {
        #[command(flatten)]
        target: RunArg,
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// List the runs that were started on this machine
    List {
        #[arg(long, help = "Print JSON")]
        json: bool,
    },
    /// End a run permanently; its branch and files are kept
    Abort(RunArg),
    /// For the session: print the next step
    Next(RunArg),
    /// For the session: record a task's summary, check the brake, and print the next step
    Record {
        /// The id of the task in progress
        task: String,
        /// The task's summary, starting with DONE:, UNFINISHED: or NEEDS-HUMAN:
        digest: String,
        #[command(flatten)]
        target: RunFlag,
    },
    /// For the session: sleep until the wake-up time, and run the council when it is due
    Wait(RunArg),
    /// Internal: the background process of a detached run
    #[command(hide = true)]
    Drive(RunArg),
}

impl RunCommand {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        match self {
            Self::New(args) => args.run(global)?,
            Self::Brief(args) => args.run(global)?,
            Self::Plan(args) => args.run(global)?,
            Self::Preflight(args) => return args.run(global),
            Self::Go(args) => return args.run(global),
            Self::Resume(args) => return args.run(global),
            Self::Drive(target) => execute_in_background_process(target.select(global))?,
            Self::Pause(target) => print_status(&control::pause_run(target.select(global))?),
            Self::Abort(target) => print_status(&control::abort_run(target.select(global))?),
            Self::Retry { task, answer, target } => {
                print_status(&control::retry_tasks(target.select(global), task.as_deref(), answer.as_deref())?)
            }
            Self::Status { target, json: false } => print_status(&status::load_status(target.select(global))?),
            Self::Status { target, json: true } => {
                print_json(&RunStatusJson::new(&status::load_status(target.select(global))?))
            }
            Self::Report { target, json } => {
                let report = status::regenerate_report(target.select(global))?;
                if json {
                    print_json(&RunStatusJson::new(&report.status));
                } else {
                    // Bypass `print_stdout`: the report has no ANSI styles and may be long.
                    io::stdout().write_all(report.markdown.as_bytes()).or_log("print the report");
                }
            }
            Self::List { json } => {
                let context = global.load_context()?;
                let runs = status::list_runs(&context);
                if json {
                    print_json(&runs);
                } else {
                    print_stdout(view::render_list(&runs, context.config.budget.timezone));
                }
            }
            Self::Next(target) => print_stdout(session::dispatch_next_task(target.select(global))?),
            Self::Record { task, digest, target } => {
                print_stdout(session::record_task(target.select(global), &task, &digest)?)
            }
            Self::Wait(target) => {
                print_stdout(format_args!("{}. Run `loop run next`.", session::wait_for_tasks(target.select(global))?))
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_status(status: &RunStatus) {
    print_stdout(view::render_status(status));
}
