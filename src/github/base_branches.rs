//! Fetches the heads and checks of base branches other than the default branch.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    GitHub, Result,
    checks::CheckRollup,
    graphql::{GraphQlError, query},
};
use crate::domain::{
    config::Config,
    model::{
        Oid,
        repo_snapshot::{BaseBranch, RepoSnapshot},
    },
};

/// With this many, the first snapshot request still costs two rate-limit points.
const MAX_BASES_PER_REQUEST: usize = 10;
const ALIAS_PREFIX: &str = "base";

#[derive(Deserialize)]
pub(super) struct BaseBranchNode {
    name: String,
    target: HeadCommitNode,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HeadCommitNode {
    oid: Oid,
    status_check_rollup: Option<CheckRollup>,
}

/// The response to the fields of `build_base_fields`.
pub(super) type BaseBranchNodes = BTreeMap<String, Option<BaseBranchNode>>;

#[derive(Deserialize)]
struct BaseBranchResponse {
    bases: BaseBranchNodes,
}

/// Returns the root field `bases`, or an empty string if there are no `names`.
pub(super) fn build_base_fields(names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    let format_field = |(index, name): (usize, &String)| {
        // A JSON string is also a GraphQL string.
        let qualified_name = Value::from(format!("refs/heads/{name}"));
        format!(
            "{ALIAS_PREFIX}{index}: ref(qualifiedName: {qualified_name}) \
             {{ name target {{ oid ... on Commit {{ statusCheckRollup {{ ...Rollup }} }} }} }}\n"
        )
    };
    let fields: String = names.iter().enumerate().map(format_field).collect();
    format!("bases: repository(owner: $owner, name: $name) {{\n{fields}}}\n")
}

impl GitHub {
    /// Returns the bases to include in the first snapshot request.
    pub(super) fn list_expected_bases(&self, config: &Config) -> Vec<String> {
        let configured_base = config.queue.base.as_deref();
        let watched_bases = self.watched_bases.borrow();
        let other_bases = watched_bases.iter().map(String::as_str).filter(|name| Some(*name) != configured_base);
        configured_base.into_iter().chain(other_bases).take(MAX_BASES_PER_REQUEST).map(String::from).collect()
    }

    pub(super) fn convert_base(&self, BaseBranchNode { name, target }: BaseBranchNode) -> Result<BaseBranch> {
        Ok(BaseBranch { name, head: Some(target.oid), checks: self.fetch_checks(target.status_check_rollup)? })
    }

    pub(super) fn add_bases(
        &self,
        snapshot: &mut RepoSnapshot,
        names: &[String],
        mut nodes: BaseBranchNodes,
    ) -> Result<()> {
        for (index, name) in names.iter().enumerate() {
            let node = nodes.remove(&format!("{ALIAS_PREFIX}{index}")).flatten();
            snapshot.other_bases.insert(name.clone(), node.map(|node| self.convert_base(node)).transpose()?);
        }
        Ok(())
    }

    /// Adds the branches `names` to `snapshot.other_bases`.
    pub fn fetch_bases(&self, snapshot: &mut RepoSnapshot, names: &[String]) -> Result<()> {
        let variables = json!({ "owner": self.endpoint.repo.owner, "name": self.endpoint.repo.name });
        for batch in names.chunks(MAX_BASES_PER_REQUEST) {
            let (fields, fragments) = (build_base_fields(batch), query!("rollup", "checks"));
            let query = format!("query BaseBranches($owner: String!, $name: String!) {{\n{fields}}}\n{fragments}");
            let response: BaseBranchResponse =
                self.run_query(&query, variables.clone(), GraphQlError::is_forbidden_check)?;
            self.add_bases(snapshot, batch, response.bases)?;
        }
        Ok(())
    }

    /// Fetches the bases that the pull requests and `base:NAME` labels of `snapshot` name and that it lacks, and
    /// watches all of them from now on.
    pub(super) fn complete_bases(&self, snapshot: &mut RepoSnapshot) -> Result<()> {
        let pr_bases = snapshot.branches.iter().filter_map(|branch| Some(&*branch.open_pull_request.as_ref()?.base));
        let label_bases = snapshot.issues.iter().flat_map(|issue| issue.labels.list_base_names());
        let is_other_base = |name: &&str| !name.is_empty() && *name != snapshot.default_branch.name;
        let names: BTreeSet<_> = pr_bases.chain(label_bases).filter(is_other_base).map(String::from).collect();
        let unfetched: Vec<_> =
            names.iter().filter(|name| !snapshot.other_bases.contains_key(*name)).cloned().collect();
        self.watched_bases.replace(names);
        self.fetch_bases(snapshot, &unfetched)
    }
}
