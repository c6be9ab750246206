//! A slow client or a slow GitHub request delays no other request.

use std::{
    io::{ErrorKind, Write},
    net::TcpStream,
};

use crate::support::{
    assertions::assert_contains_all, cli_fixture::CliFixture, cockpit_process::CockpitProcess, github::Fault,
    host::TestHost, wait::wait_until,
};

#[track_caller]
fn assert_no_response(stream: &TcpStream) {
    stream.set_nonblocking(true).unwrap();
    assert_eq!(stream.peek(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));
}

#[test]
fn incomplete_request_does_not_block_other_clients() {
    let host = TestHost::new();
    let cockpit = CockpitProcess::spawn(&host);
    let mut slow_client = TcpStream::connect(cockpit.address()).unwrap();
    slow_client.write_all(b"GET / HTTP/1.1\r\nHost: local").unwrap();

    assert_contains_all(&cockpit.fetch_page(), &["Nothing needs you"]);
    assert_no_response(&slow_client);
}

#[test]
fn request_waiting_for_github_does_not_block_other_clients() {
    let fixture = CliFixture::with_queued_issue("");
    fixture.inject_fault("", Fault::Hang);
    fixture.take_request_log();
    let cockpit = CockpitProcess::spawn(&fixture.host);
    let mut waiting_client = TcpStream::connect(cockpit.address()).unwrap();
    waiting_client.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    wait_until("GitHub has received the query", || !fixture.take_request_names().is_empty());

    assert_contains_all(&cockpit.fetch_page(), &["still pending"]);
    assert_no_response(&waiting_client);
    assert_eq!(fixture.take_request_names(), Vec::<String>::new());
}
