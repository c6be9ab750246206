//! GraphQL requests. A response with status 200 can contain both errors and partial data.

use http::Method;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{
    Error, GitHub, Result,
    client::{OperationName, build_request, is_rate_limit_message, parse_json, truncate_message},
    wire::Page,
};
use crate::domain::model::NodeId;

/// A longer list is an error: 10,000 entries, or 5,000 branches.
pub(super) const MAX_PAGES: usize = 100;

pub(super) const DEPENDENCIES_FIELD: &str = "issueDependenciesSummary";
pub(super) const SUB_ISSUES_FIELD: &str = "subIssuesSummary";

/// The text of a query, from its file and those of its fragments.
macro_rules! query {
    ($($file:literal),+) => { concat!($(include_str!(concat!("queries/", $file, ".graphql"))),+) };
}
pub(super) use query;

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    errors: Option<Vec<GraphQlError>>,
}

#[derive(Deserialize)]
pub(super) struct GraphQlError {
    #[serde(rename = "type")]
    kind: Option<String>,
    message: Option<String>,
    path: Option<Vec<Value>>,
}

impl GraphQlError {
    pub fn has_type(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    pub fn path_fields(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.path.iter().flatten().filter_map(Value::as_str)
    }

    pub fn is_not_found(&self, field: &str) -> bool {
        self.has_type("NOT_FOUND") && self.path_fields().next_back() == Some(field)
    }

    /// The parent of an issue may be in a repository that the token cannot read.
    pub fn is_inaccessible_parent(&self) -> bool {
        (self.has_type("FORBIDDEN") || self.has_type("NOT_FOUND")) && self.path_fields().any(|field| field == "parent")
    }

    /// A fine-grained token cannot read check runs.
    pub fn is_forbidden_check(&self) -> bool {
        self.has_type("FORBIDDEN")
            && self.path_fields().any(|field| field == "statusCheckRollup")
            && self.path_fields().any(|field| field == "nodes")
            && self.path_fields().any(|field| ["contexts", "page"].contains(&field))
    }

    fn into_error(self) -> Error {
        let message =
            truncate_message(self.message.as_deref().or(self.kind.as_deref()).unwrap_or("an error with no message"));
        match self.kind.as_deref() {
            Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") => Error::Client(403, message),
            Some("NOT_FOUND") => Error::Client(404, message),
            Some("STALE_DATA") => Error::Client(409, message),
            Some("UNPROCESSABLE") => Error::Client(422, message),
            _ if message.contains(DEPENDENCIES_FIELD) || message.contains(SUB_ISSUES_FIELD) => {
                Error::DependenciesUnsupported(message)
            }
            _ => Error::Server(message),
        }
    }
}

impl GitHub {
    /// Runs the read-only `query`, with retries. Fails on any GraphQL error for which `is_expected` returns false.
    pub(super) fn run_query<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: Value,
        is_expected: impl Fn(&GraphQlError) -> bool,
    ) -> Result<T> {
        // Outside the retries, because creating an App's token has its own.
        self.get_token()?;
        self.retry_idempotent(|| self.run_operation_once(query, &variables, &is_expected))
    }

    pub(super) fn run_operation_once<T: DeserializeOwned>(
        &self,
        query: &str,
        variables: &Value,
        is_expected: impl Fn(&GraphQlError) -> bool,
    ) -> Result<T> {
        let body = json!({ "query": query, "variables": variables });
        let url = self.endpoint.graphql.as_str();
        let mut request = build_request(Some(&self.get_token()?), Method::POST, url, Some(&body))?;
        request.extensions_mut().insert(OperationName(parse_operation_name(query).to_owned()));
        let response = self.send_request(request)?;
        let Envelope { data, errors } = parse_json(response.body())?;
        let errors = errors.unwrap_or_default();
        let is_rate_limit = |error: &GraphQlError| {
            error.kind.as_ref().is_some_and(|kind| kind.starts_with("RATE_LIMIT"))
                || error.message.as_deref().is_some_and(is_rate_limit_message)
        };
        if errors.iter().any(is_rate_limit) {
            return Err(self.record_rate_limit(response.headers()));
        }
        match errors.into_iter().find(|error| !is_expected(error)) {
            Some(error) => Err(error.into_error()),
            None => parse_json(data.map_or("null", RawValue::get).as_bytes()),
        }
    }

    /// Runs the mutation `field`, and returns `selection` of its payload.
    pub(super) fn run_mutation(&self, field: &str, input: Value, selection: &str) -> Result<Value> {
        let name = field[..1].to_uppercase() + &field[1..];
        let query = format!("mutation {name}($input: {name}Input!) {{ {field}(input: $input) {{ {selection} }} }}");
        let mut data: Value = self.run_operation_once(&query, &json!({ "input": input }), |_| false)?;
        data.get_mut(field)
            .map(Value::take)
            .filter(|payload| !payload.is_null())
            .ok_or_else(|| Error::Server("an empty reply".into()))
    }

    /// Fetches the earlier pages of a connection of node `id`, and prepends them to `page`.
    pub(super) fn fetch_previous_pages<T: DeserializeOwned>(
        &self,
        page: &mut Page<T>,
        query: &str,
        id: &NodeId,
    ) -> Result<()> {
        for _ in 0..MAX_PAGES {
            if !page.page_info.has_more {
                return Ok(());
            }
            let data: Value = self.run_query(
                query,
                json!({ "id": id, "before": page.page_info.cursor }),
                GraphQlError::is_forbidden_check,
            )?;
            let parent = data["node"].get("statusCheckRollup").unwrap_or(&data["node"]);
            let mut previous_page = Page::deserialize(&parent["page"])
                .map_err(|error| Error::Server(truncate_message(&error.to_string())))?;
            previous_page.nodes.append(&mut page.nodes);
            *page = previous_page;
        }
        Err(page_limit_error())
    }
}

/// Returns `Name` for a document that defines `query Name(...)` or `mutation Name(...)`.
fn parse_operation_name(query: &str) -> &str {
    let definition = query.lines().find_map(|line| line.strip_prefix("query ").or(line.strip_prefix("mutation ")));
    definition.and_then(|definition| definition.split(['(', ' ']).next()).unwrap_or("anonymous")
}

pub(super) fn page_limit_error() -> Error {
    Error::Server(format!("a list has over {MAX_PAGES} pages, which is more than loop-tick reads"))
}
