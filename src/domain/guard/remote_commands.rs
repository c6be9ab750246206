//! Classifies commands that act on a Git hosting service, a package registry or infrastructure.

use super::{
    GuardPolicy, RestrictedOperation, SimpleCommand,
    command::{ParsedArguments, is_in_list},
    deployments,
};

/// Programs, and their subcommands that publish.
const PUBLISHING_SUBCOMMANDS: [(&str, &str); 4] = [
    ("cargo deno poetry uv pdm flit hatch maturin vsce changeset lerna", "publish unpublish yank"),
    ("docker podman gem helm nuget dotnet", "push yank"),
    ("twine maturin", "upload"),
    ("goreleaser", "release"),
];

pub(super) fn classify_command(command: &SimpleCommand, policy: &GuardPolicy) -> Option<RestrictedOperation> {
    let name = command.program_name().split('@').next()?;
    let arguments = ParsedArguments::parse(
        command.arguments(),
        "-R --repo -X --method --request -H --header -C --prefix --filter --context -n",
    );
    if arguments.has_option("--dry-run --help") {
        return None;
    }
    // `cargo +nightly publish`, `docker image push`
    let is_subcommand = |word: &&str| !word.starts_with('+') && !is_in_list(word, "image compose manifest nuget");
    let subcommand = arguments.operands.iter().copied().find(is_subcommand).unwrap_or_default();
    let publishes_if = |condition: bool| condition.then_some(RestrictedOperation::Publish);
    match name {
        "gh" | "glab" if subcommand == "api" => {
            classify_api_request(command, &arguments, arguments.has_option("-f -F --field --raw-field --input"), policy)
        }
        "gh" | "glab" => classify_hosting_command(subcommand, arguments.operand(1)),
        "curl" if arguments.operands.iter().any(|url| url.contains("github") && url.contains("/repos/")) => {
            classify_api_request(command, &arguments, arguments.has_option("-d --data --json"), policy)
        }
        "docker" if arguments.has_option("--push") => Some(RestrictedOperation::Publish),
        "cargo" if subcommand == "release" => publishes_if(arguments.has_option("-x --execute")),
        "semantic-release" | "release-it" => Some(RestrictedOperation::Publish),
        // A workspace or registry name may precede the subcommand, and a test may have any name.
        "npm" | "pnpm" | "yarn" | "bun" => {
            let mut words =
                arguments.operands.iter().take_while(|word| !is_in_list(word, "test install i add view help"));
            publishes_if(words.any(|word| is_in_list(word, "publish unpublish")))
        }
        // These programs take a list of goals.
        "mvn" | "mvnw" | "gradle" | "gradlew" => {
            publishes_if(arguments.operands.iter().any(|goal| is_in_list(goal, "deploy publish release:perform")))
        }
        _ if deployments::changes_production(name, command, policy) => Some(RestrictedOperation::ChangeProduction),
        _ => publishes_if(
            PUBLISHING_SUBCOMMANDS
                .into_iter()
                .any(|(names, subcommands)| is_in_list(name, names) && is_in_list(subcommand, subcommands)),
        ),
    }
}

fn classify_hosting_command(resource: &str, action: &str) -> Option<RestrictedOperation> {
    match (resource, action) {
        ("pr" | "mr", "merge") => Some(RestrictedOperation::Merge),
        ("pr" | "mr", "create" | "new") => Some(RestrictedOperation::OpenPullRequest),
        ("release", "create" | "new" | "edit" | "upload" | "delete" | "delete-asset") => {
            Some(RestrictedOperation::Publish)
        }
        ("repo", "archive" | "rename" | "edit") | (_, "delete") => Some(RestrictedOperation::DestroyOutsideWorkspace),
        _ => None,
    }
}

/// Classifies a GitHub API request.
fn classify_api_request(
    command: &SimpleCommand,
    arguments: &ParsedArguments,
    has_body: bool,
    policy: &GuardPolicy,
) -> Option<RestrictedOperation> {
    let method = arguments
        .option_values("-X --method --request")
        .last()
        .unwrap_or(if has_body { "POST" } else { "GET" })
        .to_uppercase();
    let contains_text = |text: &str| command.arguments().iter().chain([&command.stdin]).any(|word| word.contains(text));
    let has_operand_suffix = |suffix: &str| arguments.operands.iter().any(|word| word.ends_with(suffix));
    let mut branches = arguments.operands.iter().filter_map(|word| Some(word.split_once("/git/refs/heads/")?.1));
    if method == "GET" {
        None
    } else if has_operand_suffix("/merge")
        || has_operand_suffix("/merges")
        || ["mergePullRequest", "enablePullRequestAutoMerge"].into_iter().any(contains_text)
    {
        Some(RestrictedOperation::Merge)
    } else if contains_text("/releases") {
        Some(RestrictedOperation::Publish)
    } else if branches.any(|name| policy.is_default_branch(name)) {
        Some(RestrictedOperation::PushDefaultBranch)
    } else if method == "DELETE" {
        Some(RestrictedOperation::DestroyOutsideWorkspace)
    } else {
        has_operand_suffix("/pulls").then_some(RestrictedOperation::OpenPullRequest)
    }
}

/// Classifies a tool of GitHub's MCP server by its `name`.
pub(super) fn classify_mcp_tool(name: &str) -> Option<RestrictedOperation> {
    let operations = [
        ("merge_pull_request", RestrictedOperation::Merge),
        ("create_release", RestrictedOperation::Publish),
        ("create_pull_request", RestrictedOperation::OpenPullRequest),
    ];
    operations.into_iter().find(|(suffix, _)| name.ends_with(suffix)).map(|(_, operation)| operation)
}
