//! Checks of the token's permissions, as far as GitHub reports them, and of each token type's limitations.

use super::tick_account::{ACTIONS_BOT_LOGIN, WORKFLOW_TOKEN_LIMITS};
use crate::{
    domain::{
        config::Config,
        content::ProtectedPaths,
        credentials::GITHUB_TOKEN_VARS,
        model::{Time, diagnostic::Diagnostic, time},
    },
    github::{RepoAccess, RepoMetadata, TokenPermissions},
    os::environment::Environment,
};

const APP_WRITE_PERMISSIONS: [&str; 3] = ["contents", "issues", "pull_requests"];
const APP_READ_PERMISSIONS: [&str; 3] = ["checks", "statuses", "actions"];

pub struct TokenCheck<'a> {
    pub access: &'a RepoAccess,
    pub metadata: &'a RepoMetadata,
    pub config: &'a Config,
    /// The time until which the token must remain valid.
    pub deadline: Time,
    pub can_read_actions: bool,
}

impl TokenCheck<'_> {
    pub fn run_checks(&self) -> Vec<Diagnostic> {
        let diagnostics = [
            Some(self.check_permissions()),
            self.check_expiry(),
            self.check_account(),
            self.check_ci_log_access(),
            self.check_rerun_permission(),
            self.check_workflow_permission(),
        ];
        diagnostics.into_iter().flatten().collect()
    }

    /// Warns if the token comes from `gh`, which matters only to a scheduled tick.
    pub fn check_keychain(&self, variables: &Environment) -> Option<Diagnostic> {
        let is_in_environment = GITHUB_TOKEN_VARS.iter().any(|name| variables.get(name).is_some());
        (!is_in_environment && !matches!(self.access.token_permissions, TokenPermissions::App(_))).then(|| {
            let message = "the token comes from `gh`, whose keychain may be locked when the tick runs";
            Diagnostic::warn("keychain", message, "put GH_TOKEN in LOOP_HOME/env")
        })
    }

    fn is_bot(&self) -> bool {
        self.metadata.viewer().is_bot
    }

    fn check_permissions(&self) -> Diagnostic {
        const CHECK_NAME: &str = "token";
        let RepoMetadata { login, is_private, .. } = self.metadata;
        match &self.access.token_permissions {
            TokenPermissions::App(granted) => {
                // The council's verdict is a commit status.
                let writes = APP_WRITE_PERMISSIONS.into_iter().chain(self.config.council.on_prs.then_some("statuses"));
                let unwritable = writes.filter(|name| granted.get(*name).is_none_or(|level| level == "read"));
                let unreadable = APP_READ_PERMISSIONS.into_iter().filter(|name| !granted.contains_key(*name));
                let missing: Vec<_> = unwritable
                    .map(|name| format!("{name}: write"))
                    .chain(unreadable.map(|name| format!("{name}: read")))
                    .collect();
                if missing.is_empty() {
                    return Diagnostic::pass(
                        CHECK_NAME,
                        format!("the App {login}, with every permission that it needs"),
                    );
                }
                let remedy = "add that in the App's settings, and accept the change where it is installed";
                Diagnostic::needs_human(CHECK_NAME, format!("the App {login} lacks {}", missing.join(", ")), remedy)
            }
            _ if !self.is_bot() && !self.access.repository.permissions.push => {
                let message =
                    format!("{login} has no write access, so GitHub would refuse its pushes and drop its labels");
                Diagnostic::needs_human(CHECK_NAME, message, "give that account the Write role, or use another's token")
            }
            TokenPermissions::Scopes(scopes)
                if scopes.iter().any(|scope| scope == "repo" || scope == "public_repo" && !is_private) =>
            {
                Diagnostic::pass(CHECK_NAME, format!("{login}, with write access and the scope that it needs"))
            }
            TokenPermissions::Scopes(_) => {
                let remedy = "add it to the token, or run `gh auth refresh --scopes repo`";
                Diagnostic::needs_human(CHECK_NAME, format!("the token of {login} lacks the scope `repo`"), remedy)
            }
            TokenPermissions::FineGrained | TokenPermissions::Unknown => Diagnostic::warn(
                CHECK_NAME,
                format!("{login}; GitHub does not list this token's permissions, so only pushing is tried"),
                "check that it can write Contents, Issues, Pull requests and Commit statuses, and read Actions",
            ),
        }
    }

    fn check_expiry(&self) -> Option<Diagnostic> {
        const CHECK_NAME: &str = "expiry";
        match self.access.token_permissions {
            TokenPermissions::App(_) => None,
            _ if self.metadata.login == ACTIONS_BOT_LOGIN => None,
            _ if self.is_bot() => {
                let remedy = "set LOOP_APP_ID and LOOP_APP_PRIVATE_KEY instead, so that the loop renews its own token";
                Some(Diagnostic::warn(CHECK_NAME, "an App's token lasts an hour, which a job may outlast", remedy))
            }
            _ => self.access.expires_at.filter(|expires_at| *expires_at < self.deadline).map(|expires_at| {
                let expiry_time = time::format_local_time(expires_at, self.config.budget.timezone);
                Diagnostic::warn(
                    CHECK_NAME,
                    format!("the token expires {expiry_time}, before the loop would"),
                    "renew it",
                )
            }),
        }
    }

    /// Warns if the token is probably the user's own. Admin permission is the only indicator, since a dedicated account
    /// rarely has it.
    fn check_account(&self) -> Option<Diagnostic> {
        const CHECK_NAME: &str = "account";
        let login = &self.metadata.login;
        if login == ACTIONS_BOT_LOGIN {
            let message = format!("the loop acts as GITHUB_TOKEN, so {WORKFLOW_TOKEN_LIMITS}");
            return Some(Diagnostic::warn(CHECK_NAME, message, "use a GitHub App or a personal token"));
        }
        (!self.is_bot() && self.access.repository.permissions.admin).then(|| {
            let message =
                format!("the loop acts as {login}, who can neither approve its pull requests nor request changes");
            Diagnostic::warn(
                CHECK_NAME,
                message,
                "if that is you, comment `/loop merge` or `/loop REQUEST`; or use a GitHub App",
            )
        })
    }

    fn check_ci_log_access(&self) -> Option<Diagnostic> {
        (!self.can_read_actions).then(|| {
            let message = "this token cannot read Actions, so a ci-fix would not get the failing log, and nothing would be merged";
            Diagnostic::warn("ci-logs", message, "give it read access to Actions")
        })
    }

    fn check_rerun_permission(&self) -> Option<Diagnostic> {
        let TokenPermissions::App(granted) = &self.access.token_permissions else { return None };
        (self.config.ci.reruns > 0 && granted.get("actions").is_some_and(|level| level == "read")).then(|| {
            let message = "the App cannot re-run failed jobs (ci.reruns), so a flaky check costs a ci-fix";
            Diagnostic::warn("reruns", message, "give it write access to Actions")
        })
    }

    fn check_workflow_permission(&self) -> Option<Diagnostic> {
        let may_push = match &self.access.token_permissions {
            TokenPermissions::Scopes(scopes) => scopes.iter().any(|scope| scope == "workflow"),
            TokenPermissions::App(granted) => granted.contains_key("workflows"),
            TokenPermissions::FineGrained | TokenPermissions::Unknown => self.metadata.login != ACTIONS_BOT_LOGIN,
        };
        let is_protected = ProtectedPaths::new(&self.config.agent.protected_paths)
            .is_ok_and(|paths| paths.is_protected(".github/workflows/ci.yml", false));
        (!may_push && !is_protected).then(|| {
            let message = "the agent may change .github/workflows, and GitHub refuses such a push from this token";
            Diagnostic::warn("workflows", message, "put \".github/**\" back in agent.protected_paths")
        })
    }
}
