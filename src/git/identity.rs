//! Commit author and signing settings.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::command::{Git, Repository};
use crate::domain::{
    config::{self, Author},
    model::Oid,
};

const SIGNING_ENV_VARS: [&str; 4] = ["GNUPGHOME", "GPG_TTY", "SSH_AUTH_SOCK", "XDG_RUNTIME_DIR"];

#[derive(Debug, Clone)]
pub struct Identity {
    pub author: Author,
    pub signoff: bool,
    /// Sign with the key that the git configuration of this checkout names.
    pub signing_checkout: Option<PathBuf>,
}

impl Identity {
    /// Builds the identity from the `[git]` configuration. `default_author` applies if `git.author` is unset.
    pub fn new(settings: &config::GitConfig, default_author: Author, checkout: &Path) -> Self {
        let signing_checkout = settings.sign.then(|| checkout.to_owned());
        Self { author: settings.author.clone().unwrap_or(default_author), signoff: settings.signoff, signing_checkout }
    }

    pub(super) fn create_commit(
        &self,
        git: &Git,
        repository: &impl Repository,
        tree: &Oid,
        parents: &[Oid],
        message: &str,
    ) -> Result<Oid> {
        let mut message = format!("{}\n", message.trim_end());
        if self.signoff {
            let trailer = format!("Signed-off-by: {}", self.author);
            message = repository
                .git(&["interpret-trailers", "--no-divider", "--trailer", &trailer])
                .input(message)
                .read_text()?;
        }
        let command = repository.commit_tree(tree, parents, &message).with_author(&self.author);
        let Some(checkout) = &self.signing_checkout else { return command.read_oid() };
        let (stdout, _) = git
            .command_with_user_config(checkout, &["config", "-z", "--get-regexp", r"^(user\.signingkey|gpg\.)"])
            .output_with_status()?;
        let stdout = String::from_utf8_lossy(&stdout);
        let settings = stdout.split_terminator('\0').filter_map(|entry| entry.split_once('\n'));
        let command = settings.fold(command, |command, (key, value)| command.with_config(key, value));
        command.arg("-S").inherit_env(&SIGNING_ENV_VARS).read_oid().context("cannot sign the commit, as git.sign asks")
    }
}

impl Git {
    /// Uses `git.author`, or else the user's git identity. For work that involves no GitHub account.
    pub fn resolve_identity(&self, settings: &config::GitConfig, checkout: &Path) -> Identity {
        let get_user_config =
            |key| self.command_with_user_config(checkout, &["config", key]).read_text().unwrap_or_default();
        let author = Author::try_from(format!("{} <{}>", get_user_config("user.name"), get_user_config("user.email")));
        let author = author.or_else(|_| "loop-tick <loop-tick@localhost>".to_owned().try_into());
        Identity::new(settings, author.expect("the fallback author is valid"), checkout)
    }
}
