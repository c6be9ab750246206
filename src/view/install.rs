//! The output of `loop install` and `loop uninstall`.

use crate::{
    app::install::{Installation, InstalledSkill, ManualInstallation, SettingsUpdate, Uninstallation},
    domain::text,
};

pub fn render_installation(installation: &Installation) -> String {
    let mut lines = vec![
        format_skill(&installation.skill),
        format_settings_update(
            &installation.settings,
            "Added the hook and the status line to",
            "The hook and the status line are already in",
        ),
    ];
    lines.extend(installation.chains_status_line.then(|| {
        "Your own status line still shows, and usage is recorded behind it. --force-statusline shows the loop's.".into()
    }));
    lines.push("Sessions are left alone until you type `! loop guard on` or /aperture in one.".into());
    lines.join("\n")
}

/// The text that precedes the entries to add.
pub fn render_manual_installation(installation: &ManualInstallation) -> String {
    format!("{}\nAdd this to {}:", format_skill(&installation.skill), installation.settings_path.display())
}

pub fn render_uninstallation(uninstallation: &Uninstallation) -> String {
    let settings = format_settings_update(
        &uninstallation.settings,
        "Removed the hook and the status line from",
        "No loop-tick entries were found in",
    );
    match uninstallation.removed_skill_file_count {
        0 => settings,
        file_count => format!("{settings}\nRemoved the skill ({}).", text::pluralize(file_count, "file")),
    }
}

fn format_skill(skill: &InstalledSkill) -> String {
    format!("Installed the skill ({}) in {}.", text::pluralize(skill.file_count, "file"), skill.directory.display())
}

fn format_settings_update(update: &SettingsUpdate, changed_prefix: &str, unchanged_prefix: &str) -> String {
    let prefix = if update.is_changed { changed_prefix } else { unchanged_prefix };
    let backup =
        update.backup_path.as_ref().map(|path| format!("\nThe previous version is backed up in {}.", path.display()));
    format!("{prefix} {}.{}", update.path.display(), backup.unwrap_or_default())
}
