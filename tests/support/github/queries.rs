//! GraphQL queries, resolved by operation name and variables. The contract tests validate the query text against the
//! schema.

use serde_json::{Value, json};

use super::{
    ApiRequest, FakeItem, FakeRepo,
    nodes::{self, BackwardPagination, MAX_PAGE, build_connection, build_object, get_item_state, render_actor},
    transport::ApiResponse,
};

const DEPENDENCIES_FIELD: &str = "issueDependenciesSummary";
const SUB_ISSUES_FIELD: &str = "subIssuesSummary";

pub(super) fn as_str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn not_found_error(path: &[&str]) -> Value {
    json!({ "type": "NOT_FOUND", "path": path, "message": format!("Could not resolve {}", path.join(".")) })
}

/// Extracts the `itemTypes` list from `query`.
fn parse_item_types(query: &str) -> &str {
    query.split_once("itemTypes: [").and_then(|(_, suffix)| suffix.split(']').next()).unwrap_or_default()
}

/// Renders the first `count` of `entries`, which must be sorted by cursor.
fn render_first_page<T>(
    count: &Value,
    mut entries: impl Iterator<Item = (String, T)>,
    render_node: impl Fn(T) -> Value,
) -> Value {
    let page_entries: Vec<_> = entries.by_ref().take(BackwardPagination::from_page_size(count).count).collect();
    let cursor = json!(page_entries.last().map(|(cursor, _)| cursor));
    build_connection(
        entries.next().is_some(),
        cursor,
        page_entries.into_iter().map(|(_, entry)| render_node(entry)).collect(),
    )
}

struct QueryResolver<'a> {
    repo: &'a FakeRepo,
    query: &'a str,
    variables: &'a Value,
    data: Value,
    errors: Vec<Value>,
}

impl FakeRepo {
    pub(super) fn handle_query(&self, request: &ApiRequest, query: &str, stale_commit_count: usize) -> ApiResponse {
        let mut variables = request.body.clone();
        if request.name == "SnapshotEntry" {
            // The same lists as those of `RepoSnapshot`. The product ignores the additional fields.
            for name in ["issues", "branches", "events", "reviews"] {
                variables[name] = 1.into();
            }
            variables["pullEvents"] = json!([]);
        }
        let variables = &variables;
        let optional_fields = [(SUB_ISSUES_FIELD, self.has_sub_issues), (DEPENDENCIES_FIELD, self.has_dependencies)];
        if let Some((field, _)) = optional_fields.iter().find(|(field, exists)| !exists && query.contains(field)) {
            let message = format!("Field '{field}' doesn't exist on type 'Issue'");
            return ApiResponse::json(200, json!({ "errors": [{ "message": message }] }));
        }
        let name = format!("{}/{}", as_str_or_empty(&variables["owner"]), as_str_or_empty(&variables["name"]));
        if variables["owner"].is_string() && !self.matches_name(&name) {
            return ApiResponse::graphql_error(
                "NOT_FOUND",
                &format!("Could not resolve to a Repository named '{name}'."),
            );
        }
        let mut resolver = QueryResolver { repo: self, query, variables, data: json!({}), errors: Vec::new() };
        match request.name.as_str() {
            "RepoSnapshot" | "SnapshotEntry" => resolver.resolve_repo_snapshot(&request.login, stale_commit_count),
            "State" => resolver.resolve_state(&request.login, stale_commit_count),
            "ItemDetails" => resolver.resolve_item_details(),
            "BaseBranches" => resolver.resolve_bases(),
            "ItemStates" => resolver.resolve_item_states(),
            operation if operation.starts_with("Earlier") => resolver.resolve_previous_page(operation),
            unknown => {
                return ApiResponse::graphql_error("UNKNOWN", &format!("the fake has no query {unknown}"));
            }
        }
        let QueryResolver { data, errors, .. } = resolver;
        let is_watched = |number| query.contains(&format!("issueOrPullRequest(number: {number})"));
        if self.broken_items.iter().any(is_watched)
            || (request.name == "RepoSnapshot" && self.has_broken_item(&data["repository"]))
        {
            return ApiResponse::graphql_error("INTERNAL", "Something went wrong");
        }
        ApiResponse::json(
            200,
            if errors.is_empty() { build_object([("data", data)]) } else { json!({ "data": data, "errors": errors }) },
        )
    }

    fn has_broken_item(&self, repository: &Value) -> bool {
        let list_nodes = |list: &str| repository[list]["nodes"].as_array().into_iter().flatten();
        let mut items = list_nodes("issues").chain(list_nodes("refs").map(|branch| &branch["open"]["nodes"][0]));
        items.any(|item| item["number"].as_u64().is_some_and(|number| self.broken_items.contains(&number)))
    }
}

impl QueryResolver<'_> {
    fn resolve_state(&mut self, login: &str, stale_commit_count: usize) {
        let (repo, variables) = (self.repo, self.variables);
        let is_method_allowed = |method| repo.merge_methods.contains(&method);
        self.data["viewer"] = json!({ "login": login, "databaseId": 1001 });
        self.data["project"] = json!({
            "id": repo.id, "nameWithOwner": repo.name, "url": format!("{}/{}", repo.server_url, repo.name),
            "isPrivate": repo.is_private, "squashMergeAllowed": is_method_allowed("squash"),
            "mergeCommitAllowed": is_method_allowed("merge"), "rebaseMergeAllowed": is_method_allowed("rebase"),
        });
        let requested_repo =
            format!("{}/{}", as_str_or_empty(&variables["storeOwner"]), as_str_or_empty(&variables["storeName"]));
        let name = if repo.matches_name(&requested_repo) { &repo.name } else { &requested_repo };
        if *name != repo.name && !repo.other_repos.contains_key(name) {
            return self.errors.push(not_found_error(&["store"]));
        }
        let is_state_branch =
            repo.is_state_branch(name, as_str_or_empty(&variables["storeRef"]).trim_start_matches("refs/heads/"));
        let commit = repo
            .state_commits
            .get(repo.state_commits.len().saturating_sub(1 + stale_commit_count))
            .filter(|_| is_state_branch);
        if commit.is_some_and(|commit| commit.text.is_none()) {
            self.errors.push(not_found_error(&["store", "ref", "target", "file"]));
        }
        let branch = commit.map(|commit| {
            let file = commit.text.as_ref().map(|text| json!({ "object": { "text": text, "isTruncated": false } }));
            json!({ "target": { "oid": commit.oid, "file": file } })
        });
        self.data["store"] = build_object([("nameWithOwner", json!(name)), ("ref", branch.into())]);
    }

    fn resolve_repo_snapshot(&mut self, login: &str, stale_commit_count: usize) {
        let (repo, variables) = (self.repo, self.variables);
        let mut repository = json!({});
        if variables["isFirstPage"] == true {
            self.resolve_state(login, stale_commit_count);
            self.resolve_bases();
            repository["defaultBranchRef"] = self.render_base("main");
        }
        if variables["wantsIssues"] == true {
            let after = as_str_or_empty(&variables["issuesAfter"]).parse().unwrap_or(0);
            let is_queued = |item: &&FakeItem| {
                item.pull_request.is_none() && item.is_open() && item.has_label(as_str_or_empty(&variables["label"]))
            };
            let queued = repo.items.range(after + 1..).map(|(_, item)| item).filter(is_queued);
            let queued = queued.map(|item| (item.number.to_string(), item));
            repository["issues"] =
                render_first_page(&variables["issues"], queued, |item| self.render_snapshot_issue(item));
        }
        if variables["wantsBranches"] == true {
            let ref_prefix = as_str_or_empty(&variables["refPrefix"]).trim_start_matches("refs/heads/");
            let (ref_query, after) =
                (as_str_or_empty(&variables["refQuery"]), as_str_or_empty(&variables["branchesAfter"]));
            let matching_branches = repo.branches.keys().filter(|name| name.as_str() > after);
            let matching_branches = matching_branches
                .filter(|name| name.strip_prefix(ref_prefix).is_some_and(|suffix| suffix.contains(ref_query)));
            let matching_branches = matching_branches.map(|name| (name.clone(), name));
            repository["refs"] = render_first_page(&variables["branches"], matching_branches, |name| {
                self.render_snapshot_branch(name, ref_prefix)
            });
        }
        self.data["repository"] = repository;
        if repo.hides_check_runs && !repo.checks.is_empty() {
            let path = json!(["repository", "refs", "nodes", 0, "statusCheckRollup", "contexts", "nodes", 0]);
            let message = "Resource not accessible by personal access token";
            self.errors.push(json!({ "type": "FORBIDDEN", "path": path, "message": message }));
        }
        self.resolve_item_states();
    }

    fn render_base(&self, name: &str) -> Value {
        let render_target =
            |oid: &String| json!({ "oid": oid, "statusCheckRollup": self.repo.render_check_rollup(oid) });
        self.repo.branches.get(name).map(|oid| json!({ "name": name, "target": render_target(oid) })).into()
    }

    /// Resolves the aliased `ref` fields of `bases`.
    fn resolve_bases(&mut self) {
        for (alias, suffix) in
            self.query.lines().filter_map(|line| line.split_once(": ref(qualifiedName: \"refs/heads/"))
        {
            self.data["bases"][alias] = self.render_base(suffix.split('"').next().unwrap());
        }
    }

    fn render_issue_fields(&self, item: &FakeItem) -> Value {
        nodes::render_common_fields(
            item,
            parse_item_types(self.query),
            BackwardPagination::from_page_size(&self.variables["events"]),
        )
    }

    fn render_snapshot_issue(&self, item: &FakeItem) -> Value {
        let (repo, mut node) = (self.repo, self.render_issue_fields(item));
        if self.query.contains(SUB_ISSUES_FIELD) {
            let sub_issues = || repo.items.values().filter(|other| other.parent == Some(item.number));
            let closed_count = sub_issues().filter(|sub_issue| !sub_issue.is_open()).count();
            node[SUB_ISSUES_FIELD] = json!({ "total": sub_issues().count(), "completed": closed_count });
            node["parent"] =
                json!(item.parent.map(|number| json!({ "number": number, "repository": { "id": repo.id } })));
        }
        if repo.has_dependencies {
            let open_blockers = item.blocked_by.iter().filter(|blocker| repo.items[blocker].is_open());
            node[DEPENDENCIES_FIELD] = json!({ "blockedBy": open_blockers.count() });
        }
        let closing_prs = repo.find_closing_prs(item.number).map(|closing_pr| (String::new(), closing_pr));
        node["closedByPullRequestsReferences"] =
            render_first_page(&50.into(), closing_prs, |closing_pr| repo.render_pr_summary(closing_pr));
        node
    }

    fn render_snapshot_branch(&self, name: &str, ref_prefix: &str) -> Value {
        let repo = self.repo;
        let branch_prs = || {
            repo.pull_requests()
                .filter(|(_, pull_request)| pull_request.branch == name && !pull_request.is_from_fork)
                .map(|(item, _)| item)
        };
        let open_pr =
            branch_prs().find(|item| item.is_open()).map(|item| repo.render_snapshot_pr(item, self.variables));
        let closed_pr = branch_prs().rfind(|item| !item.is_open()).map(|item| repo.render_pr_summary(item));
        let render_nodes = |node: Option<Value>| build_object([("nodes", node.into_iter().collect())]);
        let target = json!({ "oid": repo.branches[name] });
        build_object([
            ("name", name[ref_prefix.len()..].into()),
            ("target", target),
            ("open", render_nodes(open_pr)),
            ("ended", render_nodes(closed_pr)),
        ])
    }

    fn resolve_item_details(&mut self) {
        let (repo, variables) = (self.repo, self.variables);
        let find_item = |key: &str| repo.items.get(&variables[key].as_u64()?);
        let issue = find_item("issue").filter(|item| item.pull_request.is_none()).map(|item| {
            // GitHub also lists the original revision once the body has been edited.
            let original_revision = (!item.edits.is_empty()).then(|| (item.author.clone(), item.created_at));
            let edits = item.edits.iter().rev().chain(&original_revision).map(|edit| (String::new(), edit));
            let mut node = self.render_issue_fields(item);
            node["userContentEdits"] = render_first_page(
                &100.into(),
                edits,
                |(editor, edited_at)| json!({ "editedAt": edited_at, "editor": render_actor(editor) }),
            );
            (node["state"], node["body"]) = (get_item_state(item).into(), json!(item.body));
            (node["author"], node["createdAt"]) = (render_actor(&item.author), json!(item.created_at));
            node["editor"] = item.edits.last().map(|(editor, _)| render_actor(editor)).into();
            node
        });
        if issue.is_none() {
            self.errors.push(not_found_error(&["repository", "issue"]));
        }
        let pull_request = find_item("pull").filter(|_| variables["hasPull"] == true).map(|item| {
            let mut node = repo.render_pr_fields(item, variables);
            (node["state"], node["reviewThreads"]) =
                (get_item_state(item).into(), nodes::render_review_threads(item, MAX_PAGE));
            node
        });
        self.data["repository"] = build_object([("issue", issue.into()), ("pullRequest", pull_request.into())]);
    }

    fn resolve_previous_page(&mut self, name: &str) {
        let pagination =
            BackwardPagination { before: as_str_or_empty(&self.variables["before"]).parse().ok(), ..MAX_PAGE };
        let id = &as_str_or_empty(&self.variables["id"])[2..];
        let get_item = || &self.repo.items[&id.parse().unwrap()];
        self.data["node"] = match name {
            "EarlierChecks" => {
                json!({ "statusCheckRollup": { "page": self.repo.render_check_contexts(id, pagination) } })
            }
            "EarlierReviews" => json!({ "page": self.repo.render_reviews(get_item(), pagination) }),
            "EarlierThreadComments" => {
                let (number, index) = id.split_once('_').unwrap();
                let threads = &self.repo.items[&number.parse().unwrap()].pull_request().threads;
                json!({ "page": nodes::render_thread_comments(&threads[index.parse::<usize>().unwrap()], pagination) })
            }
            "EarlierThreads" => json!({ "page": nodes::render_review_threads(get_item(), pagination) }),
            _ => json!({ "page": nodes::render_timeline(get_item(), parse_item_types(self.query), pagination) }),
        };
    }

    /// Resolves the aliased `issueOrPullRequest` fields, which request the open or closed state of an item.
    fn resolve_item_states(&mut self) {
        let repo = self.repo;
        for line in self.query.lines().filter(|line| line.contains("issueOrPullRequest(number: ")) {
            let quoted: Vec<_> = line.split('"').collect();
            let (alias, name) = (line.trim().split(':').next().unwrap(), format!("{}/{}", quoted[1], quoted[3]));
            let number: u64 = line.split("number: ").nth(1).unwrap().split(')').next().unwrap().parse().unwrap();
            let node = if repo.matches_name(&name) {
                repo.items.get(&number).map(|item| json!({ "state": get_item_state(item), "closedAt": item.closed_at }))
            } else {
                repo.other_repos.get(&name).and_then(|issues| issues.get(&number)).map(|is_open| match is_open {
                    true => json!({ "state": "OPEN" }),
                    false => json!({ "state": "CLOSED", "closedAt": repo.now }),
                })
            };
            self.errors.extend(node.is_none().then(|| not_found_error(&[alias, "it"])));
            self.data[alias] = json!({ "it": node });
        }
    }
}
