//! Responses that may come from a server other than GitHub. All requests use an in-process stub transport.

use std::{cell::RefCell, rc::Rc};

use http::{Request, Response};
use loop_tick::github::{Credentials, Endpoint, GitHub, Origin, Transport};

use crate::support::assertions::assert_contains;

type StubResponse = (u16, (&'static str, &'static str));

#[derive(Clone, Default)]
struct StubTransport {
    responses: Rc<RefCell<Vec<StubResponse>>>,
    /// For each request, whether it had an `authorization` header.
    token_presence: Rc<RefCell<Vec<bool>>>,
}

impl Transport for StubTransport {
    fn send(&self, request: Request<String>) -> anyhow::Result<Response<Vec<u8>>> {
        self.token_presence.borrow_mut().push(request.headers().contains_key("authorization"));
        let (status, (name, value)) = self.responses.borrow_mut().remove(0);
        Ok(Response::builder().status(status).header(name, value).body(b"{}".into())?)
    }
}

impl StubTransport {
    fn create_with_client(origin: &str, env_vars: &[(&str, &str)], responses: &[StubResponse]) -> (Self, GitHub) {
        let transport = Self { responses: Rc::new(responses.to_vec().into()), ..Self::default() };
        let endpoint = Endpoint::resolve(None, &env_vars.iter().copied().collect(), || Origin::parse(origin));
        let github =
            GitHub::new(Box::new(transport.clone()), endpoint.unwrap().unwrap(), Credentials::Token("t".into()));
        (transport, github)
    }
}

const UNKNOWN_ORIGIN: &str = "git@git.example:acme/widgets.git";
const NON_GITHUB_RESPONSE: StubResponse = (200, ("server", "nginx"));

fn send_request(github: &GitHub) -> Result<(), String> {
    github.get::<serde_json::Value>("").map(drop).map_err(|error| error.to_string())
}

#[test]
fn token_is_not_sent_to_non_github_origin() {
    let (transport, github) = StubTransport::create_with_client(UNKNOWN_ORIGIN, &[], &[NON_GITHUB_RESPONSE]);
    github.restore_verified_server(Some("https://other.example/api/v3"));
    assert_contains(send_request(&github).unwrap_err(), "set GITHUB_API_URL");
    assert_eq!((transport.token_presence.take(), github.verified_server()), (vec![false], None));
}

#[test]
fn enterprise_server_is_probed_once_even_in_private_mode() {
    let (transport, github) = StubTransport::create_with_client(
        UNKNOWN_ORIGIN,
        &[],
        &[(401, ("x-github-request-id", "1")), NON_GITHUB_RESPONSE, NON_GITHUB_RESPONSE],
    );
    assert_eq!(
        (send_request(&github), send_request(&github), transport.token_presence.take()),
        (Ok(()), Ok(()), vec![false, true, true])
    );
    let (transport, second_client) = StubTransport::create_with_client(UNKNOWN_ORIGIN, &[], &[NON_GITHUB_RESPONSE]);
    second_client.restore_verified_server(github.verified_server().as_deref());
    assert_eq!((send_request(&second_client), transport.token_presence.take()), (Ok(()), vec![true]));
}

#[test]
fn configured_or_known_server_is_not_probed() {
    let explicit_api_url = [("GITHUB_API_URL", "https://git.example/api/v3")];
    for (origin, env_vars) in
        [(UNKNOWN_ORIGIN, &explicit_api_url[..]), ("git@github.com:a/b", &[]), ("https://x.ghe.com/a/b", &[])]
    {
        let (transport, github) = StubTransport::create_with_client(origin, env_vars, &[NON_GITHUB_RESPONSE]);
        assert_eq!((send_request(&github), transport.token_presence.take()), (Ok(()), vec![true]));
    }
}

#[test]
fn incorrect_gateway_date_header_is_ignored() {
    let responses = [
        (200, ("date", "Mon, 04 Jan 2027 09:00:00 GMT")),
        (403, ("date", "Mon, 11 Jan 2027 09:00:00 GMT")),
        (407, ("date", "Sun, 03 Jan 2027 09:00:00 GMT")),
        (403, ("date", "Mon, 04 Jan 2027 09:00:10 GMT")),
    ];
    let (_, github) = StubTransport::create_with_client("git@github.com:a/b", &[], &responses);
    let times = responses.map(|_| (send_request(&github), github.server_now().format("%d %T").to_string()).1);
    assert_eq!(times, ["04 09:00:00", "04 09:00:00", "04 09:00:00", "04 09:00:10"]);
}
