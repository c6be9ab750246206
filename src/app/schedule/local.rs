//! Prepares, installs and removes the entry for cron, systemd or launchd.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::{
    app::GlobalOptions,
    context::AppContext,
    diagnostics,
    domain::{
        model::{
            UserError,
            diagnostic::{Diagnostic, DiagnosticLevel},
        },
        text,
    },
    github::{Credentials, Endpoint},
    os::environment,
    scheduler::{IntervalMinutes, ScheduleEntry, Scheduler, format_entry_name, secrets},
    storage::LoopHome,
};

/// The warnings that depend on the scheduler's environment. `loop doctor` reports the others.
const SCHEDULING_WARNINGS: [&str; 4] = ["keychain", "gates", "notify", "loop"];

/// Identifies an entry.
#[derive(Clone, Copy)]
pub struct EntrySelector {
    pub scheduler: Scheduler,
    /// Selects the machine's entry for overnight runs, even if there is a GitHub repository.
    pub overnight_only: bool,
}

pub struct EntryOptions {
    pub interval: IntervalMinutes,
    pub save_secrets: bool,
    pub run_trial: bool,
}

pub struct PreparedEntry {
    pub scheduler: Scheduler,
    pub entry: ScheduleEntry,
    /// Set if `save_secrets` was requested.
    pub saved_secrets: Option<SavedSecrets>,
    /// Set if `run_trial` was requested.
    pub trial: Option<TrialResult>,
}

pub struct SavedSecrets {
    pub path: PathBuf,
    pub names: Vec<String>,
}

/// The problems of a trial tick in the scheduler's environment.
pub struct TrialResult {
    pub diagnostics: Vec<Diagnostic>,
}

impl TrialResult {
    pub fn has_passed(&self) -> bool {
        !self.diagnostics.iter().any(Diagnostic::is_blocking)
    }
}

pub struct EntryRemoval {
    pub name: String,
    pub was_installed: bool,
}

/// Builds the entry, then saves the secrets and runs the trial if `entry_options` requests that. Installs nothing.
pub fn prepare_entry(
    options: &GlobalOptions,
    selector: EntrySelector,
    entry_options: &EntryOptions,
) -> Result<PreparedEntry> {
    let scheduler = selector.scheduler;
    ensure_supported(scheduler)?;
    let context = options.load_context()?;
    let endpoint = resolve_endpoint(&context, options, selector)?;
    let explicit_config_path = options.config.clone().or_else(|| environment::get_path_var("LOOP_CONFIG"));
    let entry = scheduler.fit_to_limits(ScheduleEntry::new(
        &context,
        endpoint.as_ref().map(|endpoint| &endpoint.repo),
        explicit_config_path.as_deref(),
        &diagnostics::list_required_programs(&context),
        entry_options.interval,
    )?)?;

    let credentials = endpoint.map(|endpoint| Credentials::resolve(&context.variables, endpoint.host())).transpose()?;
    let token = if let Some(Credentials::Token(token)) = &credentials { Some(token) } else { None };
    let unsaved_secrets = secrets::filter_unsaved(&context, secrets::collect_secrets(&context, token))?;
    let (path, names) = (context.home.path().join("env"), unsaved_secrets.keys().cloned().collect::<Vec<_>>());
    if entry_options.save_secrets && !names.is_empty() {
        secrets::append_secrets(&path, &unsaved_secrets)?;
    }
    let unsaved_names = if entry_options.save_secrets { &[] } else { &names[..] };
    let trial = entry_options.run_trial.then(|| run_trial(&context, scheduler, &entry, unsaved_names));
    let saved_secrets = entry_options.save_secrets.then_some(SavedSecrets { path, names });
    Ok(PreparedEntry { scheduler, entry, saved_secrets, trial })
}

/// Fails if the entry's trial failed.
pub fn install_entry(PreparedEntry { scheduler, entry, trial, .. }: &PreparedEntry) -> Result<()> {
    if trial.as_ref().is_some_and(|trial| !trial.has_passed()) {
        bail!("nothing was installed, since the tick would fail under {scheduler}; --no-check installs it anyway");
    }
    scheduler.install(&LoopHome::locate()?, entry)
}

/// Works while the project's configuration is invalid.
pub fn remove_entry(options: &GlobalOptions, selector: EntrySelector) -> Result<EntryRemoval> {
    ensure_supported(selector.scheduler)?;
    let context = AppContext::with_default_config()?;
    let name =
        format_entry_name(resolve_endpoint(&context, options, selector)?.as_ref().map(|endpoint| &endpoint.repo));
    Ok(EntryRemoval { was_installed: selector.scheduler.remove(&context.home, &name)?, name })
}

fn ensure_supported(scheduler: Scheduler) -> Result<(), UserError> {
    if cfg!(windows) {
        return Err(UserError::new(format!("Windows has no {scheduler}")).with_hint("leave `loop watch` running"));
    }
    Ok(())
}

fn resolve_endpoint(
    context: &AppContext,
    options: &GlobalOptions,
    selector: EntrySelector,
) -> Result<Option<Endpoint>> {
    if selector.overnight_only { Ok(None) } else { context.resolve_endpoint(options) }
}

fn run_trial(
    context: &AppContext,
    scheduler: Scheduler,
    entry: &ScheduleEntry,
    unsaved_names: &[String],
) -> TrialResult {
    let mut diagnostics = diagnostics::run_trial(entry, &context.checkout_root);
    diagnostics.retain(|diagnostic| {
        diagnostic.is_blocking()
            || (diagnostic.level == DiagnosticLevel::Warn && SCHEDULING_WARNINGS.contains(&&*diagnostic.name))
    });
    if !unsaved_names.is_empty() {
        diagnostics.push(Diagnostic::warn(
            "secrets",
            format!("{scheduler} will not see this shell's {}", text::to_single_line(&unsaved_names.join(", "))),
            "add --save-secrets, which copies that to a file that only you can read",
        ));
    }
    TrialResult { diagnostics }
}
