//! Decides where a submodule is fetched from, and whether the token goes there.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use url::Url;

#[derive(Debug, PartialEq)]
pub struct Location {
    pub url: String,
    /// True for the superproject's own server, if the agent did not write the URL.
    pub accepts_token: bool,
}

/// Resolves `declared_url` of `.gitmodules` against the superproject's `parent_url`. `is_trusted` is false for a URL
/// that the agent may have written, which must not make the controller read anything that is not public.
pub fn resolve_location(declared_url: &str, parent_url: &str, is_trusted: bool) -> Result<Location> {
    let is_relative = declared_url.starts_with("./") || declared_url.starts_with("../");
    let text = if is_relative { join_relative_url(parent_url, declared_url)? } else { declared_url.to_owned() };
    let is_local_parent = Path::new(parent_url).is_absolute() || parent_url.starts_with("file://");
    if is_relative && is_local_parent && is_trusted {
        return Ok(Location { url: text, accepts_token: false });
    }
    let mut url = parse_network_url(&text).context("its URL is not an HTTP, SSH or git URL")?;
    let parent = parse_network_url(parent_url).filter(|parent| parent.host_str() == url.host_str());
    let is_own_server = match parent {
        // The token replaces an SSH key, which a machine with an HTTP origin may lack.
        Some(mut parent) if is_http(&parent) && !is_http(&url) && url.port().is_none() => {
            parent.set_path(url.path());
            url = parent;
            true
        }
        Some(parent) if is_http(&parent) => parent.origin() == url.origin(),
        Some(_) => url.scheme() == "https" && url.port().is_none(),
        None => false,
    };
    if !is_trusted {
        ensure!(is_own_server, "its URL is neither in .gitmodules of the base branch nor an HTTP URL of this server");
        let _ = (url.set_username(""), url.set_password(None));
    }
    Ok(Location { url: if is_http(&url) { url.into() } else { text }, accepts_token: is_own_server && is_trusted })
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// As in git, each leading `../` removes a component of `parent_url`.
fn join_relative_url(parent_url: &str, relative_url: &str) -> Result<String> {
    let authority_start = parent_url.find("://").map_or(0, |index| index + "://".len());
    let (mut base, mut separator, mut remainder) = (parent_url.trim_end_matches('/'), "/", relative_url);
    while let Some((component @ ("." | ".."), rest)) = remainder.split_once('/') {
        if component == ".." {
            let index = base.rfind('/').or_else(|| base.rfind(':')).filter(|index| *index >= authority_start);
            let index = index.context("its relative URL has too many `../` components")?;
            (separator, base) = (&base[index..=index], &base[..index]);
        }
        remainder = rest;
    }
    Ok(format!("{base}{separator}{remainder}"))
}

/// Accepts `[user@]host:path` too. Rejects local paths, remote helpers such as `ext::`, and hosts that look like options.
fn parse_network_url(text: &str) -> Option<Url> {
    let is_name = |name: &str| {
        !name.starts_with('-')
            && name.chars().all(|character| character.is_alphanumeric() || "._-@".contains(character))
    };
    let (prefix, path) = text.split_once(':').filter(|(prefix, path)| is_name(prefix) && !path.starts_with(':'))?;
    let url =
        if path.starts_with("//") { text.into() } else { format!("ssh://{prefix}/{}", path.trim_start_matches('/')) };
    let url = Url::parse(&url).ok().filter(|url| url.host_str().is_some_and(is_name))?;
    let is_allowed = is_http(&url) || (matches!(url.scheme(), "ssh" | "git") && is_name(url.username()));
    (is_allowed && !text.contains(char::is_control)).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HTTPS_PARENT: &str = "https://github.com/acme/widgets.git";
    const SSH_PARENT: &str = "git@github.com:acme/widgets.git";

    #[test]
    fn trusted_url_gets_token_only_on_own_server() {
        for (declared_url, parent_url, expected_url, accepts_token) in [
            ("../lib.git", HTTPS_PARENT, "https://github.com/acme/lib.git", true),
            ("./../../other/lib", HTTPS_PARENT, "https://github.com/other/lib", true),
            ("git@github.com:acme/lib.git", HTTPS_PARENT, "https://github.com/acme/lib.git", true),
            ("https://github.com/acme/lib", SSH_PARENT, "https://github.com/acme/lib", true),
            ("../../other/lib", SSH_PARENT, "git@github.com:other/lib", false),
            ("../lib.git", "/srv/widgets.git", "/srv/lib.git", false),
            ("http://github.com/acme/lib", HTTPS_PARENT, "http://github.com/acme/lib", false),
            ("https://github.com:444/lib", HTTPS_PARENT, "https://github.com:444/lib", false),
            ("https://github.com@example.com/lib", HTTPS_PARENT, "https://github.com@example.com/lib", false),
            ("git@example.com:lib", HTTPS_PARENT, "git@example.com:lib", false),
        ] {
            let expected = Location { url: expected_url.into(), accepts_token };
            assert_eq!(resolve_location(declared_url, parent_url, true).unwrap(), expected);
        }
    }

    #[test]
    fn url_that_names_program_or_local_path_is_refused() {
        let urls = [
            "ext::true",
            "file:///srv/lib",
            "/srv/lib",
            "lib",
            "-oOption=x:lib",
            "ssh://-oOption/lib",
            "other://host/lib",
        ];
        for url in urls.into_iter().chain(["../../../example.com/lib"]) {
            assert!(resolve_location(url, HTTPS_PARENT, true).is_err(), "{url}");
        }
    }

    #[test]
    fn untrusted_url_is_fetched_only_anonymously_from_own_server() {
        let location = resolve_location("../lib", "https://user:password@github.com/acme/widgets", false).unwrap();
        assert_eq!(location, Location { url: "https://github.com/acme/lib".into(), accepts_token: false });
        for (url, parent_url) in
            [("https://example.com/lib", HTTPS_PARENT), ("../lib", SSH_PARENT), ("../lib", "/srv/widgets")]
        {
            assert!(resolve_location(url, parent_url, false).is_err(), "{url} of {parent_url}");
        }
    }
}
