//! Obtains the token from a GitHub App, an environment variable, or `gh`.

use std::{
    cell::RefCell,
    path::Path,
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chrono::{TimeDelta, Utc};
use http::{Method, Request, header};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls_pki_types::{PrivateKeyDer, pem::PemObject};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    Error, GitHub, Result,
    client::{build_request, header_value, parse_json},
};
use crate::{
    domain::{
        credentials::GITHUB_TOKEN_VARS,
        model::{Time, UserError},
    },
    os::{environment::Environment, files, secrets::register_secret},
    process::unsupervised::capture_output,
};

/// An installation token is valid for an hour. Renewing early leaves each caller at least 30 minutes.
const TOKEN_CACHE_TTL: TimeDelta = TimeDelta::minutes(30);
/// A 401 for an installation token of at most this age may only mean that GitHub has not replicated it yet.
const NEW_TOKEN_AGE: TimeDelta = TimeDelta::seconds(60);

pub enum Credentials {
    Token(SecretString),
    App { id: String, key: Box<RsaKeyPair>, cached_token: RefCell<Option<(SecretString, Time)>> },
    None,
}

impl Credentials {
    pub fn resolve(variables: &Environment, host: &str) -> Result<Self, UserError> {
        match (variables.get("LOOP_APP_ID"), variables.get("LOOP_APP_PRIVATE_KEY")) {
            (Some(id), Some(key)) => {
                return Ok(Self::App { id: id.into(), key: load_private_key(key)?, cached_token: None.into() });
            }
            (None, None) => {}
            _ => return Err(UserError::new("a GitHub App needs both LOOP_APP_ID and LOOP_APP_PRIVATE_KEY")),
        }
        let from_environment =
            GITHUB_TOKEN_VARS.into_iter().find_map(|name| Some((name, variables.get(name)?.to_owned())));
        match from_environment.or_else(|| Some(("`gh auth token`", read_gh_token(host)?))) {
            Some((_, token)) if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Self::Token(token.into())),
            Some((name, _)) => {
                Err(UserError::new(format!("{name} holds a space or another character that no token has")))
            }
            None => Ok(Self::None),
        }
    }
}

fn read_gh_token(host: &str) -> Option<String> {
    let output =
        capture_output(Command::new("gh").args(["auth", "token", "--hostname", host]).stdin(Stdio::null())).ok()?;
    let token = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    register_secret(&token);
    (output.status.success() && !token.is_empty()).then_some(token)
}

/// `value` is a PEM key, optionally on one line with escaped newlines, or the path of a PEM file.
fn load_private_key(value: &str) -> Result<Box<RsaKeyPair>, UserError> {
    let pem = match value.find("-----BEGIN") {
        Some(start) => value[start..].replace("\\n", "\n"),
        // The I/O error is discarded because it would quote `value`, which may be a malformed key.
        None => files::read_text(Path::new(value)).ok().flatten().unwrap_or_default(),
    };
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    };
    key.map(Box::new).ok_or_else(|| {
        UserError::new("LOOP_APP_PRIVATE_KEY is neither an RSA key in PEM form nor the path of one")
            .with_hint("use the .pem file that GitHub gave you for the App")
    })
}

pub(super) fn create_jwt(id: &str, key: &RsaKeyPair) -> SecretString {
    // Backdated by 60 seconds, as GitHub recommends, to allow for clock drift.
    let issued_at = Utc::now().timestamp() - 60;
    let parts =
        [json!({ "alg": "RS256", "typ": "JWT" }), json!({ "iat": issued_at, "exp": issued_at + 540, "iss": id })];
    let signing_input = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), signing_input.as_bytes(), &mut signature)
        .expect("the buffer has the key's size");
    format!("{signing_input}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into()
}

impl GitHub {
    /// Returns a token that is valid for at least 30 minutes.
    pub fn get_token(&self) -> Result<SecretString> {
        match &self.credentials {
            Credentials::Token(token) => Ok(token.clone()),
            Credentials::None => Err(Error::NoCredentials(
                "there is no GitHub token; set GH_TOKEN, run `gh auth login`, or for a scheduler put it in LOOP_HOME/env".into(),
            )),
            Credentials::App { id, key, cached_token } => {
                let unexpired = cached_token.take().filter(|(_, issued_at)| Utc::now() - *issued_at < TOKEN_CACHE_TTL);
                let (token, issued_at) = unexpired.map_or_else(|| Ok((self.create_installation_token(&create_jwt(id, key))?, Utc::now())), Ok)?;
                cached_token.replace(Some((token.clone(), issued_at)));
                Ok(token)
            }
        }
    }

    /// Returns true if `request` carries an installation token that this process has just created.
    pub(super) fn has_new_token(&self, request: &Request<String>) -> bool {
        let Credentials::App { cached_token, .. } = &self.credentials else { return false };
        let authorization = header_value(request.headers(), header::AUTHORIZATION.as_str()).unwrap_or_default();
        cached_token.borrow().as_ref().is_some_and(|(token, issued_at)| {
            authorization.ends_with(token.expose_secret()) && Utc::now() - *issued_at <= NEW_TOKEN_AGE
        })
    }

    /// Follows the redirect of a renamed repository, whose new name GraphQL cannot report without a token. `jwt` is
    /// sent only to this server's API.
    fn fetch_installation<T: DeserializeOwned>(&self, jwt: &SecretString) -> Result<T> {
        let response =
            self.send_request(build_request(Some(jwt), Method::GET, &self.repo_url("installation"), None)?)?;
        if !response.status().is_redirection() {
            return parse_json(response.body());
        }
        match header_value(response.headers(), header::LOCATION.as_str()) {
            Some(location) if location.starts_with(&self.url("")) => {
                self.send_json_with_token(jwt, Method::GET, location, None)
            }
            _ => Err(Error::NoCredentials(format!(
                "the App's installation on {} redirects outside {}; check the repository's name and GITHUB_API_URL",
                self.repo(),
                self.endpoint.rest
            ))),
        }
    }

    fn create_installation_token(&self, jwt: &SecretString) -> Result<SecretString> {
        #[derive(Deserialize)]
        struct Installation {
            id: u64,
        }
        #[derive(Deserialize)]
        struct TokenResponse {
            token: String,
        }
        let Installation { id } = self.fetch_installation(jwt).map_err(|error| match error {
            Error::Client(404, _) => Error::NoCredentials(format!("the App is not installed on {}", self.repo())),
            Error::Client(401, message) => Error::NoCredentials(format!(
                "GitHub refuses the App ({message}); check LOOP_APP_ID, LOOP_APP_PRIVATE_KEY and this machine's clock"
            )),
            error => error,
        })?;
        let url = self.url(&format!("app/installations/{id}/access_tokens"));
        // A token whose response was lost expires unused.
        let TokenResponse { token } =
            self.retry_idempotent(|| self.send_json_with_token(jwt, Method::POST, &url, Some(&json!({}))))?;
        register_secret(&token);
        Ok(token.into())
    }
}
