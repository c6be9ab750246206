//! `loop install` and `loop uninstall`.

use anyhow::Result;

use crate::{
    app::install::{self, StatusLineMode},
    view::{
        self,
        terminal::{print_json, print_stderr, print_stdout},
    },
};

#[derive(clap::Args)]
pub struct InstallArgs {
    /// Replace your status line with the loop's; `uninstall` restores it
    #[arg(long)]
    force_statusline: bool,
    /// Install the skill, and print the settings.json entries instead of writing them
    #[arg(long)]
    no_wire: bool,
}

impl InstallArgs {
    pub fn run(self) -> Result<()> {
        let mode = if self.force_statusline { StatusLineMode::Replace } else { StatusLineMode::Chain };
        if self.no_wire {
            let installation = install::install_without_settings(mode)?;
            print_stderr(view::install::render_manual_installation(&installation));
            print_json(&installation.settings);
            return Ok(());
        }
        let installation = install::install(mode)?;
        print_stdout(view::install::render_installation(&installation));
        if installation.are_hooks_disabled {
            tracing::warn!(
                "disableAllHooks is set in {}, so no session can be guarded",
                installation.settings.path.display()
            );
        }
        Ok(())
    }
}

pub fn uninstall() -> Result<()> {
    print_stdout(view::install::render_uninstallation(&install::uninstall()?));
    Ok(())
}
