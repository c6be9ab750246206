//! Recognizes commands that deploy to production, or that create or destroy paid infrastructure.

use super::{
    GuardPolicy, SimpleCommand,
    command::{ParsedArguments, is_in_list},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum InfrastructureChange {
    /// Targets production unless it names another environment.
    Deploy,
    /// Targets production only if its destination URL names production.
    Upload,
    /// Creates or destroys a paid resource, in any environment.
    Provision,
}

/// For each group of programs: the subcommands that deploy, and those that create or destroy paid resources.
const SUBCOMMANDS: [(&str, &str, &str); 7] = [
    ("terraform tofu terragrunt", "apply", "destroy"),
    ("pulumi cdk cdktf azd railway", "up update deploy provision", "destroy down"),
    ("sam sst eb", "deploy sync", "create delete remove terminate"),
    ("helm", "install upgrade rollback", "uninstall delete"),
    ("kubectl oc", "apply create replace patch edit set scale autoscale expose run", "delete drain"),
    ("eksctl", "", "create scale delete"),
    ("fly flyctl heroku", "", "launch addons:create"),
];
const CLOUD_PROGRAMS: &str = "aws gcloud gsutil az doctl hcloud linode-cli";
/// For each kind of change: the verbs of `CLOUD_PROGRAMS`. An entry that ends with `-` is a prefix.
const CLOUD_VERBS: [(Option<InfrastructureChange>, &str); 4] = [
    (None, "ls list list- describe describe- show get get- config configure create-tags create-invalidation"),
    (
        Some(InfrastructureChange::Deploy),
        "deploy up create-deployment create-stack update-stack execute-change-set update-function-code \
         update-service update-environment update-traffic",
    ),
    (
        Some(InfrastructureChange::Provision),
        "create create- mb run-instances start-instances request-spot- purchase- allocate- restore-db- \
         register-domain rm rb delete delete- terminate-",
    ),
    (Some(InfrastructureChange::Upload), "cp mv sync rsync"),
];
const HOSTING_PROGRAMS: &str = "wrangler fly flyctl firebase serverless sls heroku kamal cap";

/// Options whose value selects the environment.
const ENVIRONMENT_OPTIONS: &str = "-n --namespace --context --kube-context --kubeconfig -e --env --stage -s --stack \
    --stack-name --config-env --project --profile -g --resource-group --slot -var-file --var-file -chdir";
/// Options whose value says nothing about the target.
const UNRELATED_OPTIONS: &str = "--image -m --message --description";
const PRODUCTION_NAMES: &str = "production prod prd";
const STAGING_NAMES: &str = "staging stg";
/// These words are also common in paths and tags, so they count only in the value of one of `ENVIRONMENT_OPTIONS`.
const DEVELOPMENT_NAMES: &str = "dev development test qa preview stage sandbox local minikube kind k3d desktop";

pub(super) fn changes_production(program: &str, command: &SimpleCommand, policy: &GuardPolicy) -> bool {
    let arguments = command.arguments();
    let has_keyword = |keywords| arguments.iter().any(|argument| contains_keyword(argument, keywords));
    match classify_change(program, arguments) {
        Some(InfrastructureChange::Provision) => true,
        Some(InfrastructureChange::Upload) => {
            let parsed = ParsedArguments::parse(arguments, "--profile --region --acl --exclude --include");
            let destination = parsed.operands.last().filter(|operand| operand.contains("://"));
            destination.is_some_and(|url| contains_keyword(url, PRODUCTION_NAMES))
        }
        Some(InfrastructureChange::Deploy) => !names_other_environment(command, policy),
        // These deploy a preview by default.
        None if is_in_list(program, "vercel netlify") => {
            let subcommand = ParsedArguments::parse(arguments, "").operand(0);
            subcommand == "promote" || (has_keyword(PRODUCTION_NAMES) && !is_in_list(subcommand, "build pull env logs"))
        }
        None => {
            is_in_list(program, HOSTING_PROGRAMS)
                && has_keyword("deploy destroy")
                && (has_keyword(PRODUCTION_NAMES) || !(has_keyword(STAGING_NAMES) || has_keyword("preview dev test")))
        }
    }
}

fn classify_change(program: &str, arguments: &[String]) -> Option<InfrastructureChange> {
    if is_in_list(program, CLOUD_PROGRAMS) {
        return classify_cloud_command(arguments);
    }
    let (programs, deploying, provisioning) = SUBCOMMANDS.into_iter().find(|row| is_in_list(program, row.0))?;
    // Terraform's long options have a single dash, which `ParsedArguments` would split into letters.
    let operands = match programs.starts_with("terraform") {
        true => arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-')).collect(),
        false => ParsedArguments::parse(arguments, &format!("{ENVIRONMENT_OPTIONS} -C --cwd -a --app")).operands,
    };
    match operands[..] {
        [subcommand, ..] if is_in_list(subcommand, provisioning) => Some(InfrastructureChange::Provision),
        ["apply", ..] if arguments.iter().any(|word| word == "-destroy") => Some(InfrastructureChange::Provision),
        ["rollout", "restart" | "undo", ..] => Some(InfrastructureChange::Deploy),
        [subcommand, ..] => is_in_list(subcommand, deploying).then_some(InfrastructureChange::Deploy),
        [] => None,
    }
}

/// The first verb decides, because the operands after it are names.
fn classify_cloud_command(arguments: &[String]) -> Option<InfrastructureChange> {
    let parsed = ParsedArguments::parse(arguments, &format!("{ENVIRONMENT_OPTIONS} --region --endpoint-url"));
    let is_emulator = |url: &str| ["//localhost", "//127.0.0.1"].iter().any(|host| url.contains(host));
    if parsed.option_values("--endpoint-url").any(is_emulator) || parsed.operands.last() == Some(&"help") {
        return None;
    }
    let classify_verb = |word: &&str| {
        let is_match = |verb: &str| *word == verb || (verb.ends_with('-') && word.starts_with(verb));
        CLOUD_VERBS.into_iter().find(|(_, verbs)| verbs.split_ascii_whitespace().any(is_match)).map(|row| row.0)
    };
    // As the first operand, `deploy` is the name of a service.
    parsed.operands.iter().skip(usize::from(parsed.operand(0) == "deploy")).find_map(classify_verb)?
}

/// Returns true if the arguments or the directory of `command` name an environment, and none names production.
fn names_other_environment(command: &SimpleCommand, policy: &GuardPolicy) -> bool {
    let directory = command.directory.strip_prefix(&policy.workspace).map(|path| path.to_string_lossy());
    let directory = directory.unwrap_or_default();
    let (mut values, mut previous_word) = (vec![("", &*directory)], "");
    for word in command.arguments() {
        match word.starts_with('-') {
            true => values.extend(word.split_once('=')),
            false => values.push((previous_word, word)),
        }
        previous_word = word;
    }
    values.retain(|(option, _)| !is_in_list(option, UNRELATED_OPTIONS));
    let is_other_environment = |(option, value): &(&str, &str)| {
        contains_keyword(value, STAGING_NAMES)
            || (is_in_list(option, ENVIRONMENT_OPTIONS) && contains_keyword(value, DEVELOPMENT_NAMES))
    };
    values.iter().any(is_other_environment)
        && !values.iter().any(|(_, value)| contains_keyword(value, PRODUCTION_NAMES))
}

/// Splits `text` at non-letters and at camel case boundaries, and looks for one of the space-separated `keywords`.
fn contains_keyword(text: &str, keywords: &str) -> bool {
    let (mut words, mut follows_lowercase) = (String::new(), false);
    for character in text.chars() {
        if follows_lowercase && character.is_ascii_uppercase() {
            words.push(' ');
        }
        words.push(if character.is_ascii_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
        follows_lowercase = character.is_ascii_lowercase();
    }
    words.split_ascii_whitespace().any(|word| is_in_list(word, keywords))
}
