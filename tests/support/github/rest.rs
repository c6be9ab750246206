//! The REST API.

use super::{
    ApiRequest, EventKind, FakeEvent, FakeItem, FakePullRequest, FakeRepo, Mergeability, queries::as_str_or_empty,
    transport::ApiResponse,
};
use loop_tick::domain::model::Time;
use serde_json::{Value, json};

const MAX_BODY_CHARS: usize = 65_536;
/// An item's database id is its number plus this, so that confusing the two fails.
const ITEM_ID_OFFSET: u64 = 1_000_000;

fn not_found() -> ApiResponse {
    ApiResponse::error(404, "Not Found")
}

fn validation_error(detail: &str) -> ApiResponse {
    ApiResponse::json(422, json!({ "message": "Validation Failed", "errors": [{ "message": detail }] }))
}

pub(super) fn get_query_parameter(request: &ApiRequest, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(request.path.split_once('?')?.1.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

pub(super) fn select_page(request: &ApiRequest, entries: impl Iterator<Item = Value>) -> Value {
    let get_integer_parameter =
        |name, default| get_query_parameter(request, name).map_or(default, |value| value.parse().unwrap());
    let (page_size, page): (usize, usize) =
        (get_integer_parameter("per_page", 30).min(100), get_integer_parameter("page", 1));
    entries.skip(page_size * (page - 1)).take(page_size).collect()
}

fn paginate(request: &ApiRequest, entries: impl Iterator<Item = (Time, Value)>) -> ApiResponse {
    let since = get_query_parameter(request, "since").map(|since| since.parse::<Time>().unwrap());
    let recent_entries = entries.filter(|(updated_at, _)| Some(*updated_at) >= since).map(|(_, entry)| entry);
    ApiResponse::json(200, select_page(request, recent_entries))
}

fn render_comment(event: &FakeEvent) -> Option<(Time, Value)> {
    Some((event.timestamp, json!({ "body": event.body()?, "user": { "login": event.actor } })))
}

fn render_item(item: &FakeItem) -> Value {
    json!({
        "id": item.number + ITEM_ID_OFFSET, "number": item.number, "node_id": format!("I_{}", item.number), "title": item.title, "body": item.body,
        "state": if item.is_open() { "open" } else { "closed" }, "user": { "login": item.author },
        "draft": item.pull_request.as_ref().is_some_and(|pull_request| pull_request.is_draft),
    })
}

impl FakeRepo {
    pub(super) fn handle_rest(&mut self, request: &ApiRequest) -> ApiResponse {
        let Some(repo) = &request.repo else { return not_found() };
        let route: Vec<_> = request.name.split([' ', '/']).collect();
        let (body, login) = (&request.body, request.login.as_str());
        if request.is_write && !self.writers.contains(login) {
            return ApiResponse::error(403, "Resource not accessible by this token");
        } else if as_str_or_empty(&body["body"]).chars().count() > MAX_BODY_CHARS {
            return validation_error("body is too long (maximum is 65536 characters)");
        } else if self.former_names.contains(repo) {
            return ApiResponse::error(301, "Moved Permanently")
                .with_header("location", format!("{}/repositories/1", self.server_url));
        }
        match route[..] {
            ["POST", "git", kind] if self.matches_name(repo) || self.other_repos.contains_key(repo) => {
                self.handle_git_route(repo, kind, body)
            }
            _ if !self.matches_name(repo) => not_found(),
            ["GET", "collaborators"] => {
                paginate(request, self.writers.iter().map(|login| (self.now, json!({ "login": login }))))
            }
            ["GET", "collaborators", login, "permission"] => ApiResponse::json(
                200,
                json!({ "permission": if self.writers.contains(login) { "write" } else { "read" } }),
            ),
            ["POST", "labels"] if self.labels.insert(as_str_or_empty(&body["name"]).into()) => {
                ApiResponse::json(201, body.clone())
            }
            ["POST", "labels"] => validation_error("already_exists"),
            ["GET", "labels"] => paginate(request, self.labels.iter().map(|name| (self.now, json!({ "name": name })))),
            ["GET", "issues"] => {
                let updated_at = |item: &FakeItem| item.events.last().map_or(item.created_at, |event| event.timestamp);
                paginate(request, self.items.values().rev().map(|item| (updated_at(item), render_item(item))))
            }
            ["POST", "issues"] if !self.has_issues => ApiResponse::error(410, "Issues are disabled for this repo"),
            ["POST", "issues"] => {
                let number = self.insert_issue(login, as_str_or_empty(&body["title"]), as_str_or_empty(&body["body"]));
                self.add_labels(number, request)
            }
            ["GET", "pulls"] => {
                let head = get_query_parameter(request, "head").unwrap_or_default();
                let open_pr = head.split_once(':').and_then(|(_, branch)| self.find_open_pr(branch));
                ApiResponse::json(200, open_pr.iter().map(|number| render_item(&self.items[number])).collect())
            }
            ["POST", "pulls"] => self.create_pr(login, body),
            [method, kind @ ("issues" | "pulls"), number, ref subpath @ ..] => {
                match number.parse().ok().and_then(|number| self.items.get(&number)) {
                    Some(item) if kind == "issues" => self.handle_issue_route(item.number, method, subpath, request),
                    Some(item) if item.pull_request.is_some() => {
                        self.handle_pr_route(item.number, method, subpath, request)
                    }
                    _ => not_found(),
                }
            }
            ["POST", "statuses", oid] => {
                let state = as_str_or_empty(&body["state"]).to_uppercase();
                self.set_commit_status(oid, as_str_or_empty(&body["context"]), &state);
                ApiResponse::json(201, body.clone())
            }
            ["GET", "check-runs", job_id, "annotations"] => self.handle_annotations(job_id),
            [method, "actions", ref subpath @ ..] => {
                self.handle_actions_route(method, subpath, request).unwrap_or_else(not_found)
            }
            _ => not_found(),
        }
    }

    fn add_labels(&mut self, number: u64, request: &ApiRequest) -> ApiResponse {
        for label in request.body["labels"].as_array().into_iter().flatten() {
            self.record_event(&request.login, number, EventKind::Labeled(as_str_or_empty(label).into()));
        }
        ApiResponse::json(201, render_item(&self.items[&number]))
    }

    fn handle_issue_route(&mut self, number: u64, method: &str, subpath: &[&str], request: &ApiRequest) -> ApiResponse {
        let item = &self.items[&number];
        let event_kind = match (method, subpath) {
            ("GET", []) => return ApiResponse::json(200, render_item(item)),
            ("GET", ["comments"]) => return paginate(request, item.events.iter().filter_map(render_comment)),
            ("POST", ["labels"]) => return self.add_labels(number, request),
            ("POST", ["sub_issues"]) if self.has_sub_issues => {
                let sub_issue = self.item_mut(request.body["sub_issue_id"].as_u64().unwrap() - ITEM_ID_OFFSET);
                if sub_issue.parent.is_some() {
                    return validation_error("Sub issue may only have one parent");
                }
                sub_issue.parent = Some(number);
                return ApiResponse::json(201, json!({}));
            }
            ("POST", ["dependencies", "blocked_by"]) if self.has_dependencies => {
                let blocker = request.body["issue_id"].as_u64().unwrap() - ITEM_ID_OFFSET;
                if item.blocked_by.contains(&blocker) {
                    return validation_error("Target issue has already been taken");
                }
                self.item_mut(number).blocked_by.push(blocker);
                return ApiResponse::json(201, json!({}));
            }
            ("POST", ["comments"]) => EventKind::Comment(as_str_or_empty(&request.body["body"]).into()),
            ("PATCH", []) if request.body["state"] == "closed" => EventKind::Closed,
            ("DELETE", ["labels", label]) if item.has_label(label) => EventKind::Unlabeled((*label).into()),
            _ => return not_found(),
        };
        ApiResponse::json(200, json!({ "node_id": self.record_event(&request.login, number, event_kind) }))
    }

    fn create_pr(&mut self, login: &str, body: &Value) -> ApiResponse {
        let (branch, base, is_draft) =
            (as_str_or_empty(&body["head"]), as_str_or_empty(&body["base"]), body["draft"] == true);
        let Some(head) = self.branches.get(branch).cloned() else { return validation_error("head is invalid") };
        if self.find_open_pr(branch).is_some() {
            return validation_error(&format!("A pull request already exists for {branch}."));
        } else if is_draft && !self.has_drafts {
            return validation_error("Draft pull requests are not supported in this repository.");
        }
        let pull_request =
            FakePullRequest { branch: branch.into(), base: base.into(), head, is_draft, ..FakePullRequest::default() };
        let number =
            self.insert_pr(login, as_str_or_empty(&body["title"]), as_str_or_empty(&body["body"]), pull_request);
        ApiResponse::json(201, render_item(&self.items[&number]))
    }

    fn handle_pr_route(&mut self, number: u64, method: &str, subpath: &[&str], request: &ApiRequest) -> ApiResponse {
        let (item, body) = (&self.items[&number], &request.body);
        let (pull_request, merge_method) = (item.pull_request(), as_str_or_empty(&body["merge_method"]));
        let is_mergeable = item.is_open() && !pull_request.is_draft && pull_request.mergeability == Mergeability::Clean;
        match (method, subpath) {
            ("GET", []) => return ApiResponse::json(200, render_item(item)),
            ("GET", ["comments"]) => {
                return paginate(
                    request,
                    pull_request.threads.iter().flat_map(|thread| &thread.comments).filter_map(render_comment),
                );
            }
            ("PATCH", []) => {
                if let Some(title) = body["title"].as_str() {
                    self.record_event(&request.login, number, EventKind::Renamed(title.into()));
                }
                if let Some(text) = body["body"].as_str() {
                    self.items.entry(number).or_default().body = text.into();
                }
            }
            ("POST", ["requested_reviewers"]) => {}
            ("PUT", ["merge"]) if body["sha"] != pull_request.head => {
                return ApiResponse::error(409, "Head branch was modified.");
            }
            ("PUT", ["merge"]) if !self.merge_methods.contains(&merge_method) => {
                return ApiResponse::error(405, &format!("{merge_method} merges are not allowed on this repository."));
            }
            ("PUT", ["merge"]) if !is_mergeable || self.has_merge_queue => {
                return ApiResponse::error(405, "Pull Request is not mergeable");
            }
            ("PUT", ["merge"]) => self.merge_pr(&request.login, number, merge_method),
            ("PUT", ["update-branch"]) if body["expected_head_sha"] != pull_request.head || !item.is_open() => {
                return ApiResponse::error(422, "expected head sha didn't match current head ref.");
            }
            ("PUT", ["update-branch"]) => drop(self.push_commit(&request.login, &pull_request.branch.clone())),
            _ => return not_found(),
        }
        ApiResponse::json(200, json!({}))
    }

    /// The subset of the Git database API that creating the state branch requires.
    fn handle_git_route(&mut self, repo: &str, kind: &str, body: &Value) -> ApiResponse {
        let state_contents = match kind {
            "trees" => {
                let entry = body["tree"].as_array().into_iter().flatten().find(|entry| entry["path"] == "state.json");
                entry.map(|entry| as_str_or_empty(&entry["content"]).to_owned())
            }
            "commits" => self.loose_objects.remove(as_str_or_empty(&body["tree"])).flatten(),
            "refs" if self.state_commits.is_empty() => {
                let oid = as_str_or_empty(&body["sha"]).to_owned();
                self.state_repo = (!self.matches_name(repo)).then(|| repo.to_owned());
                self.state_branch = as_str_or_empty(&body["ref"]).trim_start_matches("refs/heads/").into();
                let text = self.loose_objects.remove(&oid).flatten();
                self.state_commits.push(super::StateCommit {
                    oid,
                    headline: "Create the loop's state [skip ci]".into(),
                    text,
                });
                return ApiResponse::json(201, body.clone());
            }
            "refs" => return ApiResponse::error(422, "Reference already exists"),
            _ => return not_found(),
        };
        let oid = self.next_oid();
        self.loose_objects.insert(oid.clone(), state_contents);
        ApiResponse::json(201, json!({ "sha": oid }))
    }
}
