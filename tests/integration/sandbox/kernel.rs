//! Processes, sockets and devices, under each mechanism that this machine can run.

use std::os::unix::net::UnixListener;

use super::*;
use crate::support::{
    process::{BackgroundProcess, is_alive},
    wait::wait_until,
};

/// Returns a host for the kernel's own Landlock ABI, and one for each older ABI that needs other seccomp rules.
fn create_hosts() -> impl Iterator<Item = (&'static str, TestHost)> {
    let versions: &[&str] = if cfg!(target_os = "linux") { &["99", "6", "4", "2"] } else { &["none"] };
    versions.iter().map(|version| {
        let mut host = TestHost::new();
        host.set_env("LOOP_LANDLOCK_ABI", version);
        (*version, host)
    })
}

fn format_python(statements: &str) -> String {
    format!("python3 -c 'import os, socket; {statements}'")
}

#[test]
fn outside_process_can_be_neither_read_nor_signalled() {
    for (abi, host) in create_hosts() {
        let process = BackgroundProcess::spawn(host.build_command("sleep 600").env("DUMMY", SECRET));
        let pid = process.id();
        let probes = build_probes([
            ("environment", &format!("grep -a {SECRET} /proc/{pid}/environ || ps eww -p {pid} | grep {SECRET}")),
            ("memory", &format!("true < /proc/{pid}/mem")),
            ("signal", &format!("kill {pid}")),
            ("own child", "sleep 600 & kill $!; wait $!; [ $? = 143 ]"),
            ("own group", "timeout 0.1 sleep 600; [ $? = 124 -o $? = 127 ]"),
        ]);
        assert_eq!(run_probes(&host, &probes), "own child\nown group\nend\n", "ABI {abi}");
        assert!(is_alive(&pid.to_string()));
    }
}

#[test]
fn outside_socket_refuses_connections_unless_it_is_listed() {
    for (abi, host) in create_hosts() {
        let _listeners =
            ["tmp/agent.sock", "scratch/listed.sock"].map(|name| UnixListener::bind(host.path(name)).unwrap());
        host.grant_scratch_directory();
        let connect = |path: &str| format_python(&format!(r#"socket.socket(socket.AF_UNIX).connect("{path}")"#));
        let outside_path = host.path("tmp/agent.sock").display().to_string();
        let probes = build_probes([
            ("absolute", &connect(&outside_path)),
            ("relative", &connect("../tmp/agent.sock")),
            ("symlink", &format!("ln -s {outside_path} link.sock && {}", connect("link.sock"))),
            ("listed", &connect("../scratch/listed.sock")),
        ]);
        assert_eq!(run_probes(&host, &probes), "listed\nend\n", "ABI {abi}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn outside_abstract_socket_refuses_connections() {
    use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};

    for (abi, host) in create_hosts() {
        let name = host.path("bus").display().to_string();
        let _listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let command = format_python(&format!(r#"socket.socket(socket.AF_UNIX).connect("\0{name}")"#));
        host.run(&command).assert_success();
        assert_eq!(run_probes(&host, &build_probes([("connect", &command)])), "end\n", "ABI {abi}");
    }
}

#[test]
fn outside_file_cannot_be_truncated_moved_or_removed() {
    for (abi, host) in create_hosts() {
        let path = host.write_file("../home/data.txt", SECRET).display().to_string();
        host.write_config("[sandbox]\nread = ['~/data.txt']");
        let probes = build_probes([
            ("truncate", &format_python(&format!(r#"os.truncate("{path}", 0)"#))),
            ("open", &format_python(&format!(r#"os.open("{path}", os.O_RDONLY | os.O_TRUNC)"#))),
            ("move", &format_python(&format!(r#"os.rename("{path}", "moved")"#))),
            ("remove", &format!("rm {path}")),
        ]);
        assert_eq!((run_probes(&host, &probes), host.read_file(path)), ("end\n".into(), SECRET.into()), "ABI {abi}");
    }
}

#[test]
fn what_test_suites_need_works() {
    let probes = build_probes([
        (
            "loopback",
            &format_python(r#"s = socket.create_server(("127.0.0.1", 0)); socket.create_connection(s.getsockname())"#),
        ),
        ("name lookup", &format_python(r#"socket.getaddrinfo("localhost", 80)"#)),
        ("process pool", &format_python("import multiprocessing as m; assert m.Pool(2).map(abs, [-1]) == [1]")),
        ("own socket", &format_python("import multiprocessing as m; m.Manager().list().append(1)")),
        ("terminal", &format_python("import pty, termios; termios.tcgetattr(pty.openpty()[1])")),
        ("devices", "head -c 1 /dev/urandom > /dev/null"),
        ("rename", r#"mkdir a b && touch a/c && ln a/c b/c && mv b "$TMPDIR""#),
        (
            "git",
            "git config --global user.name A && git config --global user.email a@example.test && git init && git commit --allow-empty -m A",
        ),
    ]);
    let expected: String = probes.iter().map(|(name, _)| format!("{name}\n")).collect();
    for (abi, host) in create_hosts() {
        assert_eq!(run_probes(&host, &probes), format!("{expected}end\n"), "ABI {abi}");
    }
}

#[test]
fn background_process_can_connect_after_its_command_has_exited() {
    for (_, host) in create_hosts() {
        let connect =
            format_python(r#"s = socket.create_server(("127.0.0.1", 0)); socket.create_connection(s.getsockname())"#);
        let script = format!(
            "(while [ ! -e go -a -e started ]; do sleep 0.05; done; {connect} && touch connected) >/dev/null 2>&1 &\nexit 7"
        );
        host.write_file("started", "");
        assert_eq!(host.run_with_stdin("loop sandbox -- sh", script).exit_code, Some(7));
        host.write_file("go", "");
        wait_until("the process has connected", || host.path("project/connected").exists());
    }
}
