//! `loop guard on|off`.

use anyhow::Result;

use crate::{
    app::{GlobalOptions, guard},
    view::{self, terminal::print_stdout},
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum GuardState {
    On,
    Off,
}

#[derive(clap::Args)]
pub struct GuardArgs {
    /// Whether the session is guarded
    #[arg(ignore_case = true)]
    state: GuardState,
    /// The session's id [default: the session that runs this command]
    #[arg(long, value_name = "ID")]
    session: Option<String>,
}

impl GuardArgs {
    pub fn run(self, global: &GlobalOptions) -> Result<()> {
        let session_id = guard::resolve_session_id(self.session)?;
        print_stdout(match self.state {
            GuardState::On => {
                view::guard::render_enabled(&session_id, &guard::enable_guard(&global.load_context()?, &session_id)?)
            }
            GuardState::Off => view::guard::render_disabled(&session_id, guard::disable_guard(&session_id)?),
        });
        Ok(())
    }
}
