//! The formats of providers' credentials, which the redactor and the content check share.

use std::ops::{Range, RangeInclusive};

use memchr::memmem;

/// The characters that an alphabet has in addition to ASCII letters and digits.
const ALPHANUMERIC: &[u8] = b"";
const BASE64: &[u8] = b"+/";
const BASE64_URL: &[u8] = b"-_";
const DOTTED: &[u8] = b"-_.";
/// Ends the label of a PEM block that holds a private key. OpenPGP appends " BLOCK".
const PRIVATE_KEY_LABELS: [&[u8]; 2] = [b"PRIVATE KEY-----", b"PRIVATE KEY BLOCK-----"];
const MAX_PEM_HEADER_BYTES: usize = 48;

pub struct TokenFormat {
    /// With its article, for use in a sentence.
    pub name: &'static str,
    pub prefix: &'static str,
    punctuation: &'static [u8],
    /// The number of characters after `prefix`. `None` if the format is too common in test data to block a push.
    body_length: Option<RangeInclusive<usize>>,
    /// The redactor also masks a truncated token, if this many characters follow `prefix`.
    pub min_redacted_length: usize,
}

const fn define_format(
    name: &'static str,
    prefix: &'static str,
    punctuation: &'static [u8],
    body_length: RangeInclusive<usize>,
    min_redacted_length: usize,
) -> TokenFormat {
    TokenFormat { name, prefix, punctuation, body_length: Some(body_length), min_redacted_length }
}

#[rustfmt::skip]
static TOKEN_FORMATS: &[TokenFormat] = &[
    define_format("an Anthropic key", "sk-ant-", BASE64_URL, 40..=255, 8),
    define_format("an OpenAI key", "sk-proj-", BASE64_URL, 40..=255, 20),
    define_format("an OpenAI key", "sk-svcacct-", BASE64_URL, 40..=255, 20),
    define_format("an OpenAI key", "sk-admin-", BASE64_URL, 40..=255, 20),
    define_format("an OpenRouter key", "sk-or-v1-", ALPHANUMERIC, 64..=64, 20),
    define_format("a model provider's key", "sk-", ALPHANUMERIC, 32..=64, 32),
    define_format("a Groq key", "gsk_", ALPHANUMERIC, 52..=52, 52),
    define_format("an xAI key", "xai-", ALPHANUMERIC, 80..=80, 80),
    define_format("a Hugging Face token", "hf_", ALPHANUMERIC, 34..=34, 34),
    define_format("a GitHub token", "ghp_", ALPHANUMERIC, 36..=255, 20),
    define_format("a GitHub token", "gho_", ALPHANUMERIC, 36..=255, 20),
    define_format("a GitHub token", "ghu_", ALPHANUMERIC, 36..=255, 20),
    define_format("a GitHub token", "ghs_", DOTTED, 36..=1024, 20),
    define_format("a GitHub token", "ghr_", ALPHANUMERIC, 36..=255, 20),
    define_format("a GitHub token", "github_pat_", b"_", 82..=255, 20),
    define_format("a GitLab token", "glpat-", DOTTED, 20..=255, 20),
    define_format("an AWS access key", "AKIA", ALPHANUMERIC, 16..=16, 16),
    define_format("an AWS access key", "ASIA", ALPHANUMERIC, 16..=16, 16),
    define_format("an Azure storage key", "AccountKey=", BASE64, 86..=86, 86),
    define_format("a Google API key", "AIza", BASE64_URL, 35..=35, 35),
    define_format("a Google OAuth secret", "GOCSPX-", BASE64_URL, 28..=28, 28),
    define_format("a DigitalOcean token", "dop_v1_", ALPHANUMERIC, 64..=64, 20),
    define_format("a Vault token", "hvs.", BASE64_URL, 90..=255, 90),
    define_format("an age key", "AGE-SECRET-KEY-1", ALPHANUMERIC, 58..=58, 20),
    define_format("a Stripe key", "sk_live_", ALPHANUMERIC, 24..=255, 16),
    define_format("a Stripe key", "rk_live_", ALPHANUMERIC, 24..=255, 16),
    define_format("a Shopify token", "shpat_", ALPHANUMERIC, 32..=32, 32),
    define_format("a SendGrid key", "SG.", DOTTED, 66..=66, 66),
    define_format("a Slack token", "xoxb-", b"-", 40..=255, 10),
    define_format("a Slack token", "xoxp-", b"-", 40..=255, 10),
    define_format("a Slack token", "xapp-", b"-", 60..=255, 60),
    define_format("a Slack webhook", "hooks.slack.com/services/", b"/", 43..=60, 43),
    define_format("an npm token", "npm_", ALPHANUMERIC, 36..=36, 36),
    define_format("a PyPI token", "pypi-", BASE64_URL, 85..=1024, 50),
    define_format("a RubyGems key", "rubygems_", ALPHANUMERIC, 48..=48, 48),
    define_format("a Docker Hub token", "dckr_pat_", BASE64_URL, 27..=64, 27),
    TokenFormat { name: "a JSON web token", prefix: "eyJ", punctuation: DOTTED, body_length: None, min_redacted_length: 60 },
];

/// For each byte, the set of second bytes (modulo 128) with which it starts a prefix. It keeps a scan from comparing
/// every word with the table.
static PREFIX_FILTER: [u128; 256] = {
    let (mut filter, mut index) = ([0; 256], 0);
    while index < TOKEN_FORMATS.len() {
        let prefix = TOKEN_FORMATS[index].prefix.as_bytes();
        filter[prefix[0] as usize] |= 1 << prefix[1];
        index += 1;
    }
    filter
};

impl TokenFormat {
    /// Returns the length of the complete token body at the start of `text`, if there is one.
    pub fn match_body(&self, text: &[u8]) -> Option<usize> {
        let expected_length = self.body_length.as_ref()?;
        let is_in_alphabet = |byte: &&u8| byte.is_ascii_alphanumeric() || self.punctuation.contains(byte);
        let length = text.iter().take(expected_length.end() + 1).take_while(is_in_alphabet).count();
        expected_length.contains(&length).then_some(length)
    }
}

/// Returns the first token of `text` for which `match_body`, given the text after the prefix, returns a length.
pub fn find_token(
    text: &[u8],
    match_body: impl Fn(&TokenFormat, &[u8]) -> Option<usize>,
) -> Option<(&'static TokenFormat, Range<usize>)> {
    for start in 0..text.len().saturating_sub(1) {
        if PREFIX_FILTER[text[start] as usize] >> (text[start + 1] & 127) & 1 == 0 || !is_word_start(&text[..start]) {
            continue;
        }
        for format in TOKEN_FORMATS {
            if let Some(body) = text[start..].strip_prefix(format.prefix.as_bytes())
                && let Some(length) = match_body(format, body)
            {
                return Some((format, start..start + format.prefix.len() + length));
            }
        }
    }
    None
}

/// An escape sequence in a string literal also separates words.
fn is_word_start(preceding_text: &[u8]) -> bool {
    matches!(preceding_text, [.., b'\\', b'n' | b'r' | b't'])
        || !preceding_text.last().is_some_and(u8::is_ascii_alphanumeric)
}

/// Returns the first `-----BEGIN … PRIVATE KEY-----` line of `text`.
pub fn find_private_key_header(text: &[u8]) -> Option<Range<usize>> {
    memmem::find_iter(text, b"-----BEGIN ").find_map(|start| {
        let header = &text[start..text.len().min(start + MAX_PEM_HEADER_BYTES)];
        Some(start..start + find_private_key_label_end(header)?)
    })
}

/// Returns the offset after the first label that ends a private key's header or footer.
pub fn find_private_key_label_end(text: &[u8]) -> Option<usize> {
    memmem::find_iter(text, b"PRIVATE KEY").find_map(|start| {
        PRIVATE_KEY_LABELS.iter().find(|label| text[start..].starts_with(label)).map(|label| start + label.len())
    })
}
