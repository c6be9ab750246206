//! Redacts secrets from text before it is logged, stored or posted.

use std::{cmp::Reverse, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::secret_formats::{self, TokenFormat};

const MASK: &str = "[redacted]";
/// Shorter values, such as "true" or "1", would mask ordinary words.
const MIN_SECRET_BYTES: usize = 8;
const MIN_LONG_SECRET_BYTES: usize = 20;
const SECRET_NAME_PARTS: [&str; 9] =
    ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "KEY", "APIKEY", "CREDENTIALS", "WEBHOOK"];

/// Masks registered secrets and text that matches a credential pattern. Does not implement `Debug`, because it holds
/// secrets.
#[derive(Clone, Default)]
pub struct Redactor {
    /// Sorted by descending length, so that a secret containing another is masked completely.
    secrets: Vec<String>,
}

impl Redactor {
    /// Registers the value of each variable whose name satisfies `is_secret_variable`.
    pub fn new<'a>(variables: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let secrets = variables.into_iter().filter(|(name, _)| is_secret_variable(name));
        secrets.fold(Self::default(), |redactor, (_, value)| redactor.with_secret(value))
    }

    /// Registers each line of `secret`, and the base64 encodings that HTTP and git use for it.
    pub fn with_secret(mut self, secret: &str) -> Self {
        for line in secret.lines().map(str::trim).filter(|line| line.len() >= MIN_SECRET_BYTES) {
            self.secrets.extend([
                line.into(),
                STANDARD.encode(line),
                STANDARD.encode(format!("x-access-token:{line}")),
            ]);
        }
        self.secrets.sort_by_key(|secret| Reverse(secret.len()));
        self
    }

    /// Returns the secrets that are too long to occur in a file by coincidence, unlike a short test password.
    pub fn long_secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets
            .iter()
            .map(String::as_str)
            .filter(|secret| secret.len() >= MIN_LONG_SECRET_BYTES && !secret.starts_with("-----"))
    }

    /// Call this before truncating `text`: a partial secret is not detected.
    pub fn redact(&self, text: &str) -> String {
        let mut text = mask_matches(text, find_private_key);
        for secret in &self.secrets {
            if text.contains(secret) {
                text = text.replace(secret, MASK);
            }
        }
        [find_prefixed_token, find_url_password, find_authorization_value]
            .into_iter()
            .fold(text, |text, find| mask_matches(&text, find))
    }
}

pub fn is_secret_variable(variable: &str) -> bool {
    let name = variable.to_ascii_uppercase();
    // These variables hold the path of a secret or a git configuration entry, not a secret.
    let is_excluded =
        ["_FILE", "_PATH", "_DIR"].iter().any(|suffix| name.ends_with(suffix)) || name.starts_with("GIT_CONFIG");
    !is_excluded && (name.ends_with("PASSWORD") || name.split('_').any(|part| SECRET_NAME_PARTS.contains(&part)))
}

/// Removes the user name and password from each HTTP URL in `text`. A user name alone can be a token.
pub fn strip_url_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let first_part = parts.next().unwrap_or_default().to_owned();
    parts.fold(first_part, |result, part| {
        let authority = part.split(|c: char| c.is_whitespace() || "/\"'<".contains(c)).next().unwrap_or_default();
        let is_http = result.ends_with("http") || result.ends_with("https");
        let host_offset = authority.rfind('@').filter(|_| is_http).map_or(0, |index| index + 1);
        result + "://" + &part[host_offset..]
    })
}

fn mask_matches(mut remaining: &str, find: fn(&str) -> Option<Range<usize>>) -> String {
    let mut result = String::with_capacity(remaining.len());
    while let Some(secret) = find(remaining) {
        result.extend([&remaining[..secret.start], MASK]);
        remaining = &remaining[secret.end..];
    }
    result + remaining
}

fn token_length(text: &[u8]) -> usize {
    let length = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(byte)).count();
    length - text[..length].iter().rev().take_while(|byte| **byte == b'.').count()
}

fn find_prefixed_token(text: &str) -> Option<Range<usize>> {
    let match_body = |format: &TokenFormat, body: &[u8]| {
        Some(token_length(body)).filter(|length| *length >= format.min_redacted_length).max(format.match_body(body))
    };
    secret_formats::find_token(text.as_bytes(), match_body).map(|(_, range)| range)
}

fn find_url_password(text: &str) -> Option<Range<usize>> {
    text.match_indices("://").find_map(|(index, separator)| {
        let start = index + separator.len();
        let authority = text[start..].split(|c: char| c.is_whitespace() || "/\"'".contains(c)).next()?;
        let (user_info, _) = authority.rsplit_once('@')?;
        Some(start + user_info.find(':')? + 1..start + user_info.len())
    })
}

fn find_authorization_value(text: &str) -> Option<Range<usize>> {
    const HEADER: &[u8] = b"authorization";
    text.match_indices(": ").find_map(|(index, separator)| {
        text.as_bytes()[index.checked_sub(HEADER.len())?..index].eq_ignore_ascii_case(HEADER).then_some(())?;
        let value = &text[index + separator.len()..];
        let scheme = ["bearer ", "basic ", "token "]
            .into_iter()
            .find(|scheme| value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))?;
        let start = index + separator.len() + scheme.len();
        let length = text[start..].bytes().take_while(|c| c.is_ascii_alphanumeric() || b"_-.+/=".contains(c)).count();
        (length >= MIN_SECRET_BYTES).then_some(start..start + length)
    })
}

/// The range extends to the end of `text` if the key is truncated.
fn find_private_key(text: &str) -> Option<Range<usize>> {
    let header = secret_formats::find_private_key_header(text.as_bytes())?;
    let footer_end = secret_formats::find_private_key_label_end(&text.as_bytes()[header.end..]);
    Some(header.start..footer_end.map_or(text.len(), |end| header.end + end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redacts_only_secret_variable_values() {
        let variables = [("GH_TOKEN", "token-of-mine\n"), ("PATH", "/usr/local/bin"), ("USE_KEY", "true")];
        let text =
            format!("token-of-mine, {} in /usr/local/bin: true", STANDARD.encode("x-access-token:token-of-mine"));
        assert_eq!(Redactor::new(variables).redact(&text), "[redacted], [redacted] in /usr/local/bin: true");
    }

    #[test]
    fn redacts_unregistered_secrets_by_pattern() {
        let redact = |text: &str| Redactor::default().redact(text);
        assert_eq!(redact(&format!("x=ghp_{}.", "a".repeat(36))), "x=[redacted].");
        assert_eq!(redact("postgres://me:p@ss@db/x"), "postgres://me:[redacted]@db/x");
        assert_eq!(redact("AUTHORIZATION: basic eDp5eHl6enk="), "AUTHORIZATION: basic [redacted]");
        assert_eq!(redact("a -----BEGIN RSA PRIVATE KEY-----\nMII\n-----END RSA PRIVATE KEY----- b"), "a [redacted] b");
    }

    #[test]
    fn preserves_text_without_secrets() {
        let text = "task-list-of-the-things-that-are-left-to-do é ssh://git@host:22/x sk-learn http://a:80/b@c";
        assert_eq!(Redactor::default().redact(text), text);
    }
}
