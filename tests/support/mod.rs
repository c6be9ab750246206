//! Fixtures shared by the integration tests, the contract tests and the benchmarks.
//!
//! # Black-box tests
//!
//! Prefer [`cli_fixture::CliFixture::with_agent`]. It provides the real binaries, an armed loop on the in-memory GitHub
//! with issue 42 queued, a checkout of a real git remote, and a `command` agent that runs a shell script:
//!
//! ```ignore
//! let fixture = CliFixture::with_agent("echo hello > a.txt", "gates = ['test -s a.txt']");
//! assert_eq!(fixture.run_full_tick(), "action=advance issue=42");
//! assert_eq!(fixture.read_issue_file(42, "a.txt"), "hello");
//!
//! fixture.add_comment(OWNER, 43, "/loop Say more.");
//! fixture.host.set_agent_script("echo more >> a.txt");
//! assert_eq!(fixture.run_full_tick(), "action=feedback pr=43");
//! assert_contains(fixture.host.read_scratch_file("prompt"), "Say more.");
//! ```
//!
//! The fixture dereferences to its GitHub, for user actions, faults and the request log. `fixture.host` has the files,
//! the environment, git and the agent ([`script_agent`] lists what a script can use). `advance_clocks` moves time. Use
//! [`wait::wait_until`] instead of sleeping. `integration/tick/jobs.rs` has complete examples.
//!
//! The in-memory GitHub follows the remote's branch heads but not its contents: merging changes no files, and conflicts
//! are set by hand. For real merges, git over HTTP, push rules, LFS or a new GraphQL query, write a contract test with
//! `SimulatorFixture::with_simulated_agent`. It is the same fixture on `github-sim`, with issue 1, and starts Node.
//!
//! # Other fixtures
//!
//! | Subject | Fixture |
//! |---|---|
//! | A planner rule, without processes (cheapest) | [`tick_fixture::TickFixture`] |
//! | A command that needs no GitHub | [`host::TestHost`] |
//! | A command that needs GitHub but no agent | [`cli_fixture::CliFixture::with_queued_issue`] |
//! | One job, through the library | [`job_fixture::JobFixture`] |
//! | An overnight run | [`overnight_fixture::OvernightFixture`] |
//! | The real Claude Code (contract tests) | [`claude::with_claude`] |
//! | The real Codex CLI (contract tests) | [`codex::with_codex`] |
#![allow(dead_code, reason = "each test target uses a subset")]

pub mod assertions;
pub mod claude;
pub mod cli_fixture;
pub mod cockpit_process;
pub mod codex;
pub mod doctor_output;
mod git;
pub mod github;
pub mod github_simulator;
pub mod host;
pub mod http_stub;
pub mod job_fixture;
pub mod ordinary_user;
pub mod overnight_fixture;
pub mod process;
pub mod script_agent;
pub mod secrets;
pub mod simulator_fixture;
pub mod stubs;
pub mod tick_fixture;
pub mod wait;
