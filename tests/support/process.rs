//! Background processes and signals.

use std::{
    fs,
    process::{Child, Command, ExitStatus},
};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tempfile::NamedTempFile;

use super::wait::wait_until;

/// A child process that is killed on drop. Its stdout and stderr go to one temporary file.
pub struct BackgroundProcess {
    child: Child,
    output_file: NamedTempFile,
}

impl BackgroundProcess {
    pub fn spawn(command: &mut Command) -> Self {
        let output_file = NamedTempFile::new().unwrap();
        let clone_file = || output_file.as_file().try_clone().unwrap();
        Self { child: command.stdout(clone_file()).stderr(clone_file()).spawn().unwrap(), output_file }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn send_signal(&self, signal: Signal) {
        send_signal(self.id(), signal);
    }

    pub fn read_output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.output_file).unwrap()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        wait_until(&format!("the output contains {text:?}"), || self.read_output().contains(text));
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the process has exited", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    /// Sends SIGINT, asserts a successful exit and returns the complete output.
    #[track_caller]
    pub fn interrupt(mut self) -> String {
        self.send_signal(Signal::INT);
        assert!(self.wait_for_exit().success(), "{}", self.read_output());
        self.read_output()
    }
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub fn send_signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}

/// Returns true if process `pid` exists and is not a zombie.
pub fn is_alive(pid: &str) -> bool {
    let pid = sysinfo::Pid::from_u32(pid.trim().parse().unwrap());
    let mut system = sysinfo::System::new().unwrap();
    system.refresh_processes_specifics(
        sysinfo::ProcessesToUpdate::Some(&[pid]),
        true,
        sysinfo::ProcessRefreshKind::nothing(),
    );
    system.process(pid).is_some_and(|process| process.status() != sysinfo::ProcessStatus::Zombie)
}
