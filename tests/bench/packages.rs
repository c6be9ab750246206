//! Two confined jobs on each of several real packages, with the setup and gates that `loop init` writes. A proxy counts
//! what they download.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Instant,
};

use crate::{
    measure::print_table_header,
    support::{cli_fixture::CliFixture, host::TestHost},
};

pub struct Package {
    pub name: &'static str,
    /// Runs in an empty directory, and leaves the package's files in its subdirectory `source`.
    download_script: &'static str,
}

pub const RUST_PACKAGE: Package = Package {
    name: "walkdir 2.5.0",
    download_script: "cargo init -q --vcs none --name fetch && cargo add -q walkdir@=2.5.0 && cargo vendor -q && mv vendor/walkdir source
        echo /target > source/.gitignore && mv source .. && cd ../source && cargo generate-lockfile -q && mv ../source ../download",
};
const PACKAGES: [Package; 3] = [
    RUST_PACKAGE,
    Package {
        name: "json-stable-stringify 1.0.1",
        download_script:
            "npm pack -s json-stable-stringify@1.0.1 > /dev/null && tar xf *.tgz && mv package source && cd source
            npm install -s --package-lock-only && echo node_modules > .gitignore",
    },
    Package {
        name: "humanize 4.11.0",
        download_script: "python3 -m pip download -q --no-deps --no-binary humanize humanize==4.11.0 && tar xf *.tar.gz
            mv humanize-4.11.0 source && cd source && rm -f .pre-commit-config.yaml",
    },
];

impl Package {
    /// Fills the project directory of `host`.
    pub fn download(&self, host: &TestHost) {
        let script =
            format!("set -e; mkdir ../download; cd ../download\n({})\ncp -R source/. ../project", self.download_script);
        assert!(host.build_command("sh -c").arg(script).stdout(io::stderr()).status().unwrap().success());
    }
}

/// Gives `host` this machine's toolchains and certificates, and none of its caches.
pub fn expose_toolchains(host: &mut TestHost) {
    for (name, directory) in [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv"), ("NVM_DIR", ".nvm")] {
        host.set_env(name, env::var_os(name).unwrap_or_else(|| env::home_dir().unwrap().join(directory).into()));
    }
    for name in ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "PIP_CERT"] {
        env::var_os(name).into_iter().for_each(|value| host.set_env(name, value));
    }
    host.set_env("PATH", format!("{}:{}", host.path("bin").display(), env::var("PATH").unwrap()));
}

#[derive(Default)]
struct Traffic {
    connection_count: AtomicUsize,
    received_bytes: AtomicUsize,
}

/// Starts an HTTPS proxy on loopback, and returns its URL.
fn start_counting_proxy(traffic: Arc<Traffic>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let traffic = traffic.clone();
            thread::spawn(move || serve_tunnel(client, &traffic));
        }
    });
    url
}

fn serve_tunnel(mut client: TcpStream, traffic: &Traffic) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let address = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::InvalidData)?;
    let mut server = TcpStream::connect(address)?;
    traffic.connection_count.fetch_add(1, Ordering::Relaxed);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut server_writer = server.try_clone()?;
    thread::spawn(move || io::copy(&mut reader, &mut server_writer).and(server_writer.shutdown(Shutdown::Both)));
    let mut buffer = [0; 16 << 10];
    while let length @ 1.. = server.read(&mut buffer)? {
        traffic.received_bytes.fetch_add(length, Ordering::Relaxed);
        client.write_all(&buffer[..length])?;
    }
    client.shutdown(Shutdown::Both)
}

pub fn run() {
    print_table_header(&["Package", "Job", "Result", "Downloads in the log", "Connections", "KB received", "Seconds"]);
    PACKAGES.iter().for_each(run_jobs);
}

fn run_jobs(package: &Package) {
    let mut fixture = CliFixture::new("");
    fixture.host.write_machine_config("");
    expose_toolchains(&mut fixture.host);
    package.download(&fixture.host);
    fs::remove_file(fixture.host.path("project/.github/loop.toml")).unwrap();
    fixture.run("loop init").assert_success();
    let agent = &fixture.host.read_file(".github/loop.toml").parse::<toml::Table>().unwrap()["agent"];
    let commands =
        ["setup", "gates"].map(|key| agent.get(key).map(|value| format!("{key} = {value}\n")).unwrap_or_default());
    eprint!("{}", commands.concat());
    fixture.configure_agent("echo $LOOP_ISSUE > notes.txt", &commands.concat());
    fixture.host.create_repository();
    fixture.host.create_remote();
    fixture.attach_git_remote(&fixture.host.remote_directory);
    fixture.run("loop arm").assert_success();
    let traffic = Arc::new(Traffic::default());
    fixture.host.set_env("HTTPS_PROXY", start_counting_proxy(traffic.clone()));

    for job_number in 1..=2 {
        let issue = fixture.queue_issue("Add notes", "");
        let started_at = Instant::now();
        fixture.host.build_command("loop-tick").output().unwrap();
        let seconds = started_at.elapsed().as_secs_f64();
        let result = fixture.run(&format!("loop why {issue} --json")).parse_json()["runs"][0]["result"].to_string();
        let log = fixture.run(&format!("loop log {issue}")).stdout;
        if result != "\"done\"" {
            eprintln!("{log}");
        }
        // Cargo and pip log each package that they download. npm does not.
        let is_download =
            |line: &&str| line.contains("Downloaded ") || line.contains("Downloading ") && line.contains("B)");
        let download_count = log.lines().filter(is_download).count();
        let [connection_count, bytes] =
            [&traffic.connection_count, &traffic.received_bytes].map(|counter| counter.swap(0, Ordering::Relaxed));
        let (name, result) = (package.name, result.trim_matches('"'));
        println!(
            "| {name} | {job_number} | {result} | {download_count} | {connection_count} | {} | {seconds:.1} |",
            bytes / 1000
        );
    }
}
