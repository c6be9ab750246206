//! Removes credentials from the settings of package managers, and retains their mirrors and proxies.

use regex_lite::{Captures, Regex};

use crate::domain::text::redact::{Redactor, is_secret_variable, strip_url_credentials};

const SECRET_WORDS: [&str; 9] =
    ["token", "passw", "passphrase", "secret", "_auth", "authident", "username", "apikey", "privatekey"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SettingsFormat {
    /// A `key = value` per line.
    Lines,
    Toml,
    MavenXml,
    /// Any key can be a project's credential, so only Gradle's own keys and the proxy are retained.
    GradleProperties,
    /// A user name or a signing key is no credential, but a header or a helper's script can be one.
    GitConfig,
}

fn is_secret_key(key: &str) -> bool {
    let key = key.trim().to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| key.contains(word))
        || key.ends_with("proxyuser")
        || is_secret_variable(&key.replace(|c: char| !c.is_ascii_alphanumeric(), "_").replace("credentials", ""))
}

fn has_token(text: &str) -> bool {
    Redactor::default().redact(text) != text
}

fn is_secret_git_setting(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    ["token", "passw", "smtppass", "secret", "extraheader"].iter().any(|word| line.contains(word)) && line.contains('=')
}

fn filter_lines(text: &str, is_retained_key: impl Fn(&str) -> bool) -> String {
    let is_retained = |line: &&str| {
        let key = line.split('=').next().unwrap_or_default();
        !is_secret_key(key) && !has_token(line) && is_retained_key(key.trim())
    };
    text.split_inclusive('\n').filter(is_retained).collect()
}

fn filter_toml(value: &mut toml::Value) {
    match value {
        toml::Value::Table(table) => {
            table.retain(|key, value| !is_secret_key(key) && !value.as_str().is_some_and(has_token));
            table.iter_mut().for_each(|(_, value)| filter_toml(value));
        }
        toml::Value::Array(values) => values.iter_mut().for_each(filter_toml),
        _ => {}
    }
}

/// Returns `text` itself if it holds no credential. Invalid TOML is returned as an empty file.
pub fn remove_credentials(text: &str, format: SettingsFormat) -> String {
    let text = strip_url_credentials(text);
    match format {
        SettingsFormat::Lines => filter_lines(&text, |_| true),
        SettingsFormat::GradleProperties => filter_lines(&text, |key| {
            key.starts_with("systemProp.http") || (key.starts_with("org.gradle.") && !key.contains(".project."))
        }),
        SettingsFormat::GitConfig => {
            text.split_inclusive('\n').filter(|line| !is_secret_git_setting(line) && !has_token(line)).collect()
        }
        SettingsFormat::Toml => {
            let Ok(original) = toml::from_str(&text).map(toml::Value::Table) else { return String::new() };
            let mut filtered = original.clone();
            filter_toml(&mut filtered);
            // A comment can hold a credential too.
            let is_unchanged = filtered == original && filter_lines(&text, |_| true) == text;
            if is_unchanged { text } else { toml::to_string(&filtered).unwrap_or_default() }
        }
        SettingsFormat::MavenXml => {
            // `localRepository` is no credential, but names a directory that a job cannot write.
            let pattern =
                r"(?s)<!--.*?-->|<servers\b.*</servers\s*>|<([\w.-]+)\s*>(?:[^<]|<!\[CDATA\[.*?\]\]>)*</[\w.-]+\s*>";
            let filter = |captures: &Captures| match captures.get(1).map(|name| name.as_str()) {
                Some(name) if !is_secret_key(name) && !has_token(&captures[0]) && name != "localRepository" => {
                    captures[0].to_owned()
                }
                _ => String::new(),
            };
            Regex::new(pattern).expect("a valid pattern").replace_all(&text, filter).into_owned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{SettingsFormat::*, *};

    #[test]
    fn credentials_are_removed_and_mirrors_are_retained() {
        let cases = [
            (Lines, "registry=https://mirror.test/\r\n//mirror.test:8443/:_authToken=DUMMY\r\n_auth = DUMMY==\n"),
            (
                Lines,
                "[global]\nindex-url = https://user:DUMMY@mirror.test/simple\nextra-index-url = https://DUMMY@a.test\n",
            ),
            (Toml, "# token = 'DUMMY'\n[registries]\na = { index = 'https://mirror.test/', token = 'DUMMY' }\n"),
            (Toml, "[[index]]\nurl = 'https://mirror.test/'\n[env]\nAWS_ACCESS_KEY_ID = '''\nDUMMY'''\n"),
            (
                GradleProperties,
                "systemProp.https.proxyHost=mirror.test\nsystemProp.https.proxyPassword=DUMMY\nnexus=DUMMY",
            ),
            (
                MavenXml,
                "<settings><servers><server><configuration><value>DUMMY</value></configuration></server></servers>\
                 <!-- DUMMY --><mirrors><mirror><url>https://mirror.test/</url></mirror></mirrors>\
                 <gpg.passphrase><![CDATA[<DUMMY>]]></gpg.passphrase><password>DUMMY</password></settings>",
            ),
        ];
        for (format, text) in cases {
            let filtered = remove_credentials(text, format);
            assert!(filtered.contains("mirror.test") && !filtered.contains("DUMMY"), "{filtered}");
        }
    }

    #[test]
    fn file_without_credentials_is_unchanged() {
        let text = "# A mirror\n[registry]\nglobal-credential-providers = ['cargo:token']\n[source.a]\ngit = 'ssh://git@a.test/b'\n";
        assert_eq!(remove_credentials(text, Toml), text);
    }
}
