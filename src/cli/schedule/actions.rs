//! `loop schedule actions`.

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    app::GlobalOptions,
    app::{
        repo_context::RepoContext,
        schedule::{
            actions::{self, WorkflowOptions},
            binary_upload,
        },
    },
    domain::model::RepoName,
    scheduler::actions::interval::CronInterval,
    view::{self, terminal::print_stdout},
};

/// Write the workflows that run the loop on GitHub Actions
#[derive(clap::Args)]
pub struct ActionsArgs {
    /// How often to tick when no event triggers a tick sooner
    #[arg(long, value_name = "TIME", default_value = "30m")]
    every: CronInterval,
    /// The runners' label: Linux or macOS, and a fresh machine for each job
    #[arg(long, value_name = "LABEL", default_value = "ubuntu-latest", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    runs_on: String,
    /// The loop-tick repository that provides the action and the released binaries
    #[arg(long, value_name = "OWNER/NAME")]
    action_repo: Option<RepoName>,
    /// Have a runner build loop-tick once from this public git repository, and keep the binaries in yours
    #[arg(long, value_name = "GIT-URL", conflicts_with = "action_repo", value_parser = parse_public_url)]
    build_from: Option<url::Url>,
    /// Only store this machine's binaries in your repository, under refs/loop-tick/, for its runners
    #[arg(long, conflicts_with_all = ["every", "runs_on", "action_repo", "build_from", "print", "force"])]
    upload: bool,
    /// Print the tick workflow, and write nothing
    #[arg(long)]
    print: bool,
    /// Replace files that differ. Your own steps are kept
    #[arg(long)]
    force: bool,
}

fn parse_public_url(text: &str) -> Result<url::Url, &'static str> {
    let is_public = |url: &url::Url| {
        ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.password().is_none()
    };
    url::Url::parse(text).ok().filter(is_public).ok_or("expected an https:// URL without credentials")
}

impl ActionsArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<ExitCode> {
        if self.upload {
            let upload = binary_upload::upload_binaries(&RepoContext::open(global)?)?;
            print_stdout(view::schedule::actions::render_upload(&upload));
            return Ok(ExitCode::SUCCESS);
        }
        let context = global.load_context()?;
        actions::reject_enterprise_server(&context, global)?;
        let options = WorkflowOptions {
            interval: self.every,
            runner_label: self.runs_on,
            action_repo: self.action_repo,
            build_url: self.build_from,
        };
        let workflows = actions::generate_workflows(&context, &options)?;
        if self.print {
            print_stdout(workflows.files[0].text.trim_end());
        } else {
            let updates = actions::write_workflows(&context, &workflows.files, self.force)?;
            print_stdout(view::schedule::actions::render_summary(&updates, &workflows.setup));
        }
        for warning in &workflows.warnings {
            tracing::warn!("{warning}");
        }
        Ok(ExitCode::SUCCESS)
    }
}
