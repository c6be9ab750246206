//! The sandbox's cost: starting a confined command beside Anthropic's `srt`, and a confined build.

use std::{env, fs, path::PathBuf, process::Command};

use crate::{
    measure::{get_tools_directory, measure_interleaved, measure_ms, print_table_header},
    packages::{RUST_PACKAGE, expose_toolchains},
    support::host::TestHost,
};

const SRT: &str = "@anthropic-ai/sandbox-runtime@0.0.84";
const START_ROUNDS: usize = 40;
/// Overridden by `BENCH_BUILD_ROUNDS`.
const BUILD_ROUNDS: usize = 15;
/// The newest ABI that the sandbox uses, and that of Ubuntu 24.04, which needs the seccomp mediator.
const LANDLOCK_ABIS: [&str; 2] = ["9", "4"];

pub fn run() {
    measure_start();
    println!();
    measure_build();
}

fn build_confined_command(host: &TestHost, abi: &str, command_line: &str) -> Command {
    let mut command = host.build_command(&format!("loop sandbox -- {command_line}"));
    command.env("LOOP_LANDLOCK_ABI", abi);
    command
}

fn measure_start() {
    let mut host = TestHost::new();
    expose_toolchains(&mut host);
    let srt_directory = install_srt();
    let mut srt = host.build_command(&format!("{:?} true", srt_directory.join("node_modules/.bin/srt")));
    srt.env("PATH", format!("{}:{}", env::var("PATH").unwrap(), srt_directory.join("tools/bin").display()));
    let [mut new_kernel, mut old_kernel] = LANDLOCK_ABIS.map(|abi| build_confined_command(&host, abi, "true"));

    let [srt_ms, confined_ms @ ..] = measure_interleaved(
        START_ROUNDS,
        [&mut || measure_ms(&mut srt), &mut || measure_ms(&mut new_kernel), &mut || measure_ms(&mut old_kernel)],
    );
    print_table_header(&["`loop sandbox -- true`", "ms", "`srt true`, ms", "Times as fast"]);
    for (abi, ms) in LANDLOCK_ABIS.iter().zip(confined_ms) {
        println!("| Landlock ABI {abi} | {ms:.1} | {srt_ms:.0} | {:.1} |", srt_ms / ms);
    }
}

/// Installs `srt`, and in `tools` the programs that it needs.
fn install_srt() -> PathBuf {
    let directory = get_tools_directory().join("srt");
    let mut npm = Command::new("npm");
    npm.args(["install", "--ignore-scripts", SRT, "--prefix"]).arg(&directory);
    let mut micromamba = Command::new("micromamba");
    micromamba
        .args(["create", "-qy", "-c", "conda-forge", "bubblewrap", "socat", "ripgrep", "-p"])
        .arg(directory.join("tools"));
    for (name, mut command) in [("node_modules", npm), ("tools", micromamba)] {
        if !directory.join(name).exists() {
            measure_ms(&mut command);
        }
    }
    directory
}

fn measure_build() {
    let mut host = TestHost::new();
    expose_toolchains(&mut host);
    RUST_PACKAGE.download(&host);
    host.run("cargo fetch").assert_success();
    host.run("loop sandbox -- cargo fetch").assert_success();
    let command_line = "cargo test --no-run --offline";
    let measure_clean_build = |mut command: Command| {
        fs::remove_dir_all(host.path("project/target")).ok();
        measure_ms(&mut command)
    };
    let round_count = env::var("BENCH_BUILD_ROUNDS").map_or(BUILD_ROUNDS, |count| count.parse().unwrap());

    let [unconfined_ms, confined_ms @ ..] = measure_interleaved(
        round_count,
        [
            &mut || measure_clean_build(host.build_command(command_line)),
            &mut || measure_clean_build(build_confined_command(&host, LANDLOCK_ABIS[0], command_line)),
            &mut || measure_clean_build(build_confined_command(&host, LANDLOCK_ABIS[1], command_line)),
        ],
    );
    print_table_header(&[&format!("Clean build of {}", RUST_PACKAGE.name), "ms", "Unconfined, ms", "Ratio"]);
    for (abi, ms) in LANDLOCK_ABIS.iter().zip(confined_ms) {
        println!("| Landlock ABI {abi} | {ms:.0} | {unconfined_ms:.0} | {:.3} |", ms / unconfined_ms);
    }
}
