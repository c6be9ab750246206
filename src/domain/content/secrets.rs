//! Finds credentials in the content of a file.

use std::borrow::Cow;

use memchr::memmem;

use crate::domain::text::secret_formats::{self, TokenFormat};

/// In lower or upper case, one of these marks a value as an example.
const PLACEHOLDER_WORDS: [&str; 11] =
    ["example", "sample", "placeholder", "dummy", "redacted", "changeme", "your", "fake", "xxxx", "abcdefg", "1234567"];
/// A random value of 16 or more characters has fewer distinct ones with negligible probability.
const MIN_DISTINCT_CHARS: usize = 7;
/// PEM lines have 64 characters, and OpenSSH's have 70.
const MIN_KEY_LINE_LENGTH: usize = 60;
/// Leaves room for the `Proc-Type`, `DEK-Info` or `Comment` lines that precede the key material.
const MAX_KEY_PREAMBLE_BYTES: usize = 400;
/// The PEM form of an 8192-bit RSA key has about 6,400 bytes.
const MAX_KEY_BYTES: usize = 16 << 10;

/// No `Debug`, because it holds a secret.
pub struct SecretMatch {
    pub name: &'static str,
    /// Identifies the secret, whatever its indentation and line endings.
    pub value: Vec<u8>,
    pub line_number: usize,
}

/// Returns the credentials and the `known_secrets` in `content`, in order, except placeholders.
pub fn find_secrets(content: &[u8], known_secrets: &[String]) -> Vec<SecretMatch> {
    let text = &*narrow_utf16(content);
    let mut matches = Vec::new();
    let match_body =
        |format: &TokenFormat, body: &[u8]| format.match_body(body).filter(|length| !is_placeholder(&body[..*length]));
    let mut offset = 0;
    while let Some((format, range)) = secret_formats::find_token(&text[offset..], match_body) {
        matches.push((offset + range.start, format.name, text[offset..][range.clone()].to_vec()));
        offset += range.end;
    }
    offset = 0;
    while let Some(header) = secret_formats::find_private_key_header(&text[offset..]) {
        let start = offset + header.start;
        offset += header.end;
        matches.extend(extract_key_material(&text[offset..]).map(|value| (start, "a private key", value)));
    }
    for secret in known_secrets {
        let name = "the value of a secret environment variable";
        matches.extend(memmem::find(text, secret.as_bytes()).map(|start| (start, name, secret.clone().into_bytes())));
    }
    matches.sort_by_key(|(start, ..)| *start);
    let (mut line_number, mut previous_start) = (1, 0);
    let add_line_number = |(start, name, value)| {
        line_number += memchr::memchr_iter(b'\n', &text[previous_start..start]).count();
        previous_start = start;
        SecretMatch { name, value, line_number }
    };
    matches.into_iter().map(add_line_number).collect()
}

/// Every format is ASCII, so removing the zero bytes suffices to search UTF-16 text.
fn narrow_utf16(content: &[u8]) -> Cow<'_, [u8]> {
    match content {
        [0xff, 0xfe, text @ ..] | [0xfe, 0xff, text @ ..] => text.iter().copied().filter(|byte| *byte != 0).collect(),
        _ => content.into(),
    }
}

/// Returns `None` if no key follows a header, as in code that parses PEM.
fn extract_key_material(text: &[u8]) -> Option<Vec<u8>> {
    let text = &text[..text.len().min(MAX_KEY_BYTES)];
    let body = &text[..memmem::find(text, b"-----").unwrap_or(text.len())];
    let is_separator = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"+/=".contains(byte);
    let mut runs = body[..body.len().min(MAX_KEY_PREAMBLE_BYTES)].split(is_separator);
    let first_line = runs.find(|run| run.len() >= MIN_KEY_LINE_LENGTH)?;
    (!is_placeholder(first_line)).then(|| body.iter().copied().filter(u8::is_ascii_alphanumeric).collect())
}

fn is_placeholder(value: &[u8]) -> bool {
    let distinct_chars = value.iter().fold(0u128, |set, byte| set | 1 << (byte & 127)).count_ones() as usize;
    let contains = |word: &str| memmem::find(value, word.as_bytes()).is_some();
    distinct_chars < MIN_DISTINCT_CHARS
        || PLACEHOLDER_WORDS.iter().any(|word| contains(word) || contains(&word.to_ascii_uppercase()))
}
