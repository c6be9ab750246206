//! `cargo run --example demo`: runs the real tick against an in-memory GitHub with a scripted agent.

use loop_tick::view::terminal;
mod scenario;
mod transcript;
#[path = "../support"]
mod support {
    pub mod github;
}

fn main() {
    terminal::print_stdout(scenario::run_scenario());
}
