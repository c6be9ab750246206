//! Reads `.gitmodules`.

use std::collections::HashMap;

use crate::git::command::Repository;

pub struct Declaration {
    pub url: String,
    /// True for `update = none`. No other value of `update` is used, since it can be a command.
    pub is_disabled: bool,
}

/// Returns the submodules of `revision` by path, or `None` if its `.gitmodules` is missing or invalid. An empty
/// `revision` means the index.
pub fn read_declarations(repository: &dyn Repository, revision: &str) -> Option<HashMap<String, Declaration>> {
    let blob = format!("{revision}:.gitmodules");
    let entries = repository.git(&["config", "-z", "--no-includes", "--list", "--blob", &blob]).read_paths().ok()?;
    let values: HashMap<_, _> = entries.iter().filter_map(|entry| entry.split_once('\n')).collect();
    let declarations = values.iter().filter_map(|(key, path)| {
        let section = key.strip_suffix(".path").filter(|section| section.starts_with("submodule."))?;
        let get_value = |name: &str| values.get(format!("{section}.{name}").as_str()).copied();
        let declaration =
            Declaration { url: get_value("url")?.into(), is_disabled: get_value("update") == Some("none") };
        Some((path.trim_end_matches('/').to_owned(), declaration))
    });
    Some(declarations.collect())
}
