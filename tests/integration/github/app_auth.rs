//! GitHub App authentication. openssl generates the keys and verifies the signatures.

use std::{cell::RefCell, fs, rc::Rc};

use crate::support::{
    cli_fixture::CliFixture,
    github::{Fault, REPO, WRITER, token_for},
    host::{TestHost, find_program},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::{TimeDelta, Utc};
use http::{Request, Response};
use loop_tick::{
    github::{Credentials, Endpoint, GitHub, Transport},
    os::environment::Environment,
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

/// The login of the installation token. It differs from the login of the fixture's default token.
const APP_LOGIN: &str = WRITER;
const CREATE_TOKEN_ROUTE: &str = "POST /app/installations/7/access_tokens";

fn run_openssl(host: &TestHost, arguments: &str) -> String {
    host.run(&format!("{} {arguments}", find_program("openssl").display())).assert_success().stdout
}

/// Generates a private key, writes it to key.pem and returns it.
fn generate_key(host: &TestHost) -> String {
    let key = run_openssl(host, "genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048");
    host.write_file("key.pem", &key);
    key
}

fn create_credentials(key: &str) -> Credentials {
    let variables = Environment::from_iter([("LOOP_APP_ID", "12345"), ("LOOP_APP_PRIVATE_KEY", key)]);
    Credentials::resolve(&variables, "github.test").unwrap()
}

/// Records the bearer token of each request, and returns a new installation token each time.
#[derive(Clone, Default)]
struct TokenTransport(Rc<RefCell<Vec<String>>>);

impl Transport for TokenTransport {
    fn send(&self, request: Request<String>) -> anyhow::Result<Response<Vec<u8>>> {
        let mut bearers = self.0.borrow_mut();
        bearers.push(request.headers()["authorization"].to_str()?.replace("Bearer ", ""));
        Ok(Response::new(json!({ "id": 7, "token": format!("minted-{}", bearers.len()) }).to_string().into()))
    }
}

impl TokenTransport {
    fn create_client(&self, credentials: Credentials) -> GitHub {
        let url = || "http://github.test/".parse().unwrap();
        let endpoint = Endpoint { repo: REPO.parse().unwrap(), rest: url(), graphql: url(), is_inferred: false };
        GitHub::new(Box::new(self.clone()), endpoint, credentials)
    }
}

fn create_app_fixture() -> (CliFixture, String) {
    let mut fixture = CliFixture::with_queued_issue("");
    let key = generate_key(&fixture.host);
    fixture.host.set_env("LOOP_APP_ID", "12345");
    fixture.host.set_env("LOOP_APP_PRIVATE_KEY", &key);
    fixture.repo().stubbed_responses.insert("GET installation".into(), (200, json!({ "id": 7 })));
    fixture.repo().stubbed_responses.insert(CREATE_TOKEN_ROUTE.into(), (201, json!({ "token": token_for(APP_LOGIN) })));
    (fixture, key)
}

#[track_caller]
fn assert_no_secrets(key: &str, text: &str) {
    let mut secrets = key.lines().filter(|line| line.len() > 40).chain(["eyJhbGci", "token-writer"]);
    assert!(!secrets.any(|secret| text.contains(secret)), "{text}");
}

#[test]
fn jwt_verifies_and_expires_within_ten_minutes_for_every_key_format() {
    let host = TestHost::new();
    let pkcs8 = generate_key(&host);
    // GitHub issues keys in PKCS#1 format. Only OpenSSL 3 needs a flag to produce it.
    let format_flag = if run_openssl(&host, "version").starts_with("OpenSSL 3") { "-traditional" } else { "" };
    let pkcs1 = run_openssl(&host, &format!("rsa -in key.pem {format_flag}"));
    let bom_crlf_key = format!("\u{feff}{}", pkcs1.replace('\n', "\r\n"));
    let path = host.write_file("my key.pem", &bom_crlf_key).display().to_string();
    for key in [pkcs1.replace('\n', "\\n"), pkcs1, pkcs8, bom_crlf_key, path] {
        let (transport, start_time) = (TokenTransport::default(), Utc::now().timestamp());
        transport.create_client(create_credentials(&key)).get_token().unwrap();
        let jwt = transport.0.borrow()[0].clone();
        let (signed, signature) = jwt.rsplit_once('.').unwrap();
        let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
        host.write_file("signed", signed);
        host.write_file("signature", decode(signature));
        assert_eq!(run_openssl(&host, "dgst -sha256 -prverify key.pem -signature signature signed"), "Verified OK\n");

        let parts: Vec<Value> = signed.split('.').map(|part| serde_json::from_slice(&decode(part)).unwrap()).collect();
        assert_eq!((&parts[0]["alg"], &parts[1]["iss"]), (&json!("RS256"), &json!("12345")));
        let (issued, expires, now) = (&parts[1]["iat"], &parts[1]["exp"], Utc::now().timestamp());
        assert!(
            issued.as_i64().unwrap() < now && (start_time + 300..start_time + 600).contains(&expires.as_i64().unwrap())
        );
    }
}

#[test]
fn token_is_reused_with_thirty_minutes_left_and_otherwise_renewed_once() {
    let key = generate_key(&TestHost::new());
    let get_bearers_with_token_age = |minutes| {
        let (transport, credentials) = (TokenTransport::default(), create_credentials(&key));
        let Credentials::App { cached_token: minted, .. } = &credentials else { panic!("expected Credentials::App") };
        minted.replace(Some(("from-before-the-run".into(), Utc::now() - TimeDelta::minutes(minutes))));
        let github = transport.create_client(credentials);
        github.cancel_workflow_run(1).unwrap();
        github.cancel_workflow_run(2).unwrap();
        assert_eq!(github.get_token().unwrap().expose_secret(), transport.0.borrow().last().unwrap());
        transport
            .0
            .take()
            .into_iter()
            .map(|bearer| if bearer.starts_with("eyJ") { "claim".into() } else { bearer })
            .collect::<Vec<_>>()
    };
    assert_eq!(get_bearers_with_token_age(20), ["from-before-the-run"; 2]);
    for minutes in [31, 90] {
        assert_eq!(get_bearers_with_token_age(minutes), ["claim", "claim", "minted-2", "minted-2"]);
    }
}

#[test]
fn tick_prefers_app_creates_one_token_and_stores_no_secret() {
    let (fixture, key) = create_app_fixture();
    let output = fixture.run("loop-tick --no-dispatch").assert_success();
    assert_eq!(output.stdout, "action=advance issue=42\n");
    let log = fixture.take_request_log();
    assert_eq!([&log[0].name, &log[1].name], ["GET installation", CREATE_TOKEN_ROUTE]);
    assert!(log[2..].iter().all(|call| call.login == APP_LOGIN), "{log:?}");
    let stored_files =
        fixture.run(&format!("grep -r '' {}", fixture.host.loop_home().display())).assert_success().stdout;
    assert_no_secrets(&key, &[output.stderr, stored_files, fixture.get_state().to_json()].concat());
}

#[test]
fn app_auth_failure_names_cause_and_dispatches_nothing() {
    let (fixture, key) = create_app_fixture();
    for (status, cause) in [(404, "the App is not installed on acme/widgets"), (401, "check LOOP_APP_ID")] {
        fixture.repo().stubbed_responses.insert("GET installation".into(), (status, json!({ "message": "No" })));
        let output = fixture.run("loop-tick --no-dispatch");
        assert_eq!((output.exit_code, output.stdout.as_str()), (Some(1), "action=none reason=unauthorized\n"));
        assert!(output.stderr.contains(cause), "{}", output.stderr);
        assert_no_secrets(&key, &output.stderr);
        assert_eq!(fixture.take_request_names(), ["GET installation"]);
    }
}

#[test]
fn invalid_key_is_rejected_without_leak_or_token_fallback() {
    let (mut fixture, key) = create_app_fixture();
    let body: String = key.lines().filter(|line| !line.starts_with('-')).collect();
    fs::create_dir(fixture.host.project_directory().join("directory")).unwrap();
    let public_key = run_openssl(&fixture.host, "pkey -in key.pem -pubout");
    let elliptic_key = run_openssl(&fixture.host, "ecparam -genkey -name prime256v1 -noout");
    let encrypted_key = run_openssl(&fixture.host, "pkey -in key.pem -aes128 -passout pass:word");
    for invalid_key in
        [&key[..key.len() / 2], &body, &public_key, &elliptic_key, &encrypted_key, "missing.pem", "directory", " "]
    {
        fixture.host.set_env("LOOP_APP_PRIVATE_KEY", invalid_key);
        let output = fixture.run("loop-tick --no-dispatch");
        assert_eq!((output.exit_code, output.stdout.as_str()), (Some(2), ""));
        assert!(output.stderr.contains("LOOP_APP_PRIVATE_KEY"), "{}", output.stderr);
        assert_no_secrets(&format!("{key}\n{invalid_key}"), &output.stderr);
    }
    assert_eq!(fixture.take_request_names(), [""; 0]);
}

#[test]
fn installation_token_is_redacted_from_log() {
    let (fixture, key) = create_app_fixture();
    let body = json!({ "message": format!("echo {}", token_for(APP_LOGIN)) });
    fixture.repo().stubbed_responses.insert("CreateCommitOnBranch".into(), (422, body));
    let stderr = fixture.run("loop disarm --verbose").stderr;
    assert!(stderr.contains("echo [redacted]"), "{stderr}");
    assert_no_secrets(&key, &stderr);
}

#[test]
fn new_token_is_retried_after_401_without_creating_another() {
    let (fixture, _) = create_app_fixture();
    fixture.inject_fault_times("RepoSnapshot", Fault::Status(401), 3);
    assert_eq!(fixture.run_tick(), "action=advance issue=42");
    assert_eq!(fixture.take_request_names().iter().filter(|name| *name == CREATE_TOKEN_ROUTE).count(), 1);
}

#[test]
fn persistent_401_for_new_token_is_reported_as_unauthorized() {
    let (fixture, _) = create_app_fixture();
    fixture.inject_fault("RepoSnapshot", Fault::Status(401));
    assert_eq!(fixture.run("loop-tick --no-dispatch").stdout, "action=none reason=unauthorized\n");
    assert_eq!(fixture.take_request_names()[2..], ["RepoSnapshot"; 4]);
}

#[test]
fn token_creation_is_retried_after_server_error() {
    let (fixture, _) = create_app_fixture();
    fixture.inject_fault_once(CREATE_TOKEN_ROUTE, Fault::Status(502));
    assert_eq!(fixture.run_tick(), "action=advance issue=42");
}

#[test]
fn jwt_does_not_follow_redirect_to_another_server() {
    struct RedirectTransport(Rc<RefCell<Vec<String>>>);
    impl Transport for RedirectTransport {
        fn send(&self, request: Request<String>) -> anyhow::Result<Response<Vec<u8>>> {
            self.0.borrow_mut().push(request.uri().to_string());
            let location = "http://github.test.example/repositories/1/installation";
            Ok(Response::builder().status(301).header("location", location).body(Vec::new())?)
        }
    }
    let (requested_urls, url) = (Rc::new(RefCell::default()), || "http://github.test/".parse().unwrap());
    let endpoint = Endpoint { repo: REPO.parse().unwrap(), rest: url(), graphql: url(), is_inferred: false };
    let credentials = create_credentials(&generate_key(&TestHost::new()));
    let github = GitHub::new(Box::new(RedirectTransport(requested_urls.clone())), endpoint, credentials);
    assert!(github.get_token().unwrap_err().to_string().contains("redirects outside"));
    assert_eq!(requested_urls.take(), ["http://github.test/repos/acme/widgets/installation"]);
}
