//! Git operations of a user on a [`TestHost`], and inspection of its remote.

use super::host::{CommandOutput, TestHost};

/// Set per command, so that the binaries under test see no identity.
const USER_IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "Pat"),
    ("GIT_AUTHOR_EMAIL", "pat@example.com"),
    ("GIT_COMMITTER_NAME", "Pat"),
    ("GIT_COMMITTER_EMAIL", "pat@example.com"),
];

impl TestHost {
    #[track_caller]
    fn run_as_user(&self, command_line: &str, input: &str) -> String {
        let mut command = self.build_command(command_line);
        command.envs(USER_IDENTITY);
        CommandOutput::capture(command, input).assert_success().stdout.trim_end().to_owned()
    }

    /// Runs `script` in the project directory, asserts success and returns its stdout without trailing whitespace.
    #[track_caller]
    pub fn run_shell(&self, script: &str) -> String {
        self.run_as_user("sh -e", script)
    }

    /// Like [`TestHost::run_shell`], for one git command.
    #[track_caller]
    pub fn run_git(&self, arguments: &str) -> String {
        self.run_as_user(&format!("git {arguments}"), "")
    }

    #[track_caller]
    pub fn run_remote_git(&self, arguments: &str) -> String {
        self.run_git(&format!("-C {:?} {arguments}", self.remote_directory))
    }

    #[track_caller]
    pub fn commit_all(&self) {
        self.run_shell("git add -A; git commit -qm 'Add files'");
    }

    /// Commits the files in the project directory to `main` of a new repository.
    pub fn create_repository(&self) {
        self.run_shell("git init -q -b main; git add -A; git commit -qm first");
    }

    /// Creates the bare repository `../remote.git` as `origin`, and pushes `main` to it.
    pub fn create_remote(&self) {
        self.run_shell(
            "git init -q --bare -b main ../remote.git; git remote add origin ../remote.git; git push -q origin main",
        );
    }

    /// Runs `script` on `branch` in another user's clone, then commits and force-pushes.
    #[track_caller]
    pub fn push_as_user(&self, branch: &str, script: &str) {
        self.run_shell(&format!(
            "[ -d ../clone ] || git clone -q {:?} ../clone
             cd ../clone && git fetch -q && git checkout -q -B {branch} origin/{branch}
             {script}
             git add -A && git commit -qm 'By a person' && git push -qf origin HEAD",
            self.remote_directory
        ));
    }

    /// Returns the path of every file at `revision` of the remote.
    #[track_caller]
    pub fn list_remote_files(&self, revision: &str) -> Vec<String> {
        self.run_remote_git(&format!("ls-tree -r --name-only {revision}")).lines().map(String::from).collect()
    }
}
