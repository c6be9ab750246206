//! The checks whose latest result on a base branch is a failure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::domain::model::Time;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BaseFailures {
    /// Maps the fingerprint of each check's name to the time since which the base's head has not listed it.
    pub checks: BTreeMap<String, Option<Time>>,
    /// The fingerprint of the job ids that were last inspected, so that an idle tick does not repeat the inspection.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inspected_jobs: Option<String>,
}
