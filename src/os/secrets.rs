//! The secrets that this process has read or obtained, so that its log can redact them wherever they are logged from.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
};

use crate::domain::text::redact::{Redactor, is_secret_variable};

static SECRETS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn register_secret(secret: &str) {
    SECRETS.lock().unwrap_or_else(PoisonError::into_inner).insert(secret.to_owned());
}

/// Registers the value of each variable whose name marks it as a secret.
pub fn register_secret_variables<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) {
    variables.into_iter().filter(|(name, _)| is_secret_variable(name)).for_each(|(_, value)| register_secret(value));
}

/// Returns a redactor for the registered secrets and those in this process's environment.
pub fn create_redactor() -> Redactor {
    let variables: Vec<_> = std::env::vars_os().collect();
    let redactor = Redactor::new(variables.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str())));
    let secrets = SECRETS.lock().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().fold(redactor, |redactor, secret| redactor.with_secret(secret))
}
