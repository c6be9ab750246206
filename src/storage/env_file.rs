//! `LOOP_HOME/env`: the secrets stored for scheduled ticks.

use std::collections::BTreeMap;

use anyhow::Result;

use super::LoopHome;
use crate::{
    domain::model::UserError,
    os::{environment::Environment, files},
};

/// The variables of `LOOP_HOME/env`, overridden by those of this process.
pub fn load_environment(home: &LoopHome) -> Result<Environment> {
    Ok(Environment::inherit(read_env_file(home)?))
}

/// Reads the variables in `LOOP_HOME/env`.
pub fn read_env_file(home: &LoopHome) -> Result<BTreeMap<String, String>> {
    let file = home.path().join("env");
    let Some(text) = files::read_text(&file)? else { return Ok(BTreeMap::new()) };
    // On Windows, other users cannot read a user's directories by default.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o077 != 0 {
        let message = format!("{} holds secrets, but other users can read it", file.display());
        return Err(UserError::new(message).with_hint(format!("chmod 600 {}", file.display())).into());
    }
    // The parser's error message would quote the line, which contains a secret.
    let parse_error = |index: usize| {
        UserError::new(format!("{}: setting number {} is not NAME=value", file.display(), index + 1))
            .with_hint("put single quotes around a value that has spaces or several lines")
    };
    let entries = dotenvy::from_read_iter(text.as_bytes()).enumerate();
    entries.map(|(index, entry)| Ok(entry.map_err(|_| parse_error(index))?)).collect()
}
