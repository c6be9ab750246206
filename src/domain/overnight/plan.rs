//! A plan: tasks, their dependencies and their requirements on the host.

use std::fmt;

use petgraph::{algo::kosaraju_scc, graph::DiGraph};
use serde::{Deserialize, Serialize};

use crate::domain::text;

/// `T7`, `T007` or `T007a`. The first two are the same task.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskId(String);

impl TaskId {
    pub fn from_number(number: usize) -> Self {
        Self(format!("T{number}"))
    }

    pub fn parse(token: &str) -> Option<Self> {
        let rest = token.strip_prefix(['T', 't']).filter(|rest| rest.len() <= 8)?;
        let suffix = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_id = suffix.len() < rest.len() && suffix.len() <= 1 && suffix.chars().all(|c| c.is_ascii_alphabetic());
        is_id.then(|| Self(format!("T{}", rest.to_lowercase())))
    }

    /// The normalized id: equal for `T7` and `T007`.
    pub fn key(&self) -> String {
        self.normalized().to_owned()
    }

    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.normalized() == other.normalized()
    }

    fn normalized(&self) -> &str {
        self.0.trim_start_matches(['T', '0'])
    }

    pub fn number(&self) -> usize {
        self.normalized().trim_end_matches(char::is_alphabetic).parse().unwrap_or(0)
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanTask {
    pub id: TaskId,
    pub text: String,
    /// The heading, or the task, that it is listed under.
    #[serde(skip_serializing_if = "is_default")]
    pub section: String,
    /// Indexes of the tasks that this task depends on.
    #[serde(rename = "after", skip_serializing_if = "is_default")]
    pub depends_on: Vec<usize>,
    /// The checkbox was already checked before the run.
    #[serde(rename = "ticked", skip_serializing_if = "is_default")]
    pub is_checked: bool,
    /// The number of the Spec Kit phase that contains the task.
    #[serde(skip_serializing_if = "is_default")]
    pub stage: u32,
    /// Every later stage depends on it.
    #[serde(rename = "foundation", skip_serializing_if = "is_default")]
    pub is_foundation: bool,
}

impl PlanTask {
    pub fn title(&self) -> &str {
        self.text.lines().next().unwrap_or("")
    }

    pub fn short_title(&self) -> String {
        text::truncate_chars(&text::to_single_line(self.title()), 100)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RequirementKind {
    Command,
    /// A command that succeeds only when logged in.
    Login,
    Env,
    Endpoint,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    pub kind: RequirementKind,
    #[serde(rename = "what")]
    pub value: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskPlan {
    /// The file it was read from. Empty when the objective is the only task.
    pub source: String,
    pub tasks: Vec<PlanTask>,
    #[serde(rename = "needs")]
    pub requirements: Vec<Requirement>,
}

impl TaskPlan {
    pub fn from_objective(objective: &str) -> Self {
        let task = PlanTask { id: TaskId::from_number(1), text: objective.into(), ..PlanTask::default() };
        Self { tasks: vec![task], ..Self::default() }
    }
}

/// Returns the index of the first task that is part of a dependency cycle, if any.
pub fn find_dependency_cycle(tasks: &[PlanTask]) -> Option<usize> {
    // The graph has a node per task, followed by a node per stage that depends on all foundation tasks of earlier
    // stages.
    let stage_node = |stage: u32| tasks.len() + stage as usize;
    let last_stage = tasks.iter().map(|task| task.stage).max().unwrap_or(0);
    let mut edges: Vec<_> = (1..=last_stage).map(|stage| (stage_node(stage), stage_node(stage - 1))).collect();
    for (index, task) in tasks.iter().enumerate() {
        edges.extend(task.depends_on.iter().map(|dependency| (index, *dependency)));
        edges.push((index, stage_node(task.stage)));
        edges.extend(task.is_foundation.then_some((stage_node(task.stage + 1), index)));
    }
    let graph = DiGraph::<(), (), usize>::from_edges(edges);
    let components = kosaraju_scc(&graph).into_iter();
    let cycles = components.filter(|nodes| nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]));
    // Every cycle contains a task, and task nodes precede stage nodes.
    cycles.flatten().map(|node| node.index()).min()
}
