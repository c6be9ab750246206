//! Environment variables.

use std::{collections::BTreeMap, env, path::PathBuf};

/// Returns the trimmed value of the variable `name`. An empty value counts as unset, because GitHub Actions passes a
/// missing secret that way.
pub fn get_var(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn get_path_var(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A set of variables. Has no `Debug` because it contains secrets.
#[derive(Clone, Default)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// Returns `defaults`, overridden by the variables of this process.
    pub fn inherit(defaults: BTreeMap<String, String>) -> Self {
        let mut variables = defaults;
        let inherited =
            env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        // Variable names are case-insensitive on Windows, where `PATH` is spelled `Path`.
        let normalize_name = |name: String| if cfg!(windows) { name.to_ascii_uppercase() } else { name };
        variables.extend(
            inherited.filter(|(_, value)| !value.is_empty()).map(|(name, value)| (normalize_name(name), value)),
        );
        Self(variables)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
