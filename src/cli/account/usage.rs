//! `loop usage`.

use anyhow::Result;

use crate::{
    app::{GlobalOptions, usage},
    view::{
        self,
        terminal::{print_json, print_stdout},
        usage::{AccountsJson, RawSamplesJson},
    },
};

#[derive(clap::Args)]
pub struct UsageArgs {
    /// List the raw usage fields that the agent last reported
    #[arg(long)]
    discover: bool,
    /// Delete the stored readings first, for example after a change of plan or login
    #[arg(long)]
    forget: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl UsageArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let context = global.load_context()?;
        if self.forget {
            usage::clear_usage(&context)?;
        }
        usage::refresh_usage(&context);
        match (self.discover, self.json) {
            (true, true) => print_json(&RawSamplesJson::new(&usage::load_usage_record(&context)?)),
            (true, false) => print_stdout(view::usage::render_raw_samples(
                &usage::load_usage_record(&context)?,
                context.config.budget.timezone,
            )),
            (false, true) => print_json(&AccountsJson::new(&usage::load_usage(&context)?)),
            (false, false) => print_stdout(view::usage::render_panels(&usage::load_usage(&context)?)),
        }
        Ok(())
    }
}
