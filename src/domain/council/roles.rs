//! The council's reviewer roles.

use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Role {
    pub name: String,
    /// What this reviewer examines.
    pub focus: String,
}

const DEFAULT_ROLES: [(&str, &str); 5] = [
    ("Red Team", "Break it: hostile and malformed input, races, failures halfway, leaked secrets, lost data."),
    ("QA", "Run it and its tests. Look for what is untested, stubbed, skipped or hard-coded, and for regressions."),
    ("Objective Owner", "Hold it against each thing that was asked for. Look for what was dropped, swapped or added."),
    (
        "Architect",
        "Look for a design that cannot hold: logic written twice, broken layers, the project's ways ignored.",
    ),
    (
        "End User",
        "Use it as a newcomer would, from its documentation alone. Look for what confuses, misleads or fails.",
    ),
];
const PULL_REQUEST_ROLE_COUNT: usize = 3;

fn default_roles() -> impl Iterator<Item = Role> {
    DEFAULT_ROLES.into_iter().map(|(name, focus)| Role { name: name.into(), focus: focus.into() })
}

pub fn for_pull_request() -> Vec<Role> {
    default_roles().take(PULL_REQUEST_ROLE_COUNT).collect()
}

/// Returns the default roles, plus one for each `Name` or `Name: focus` in `domain_roles`.
pub fn with_domain_roles(domain_roles: &[String]) -> Vec<Role> {
    let mut roles: Vec<_> = default_roles().collect();
    for role_spec in domain_roles {
        let (name, focus) =
            role_spec.split_once(':').unwrap_or((role_spec, "Look for what an expert in your field would reject."));
        match roles.iter_mut().find(|role| role.name.eq_ignore_ascii_case(name.trim())) {
            Some(role) => role.focus = format!("{} {}", role.focus, focus.trim()),
            None => roles.push(Role { name: name.trim().into(), focus: focus.trim().into() }),
        }
    }
    roles
}
