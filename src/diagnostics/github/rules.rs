//! Checks the repository's rulesets and branch protection against the loop's writes to each kind of branch.

use std::collections::BTreeSet;

use super::tick_account::TickAccount;
use crate::{
    domain::{
        config::Config,
        model::{RepoName, diagnostic::Diagnostic},
    },
    github::{self, BranchRule, GitHub},
};

/// Rule types that reject a direct push to a branch.
const BLOCKING_RULE_TYPES: [&str; 7] = [
    "update",
    "pull_request",
    "required_status_checks",
    "required_deployments",
    "merge_queue",
    "workflows",
    "code_scanning",
];

/// The rules and protection of one branch.
pub struct BranchRules {
    /// `None` if the GitHub plan, server or token does not expose rulesets.
    pub rules: Option<Vec<BranchRule>>,
    /// Whether it has classic protection. `None` if it does not exist.
    pub is_protected: Option<bool>,
    tick_account: TickAccount,
}

impl BranchRules {
    /// Omits the rules that `tick_account` is known to bypass.
    pub fn fetch(github: &GitHub, repo: &RepoName, branch: &str, tick_account: TickAccount) -> github::Result<Self> {
        let mut rules = github.fetch_branch_rules(repo, branch)?;
        if let (Some(rules), TickAccount::Current) = (&mut rules, tick_account) {
            github.remove_bypassed_rules(repo, rules)?;
        }
        Ok(Self { rules, is_protected: github.is_branch_protected(repo, branch)?, tick_account })
    }

    fn rules(&self) -> impl Iterator<Item = &BranchRule> {
        self.rules.iter().flatten()
    }

    pub fn has_rule(&self, kind: &str) -> bool {
        self.rules().any(|rule| rule.kind == kind)
    }

    fn join_rule_types(&self, predicate: impl Fn(&str) -> bool) -> Option<String> {
        let rule_types: BTreeSet<_> =
            self.rules().map(|rule| rule.kind.as_str()).filter(|kind| predicate(kind)).collect();
        (!rule_types.is_empty()).then(|| Vec::from_iter(rule_types).join(", "))
    }

    /// Reports a rule that would reject `operation`. `pattern` is the branch pattern to exclude from the ruleset.
    fn find_blocking_rule(&self, name: &str, pattern: &str, operation: &str) -> Option<Diagnostic> {
        let remedy = self.tick_account.format_ruleset_remedy(pattern);
        let is_blocking =
            |kind: &str| BLOCKING_RULE_TYPES.contains(&kind) || (kind == "creation" && self.is_protected.is_none());
        if let Some(rule_types) = self.join_rule_types(is_blocking) {
            let message = format!("a ruleset would refuse {operation} ({rule_types})");
            return Some(match self.tick_account {
                TickAccount::Secret => Diagnostic::warn(name, message, remedy),
                TickAccount::Current | TickAccount::WorkflowToken => Diagnostic::needs_human(name, message, remedy),
            });
        }
        let patterns = self.join_rule_types(|kind| kind.ends_with("_pattern"))?;
        Some(Diagnostic::warn(name, format!("a ruleset may refuse {operation} ({patterns})"), remedy))
    }

    fn describe_no_blocking_rules(&self) -> &'static str {
        if self.rules.is_some() { "no ruleset blocks it" } else { "GitHub shows no rulesets here" }
    }
}

/// `triggered_checks` are the checks that ran on the state branch's latest commit.
pub fn check_state_branch(branch: &BranchRules, triggered_checks: &BTreeSet<String>, config: &Config) -> Diagnostic {
    const CHECK_NAME: &str = "state";
    let name = &config.state.branch;
    // GitHub signs the later commits.
    let signature_warning = (branch.has_rule("required_signatures") && branch.is_protected.is_none()).then(|| {
        let message = format!("a ruleset requires signatures, and the commit that creates {name} may be unsigned");
        Diagnostic::warn(CHECK_NAME, message, format!("if `loop arm` is refused, exclude {name} from the ruleset"))
    });
    if let Some(diagnostic) =
        branch.find_blocking_rule(CHECK_NAME, name, &format!("commits to {name}")).or(signature_warning)
    {
        return diagnostic;
    }
    match branch.is_protected {
        Some(true) => {
            let message = format!("{name} has branch protection, which may refuse the loop's commits");
            Diagnostic::warn(CHECK_NAME, message, "check that it requires no review and no status check")
        }
        _ if !triggered_checks.is_empty() => {
            let message =
                format!("commits to {name} trigger {}", Vec::from_iter(triggered_checks.iter().cloned()).join(", "));
            Diagnostic::warn(CHECK_NAME, message, format!("have that service ignore {name}, or set state.repo"))
        }
        Some(false) => Diagnostic::pass(
            CHECK_NAME,
            format!("{name}: {}, and no CI was seen on it", branch.describe_no_blocking_rules()),
        ),
        None => Diagnostic::pass(
            CHECK_NAME,
            format!("{name}: {}; protection and CI show once it exists", branch.describe_no_blocking_rules()),
        ),
    }
}

/// Reports a branch whose name is a directory of `queue.branch_prefix`: git cannot store both `loop` and `loop/issue-1`.
pub fn find_branch_name_conflict(github: &GitHub, config: &Config) -> github::Result<Option<Diagnostic>> {
    let prefix: &str = &config.queue.branch_prefix;
    for name in prefix.match_indices('/').map(|(index, _)| &prefix[..index]) {
        if github.is_branch_protected(&github.repo(), name)?.is_some() {
            let message = format!("a branch named {name} exists, so git refuses to create {prefix}*");
            let remedy = format!("rename or delete {name}, or change queue.branch_prefix");
            return Ok(Some(Diagnostic::needs_human("branches", message, remedy)));
        }
    }
    Ok(None)
}

pub fn check_work_branches(branch: &BranchRules, config: &Config) -> Diagnostic {
    const CHECK_NAME: &str = "branches";
    let pattern = format!("{}*", config.queue.branch_prefix);
    let pass = || Diagnostic::pass(CHECK_NAME, format!("{pattern}: {}", branch.describe_no_blocking_rules()));
    branch.find_blocking_rule(CHECK_NAME, &pattern, &format!("pushes to {pattern}")).unwrap_or_else(pass)
}

/// `signoff_source` names the file or setting, other than a ruleset, that requires a sign-off.
pub fn check_signing(
    work: &BranchRules,
    base: &BranchRules,
    signoff_source: Option<&str>,
    config: &Config,
) -> Vec<Diagnostic> {
    const CHECK_NAME: &str = "signing";
    const SIGNING_REMEDY: &str = "set git.sign = true, and git.author to the account that owns the key";
    let requires_signoff = |rule: &BranchRule| {
        let contexts = rule.parameters["required_status_checks"].as_array().into_iter().flatten();
        rule.parameters["pattern"].as_str().is_some_and(|pattern| pattern.contains("Signed-off-by"))
            || contexts.filter_map(|check| check["context"].as_str()).any(|name| name.eq_ignore_ascii_case("dco"))
    };
    let required_by = work.rules().chain(base.rules()).any(requires_signoff).then_some("a ruleset").or(signoff_source);
    let signoff = required_by.filter(|_| !config.git.signoff).map(|required_by| {
        Diagnostic::warn(
            "sign-off",
            format!("{required_by} asks for Signed-off-by, which commits would lack"),
            "set git.signoff = true",
        )
    });
    let signatures = match (work.has_rule("required_signatures"), base.has_rule("required_signatures")) {
        (true, _) if !config.git.sign => {
            Diagnostic::needs_human(CHECK_NAME, "a ruleset would refuse unsigned commits", SIGNING_REMEDY)
        }
        (_, true) if !config.git.sign => {
            Diagnostic::warn(CHECK_NAME, "unsigned commits cannot be merged into the default branch", SIGNING_REMEDY)
        }
        (false, false) if base.is_protected == Some(true) && !config.git.sign => {
            Diagnostic::pass(CHECK_NAME, "no ruleset asks for it; classic branch protection was not read")
        }
        (false, false) => Diagnostic::pass(CHECK_NAME, "no ruleset asks for it"),
        _ => Diagnostic::pass(CHECK_NAME, "a ruleset asks for it, and git.sign is set"),
    };
    [signatures].into_iter().chain(signoff).collect()
}
