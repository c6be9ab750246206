//! Fetches the state of issues and pull requests that are not in the repository snapshot.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::{GitHub, Result, graphql::GraphQlError, wire};
use crate::domain::model::{
    Time,
    repo_snapshot::{IssueRef, ItemState},
};

pub(super) const MAX_ITEMS_PER_REQUEST: usize = 100;
const ALIAS_PREFIX: &str = "watched";

#[derive(Deserialize)]
pub(super) struct IssueStateResponse(BTreeMap<String, Option<RepositoryNode>>);

#[derive(Deserialize)]
struct RepositoryNode {
    #[serde(rename = "it")]
    item: Option<ItemStateNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ItemStateNode {
    #[serde(alias = "pullState")]
    state: String,
    closed_at: Option<Time>,
}

impl IssueStateResponse {
    pub fn into_item_states(self, references: &[IssueRef]) -> impl Iterator<Item = (IssueRef, ItemState)> {
        references.iter().enumerate().map(move |(index, reference)| {
            let node =
                self.0.get(&format!("{ALIAS_PREFIX}{index}")).and_then(|repository| repository.as_ref()?.item.as_ref());
            (
                reference.clone(),
                node.map_or(ItemState::Missing, |node| wire::parse_item_state(&node.state, node.closed_at)),
            )
        })
    }
}

pub(super) fn is_inaccessible_item_error(error: &GraphQlError) -> bool {
    (error.has_type("NOT_FOUND") || error.has_type("FORBIDDEN"))
        && error.path_fields().next().is_some_and(|root| root.starts_with(ALIAS_PREFIX))
}

impl GitHub {
    /// A `RepoName` contains no special characters, so it is safe to interpolate into a query.
    pub(super) fn build_item_state_fields(&self, references: &[IssueRef]) -> String {
        let format_field = |(index, IssueRef { repo, number }): (usize, &IssueRef)| {
            let repo = repo.as_ref().unwrap_or(&self.endpoint.repo);
            format!(
                "{ALIAS_PREFIX}{index}: repository(owner: \"{}\", name: \"{}\") {{ it: issueOrPullRequest(number: {number}) \
                 {{ ... on Issue {{ state closedAt }} ... on PullRequest {{ pullState: state closedAt }} }} }}\n",
                repo.owner, repo.name
            )
        };
        references.iter().enumerate().map(format_field).collect()
    }

    pub fn fetch_item_states(&self, references: &[IssueRef]) -> Result<BTreeMap<IssueRef, ItemState>> {
        let mut states = BTreeMap::new();
        for batch in references.chunks(MAX_ITEMS_PER_REQUEST) {
            let query = format!("query ItemStates {{\n{}}}", self.build_item_state_fields(batch));
            states.extend(
                self.run_query::<IssueStateResponse>(&query, json!({}), is_inaccessible_item_error)?
                    .into_item_states(batch),
            );
        }
        Ok(states)
    }
}
