//! Classifies a failed fetch or push by git's stderr. Git's exit code does not distinguish the causes.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RemoteErrorKind {
    /// The server rejects a file in the commit, so only different work can be pushed.
    Content,
    /// The commit's workflow files differ from the base's, and the token may not write workflows.
    WorkflowPermission,
    /// Independent of the commit: a permission, a ruleset, a conflicting branch name or the signing key.
    Configuration,
    /// A network or server failure, or a concurrent push.
    Transient,
    /// The base branch was renamed or deleted.
    MissingBase,
}

/// The first kind with a matching pattern applies. Content precedes `Transient`, because its messages quote paths.
const PATTERNS_BY_KIND: [(RemoteErrorKind, &[&str]); 4] = [
    (RemoteErrorKind::WorkflowPermission, &["to create or update workflow", "`workflows` scope may be required"]),
    (
        RemoteErrorKind::Content,
        &[
            "gh001:",
            "gh008:",
            "gh009:",
            "push cannot contain secrets",
            "/secret-scanning/",
            "file path is restricted",
            "file path length",
            "file extension",
            "file size",
            "fsck error",
            "pack exceeds maximum",
            "http 413",
        ],
    ),
    (RemoteErrorKind::MissingBase, &["couldn't find remote ref"]),
    (
        RemoteErrorKind::Transient,
        &[
            "returned error: 5",
            "returned error: 429",
            "http 5",
            "http 429",
            "could not resolve",
            "failed to connect",
            "connection refused",
            "connection reset",
            "network is unreachable",
            "timed out",
            "too slow",
            "empty reply",
            "early eof",
            "internal server error",
            "(fetch first)",
            "(non-fast-forward)",
        ],
    ),
];

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RemoteError {
    pub kind: RemoteErrorKind,
    message: String,
}

impl RemoteErrorKind {
    /// Returns `None` if `error` is not a [`RemoteError`].
    pub fn from_error(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<RemoteError>().map(|error| error.kind)
    }

    pub(super) fn wrap_error(self, error: &anyhow::Error) -> anyhow::Error {
        RemoteError { kind: self, message: format!("{error:#}") }.into()
    }
}

/// Converts `error` to a [`RemoteError`]. An unknown message is `Configuration`, whose retries start no agent.
pub(super) fn classify_error(error: anyhow::Error) -> anyhow::Error {
    let message = format!("{error:#}").to_lowercase();
    let entry = PATTERNS_BY_KIND.iter().find(|(_, patterns)| patterns.iter().any(|pattern| message.contains(pattern)));
    entry.map_or(RemoteErrorKind::Configuration, |(kind, _)| *kind).wrap_error(&error)
}

#[cfg(test)]
mod tests {
    use super::{RemoteErrorKind::*, *};

    #[test]
    fn stderr_determines_error_kind() {
        for (stderr, expected) in [
            ("(refusing to allow a GitHub App to create or update workflow `ci.yml`)", WorkflowPermission),
            ("File timed out.bin is 120.00 MB remote: error: GH001: Large files detected.", Content),
            ("GH013: Repository rule violations found - Push cannot contain secrets", Content),
            (
                "GH013: Repository rule violations found - Cannot create ref due to creations being restricted.",
                Configuration,
            ),
            ("cannot lock ref 'refs/heads/loop/issue-1': 'refs/heads/loop' exists", Configuration),
            ("The requested URL returned error: 403", Configuration),
            ("The requested URL returned error: 502", Transient),
            ("! [rejected] 1a2b -> loop/issue-1 (fetch first)", Transient),
            ("fatal: couldn't find remote ref refs/heads/master", MissingBase),
        ] {
            let error = classify_error(anyhow::anyhow!(stderr)).context("cannot publish");
            assert_eq!(RemoteErrorKind::from_error(&error), Some(expected), "{stderr}");
        }
    }
}
