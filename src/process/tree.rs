//! Finds and terminates every process of one job, regardless of its process group or session.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    time::Duration,
};

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind};

use crate::os::poll::poll_until;

/// Set to a unique value for each job, and inherited by its processes.
pub const TREE_ID_VAR: &str = "LOOP_PROCESS_TREE";
pub const TERMINATION_GRACE_PERIOD: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct ProcessTree {
    /// Descendants of this process belong to the tree.
    root: Option<Pid>,
    includes_root: bool,
    /// Processes with this `NAME=value` environment entry, and their descendants, also belong to the tree.
    env_marker: Option<OsString>,
    /// These processes do not belong to the tree.
    excluded_pids: Vec<Pid>,
    /// True if the descendants of `excluded_pids` are also excluded.
    excludes_descendants: bool,
}

impl ProcessTree {
    pub fn new(root: Option<u32>, tree_id: Option<&str>) -> Self {
        Self {
            root: root.map(Pid::from_u32),
            includes_root: false,
            env_marker: tree_id.map(|tree_id| format!("{TREE_ID_VAR}={tree_id}").into()),
            excluded_pids: Vec::new(),
            excludes_descendants: false,
        }
    }

    /// Returns the tree of the process `root` and its descendants.
    pub fn including_root(root: u32) -> Self {
        Self { includes_root: true, ..Self::new(Some(root), None) }
    }

    /// Excludes the processes that belong to the tree now, but not their later descendants.
    pub fn excluding_current_processes(self) -> Self {
        let mut excluded_pids = Vec::new();
        self.visit_processes(|process| excluded_pids.push(process.pid()));
        Self { excluded_pids, ..self }
    }

    /// Also excludes the descendants of the excluded processes.
    pub fn excluding_descendants(self) -> Self {
        Self { excludes_descendants: true, ..self }
    }

    /// Calls `visit` for each live process of the tree. Returns true if there was at least one.
    fn visit_processes(&self, mut visit: impl FnMut(&Process)) -> bool {
        let Ok(mut system) = System::new() else { return false };
        let environment = if self.env_marker.is_some() { UpdateKind::Always } else { UpdateKind::Never };
        let refresh_kind = ProcessRefreshKind::nothing().without_tasks().with_environ(environment);
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, refresh_kind);

        let mut children: HashMap<Option<Pid>, Vec<Pid>> = HashMap::new();
        let mut pending = Vec::from_iter(self.root);
        for (pid, process) in system.processes() {
            children.entry(process.parent()).or_default().push(*pid);
            pending.extend(
                self.env_marker.as_ref().filter(|env_marker| process.environ().contains(env_marker)).map(|_| *pid),
            );
        }
        let mut collect_with_descendants = |mut pending: Vec<Pid>| {
            let mut members = HashSet::new();
            while let Some(pid) = pending.pop() {
                pending.extend(children.remove(&Some(pid)).unwrap_or_default());
                members.insert(pid);
            }
            members
        };
        let excluded = match self.excludes_descendants {
            true => collect_with_descendants(self.excluded_pids.clone()),
            false => self.excluded_pids.iter().copied().collect(),
        };
        let processes = collect_with_descendants(pending)
            .into_iter()
            .filter(|pid| !excluded.contains(pid))
            .filter(|pid| self.includes_root || Some(*pid) != self.root)
            .filter_map(|pid| system.process(pid));
        processes.filter(|process| process.status() != ProcessStatus::Zombie).inspect(|process| visit(process)).count()
            > 0
    }

    pub fn send_signal(&self, signal: Signal) -> bool {
        // Windows supports only `Signal::Kill`.
        self.visit_processes(|process| _ = process.kill_with(signal).unwrap_or_else(|| process.kill()))
    }

    /// Sends SIGTERM, then after the grace period SIGKILL until no process remains.
    pub fn terminate(&self) {
        let outlives_grace_period = |is_alive: &dyn Fn() -> bool| {
            poll_until(TERMINATION_GRACE_PERIOD, || (!is_alive()).then_some(())).is_none()
        };
        if self.send_signal(Signal::Term) && outlives_grace_period(&|| self.visit_processes(|_| ())) {
            outlives_grace_period(&|| self.send_signal(Signal::Kill));
        }
    }
}
