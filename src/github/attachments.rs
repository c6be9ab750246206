//! Downloads attached images, only from GitHub's attachment hosts and the server's own origin.

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderValue, Method, header};
use serde_json::{Value, json};
use url::Url;

use super::{
    GitHub,
    client::{build_request, header_value},
    graphql::query,
    transport::BodyLimit,
};
use crate::domain::{
    model::{IssueNumber, PrNumber},
    text::markdown,
};

const MAX_REDIRECTS: usize = 3;
const PUBLIC_SERVER_ORIGIN: &str = "https://github.com";
/// The origins that serve the attachments of github.com.
const PUBLIC_ATTACHMENT_ORIGINS: [&str; 3] = [
    "https://user-images.githubusercontent.com",
    "https://private-user-images.githubusercontent.com",
    "https://github-production-user-asset-6210df.s3.amazonaws.com",
];

/// Decides which URLs may be requested for the attachments of one server.
pub struct AttachmentPolicy {
    server: url::Origin,
}

impl AttachmentPolicy {
    pub fn new(repository_url: &Url) -> Self {
        Self { server: repository_url.origin() }
    }

    fn is_allowed_origin(&self, url: &Url) -> bool {
        let is_public_attachment_origin = self.server.ascii_serialization() == PUBLIC_SERVER_ORIGIN
            && PUBLIC_ATTACHMENT_ORIGINS.contains(&url.origin().ascii_serialization().as_str());
        url.username().is_empty()
            && url.password().is_none()
            && (url.origin() == self.server || is_public_attachment_origin)
    }

    /// Returns `None` unless `text` is the URL of an attachment. Other paths of the server are excluded, because the
    /// token could read a file of another repository there.
    pub fn parse_url(&self, text: &str) -> Option<Url> {
        let url = Url::parse(text).ok().filter(|url| self.is_allowed_origin(url))?;
        let segments: Vec<_> = url.path_segments()?.collect();
        let is_attachment_path = match segments[..] {
            ["user-attachments", "assets", _] | ["private-user-images", _, _] | ["storage", "user", _, "files", _] => {
                true
            }
            [_owner, _repository, "assets", user_id, _] => user_id.parse::<u64>().is_ok(),
            _ => false,
        };
        let has_encoded_path = url.path().contains('%');
        (url.origin() != self.server || (is_attachment_path && !has_encoded_path)).then_some(url)
    }
}

fn collect_image_urls(node: &Value, urls: &mut Vec<String>) {
    match node {
        Value::String(html) => urls.extend(markdown::list_html_image_urls(html)),
        Value::Array(nodes) => nodes.iter().for_each(|node| collect_image_urls(node, urls)),
        Value::Object(fields) => fields.values().for_each(|node| collect_image_urls(node, urls)),
        _ => {}
    }
}

impl GitHub {
    /// Returns the image URLs in the rendered text of an issue and its pull request, whoever wrote it.
    pub fn fetch_rendered_image_urls(&self, issue: IssueNumber, pr: Option<PrNumber>) -> super::Result<Vec<String>> {
        let repo = &self.endpoint.repo;
        let variables = json!({
            "owner": repo.owner, "name": repo.name, "issue": issue, "hasPull": pr.is_some(), "pull": pr.unwrap_or_default(),
        });
        let mut urls = Vec::new();
        collect_image_urls(&self.run_query(query!("rendered-text"), variables, |_| false)?, &mut urls);
        Ok(urls)
    }

    /// Downloads `url`, which `policy` has parsed. Only the first request has the token, and only if it is for an
    /// unsigned URL of the server's own origin. An error does not contain a URL, which may be signed.
    pub fn download_attachment(&self, policy: &AttachmentPolicy, url: &Url, max_bytes: usize) -> Result<Vec<u8>> {
        let needs_token = url.origin() == policy.server && url.query().is_none();
        let (mut url, mut token) = (url.clone(), needs_token.then(|| self.get_token()).transpose()?);
        for _ in 0..=MAX_REDIRECTS {
            ensure!(policy.is_allowed_origin(&url), "it redirects to a host that is not an attachment host");
            let mut request = build_request(token.take().as_ref(), Method::GET, url.as_str(), None)?;
            request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static("image/*"));
            request.extensions_mut().insert(BodyLimit(max_bytes));
            // Not `send_request`: the rate limit and the clock of these hosts are not those of the API.
            let response = self.send(request)?;
            if !response.status().is_redirection() {
                ensure!(response.status().is_success(), "the server answered {}", response.status());
                ensure!(response.body().len() <= max_bytes, "it exceeds the size limit");
                return Ok(response.into_body());
            }
            let location = header_value(response.headers(), "location").and_then(|location| url.join(location).ok());
            url = location.context("its redirect has no valid location")?;
        }
        bail!("it has more than {MAX_REDIRECTS} redirects")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_accepted(repository_url: &str, url: &str) -> bool {
        AttachmentPolicy::new(&repository_url.parse().unwrap()).parse_url(url).is_some()
    }

    #[test]
    fn only_attachment_urls_are_accepted() {
        for (url, expected) in [
            ("https://github.com/user-attachments/assets/1a", true),
            ("https://GitHub.com:443/acme/widgets/assets/7/1a", true),
            ("https://user-images.githubusercontent.com/7/1a.png", true),
            ("https://private-user-images.githubusercontent.com/7/1a.png?jwt=x", true),
            ("http://github.com/user-attachments/assets/1a", false),
            ("https://github.com:8443/user-attachments/assets/1a", false),
            ("https://github.com.example.com/user-attachments/assets/1a", false),
            ("https://github.com@example.com/user-attachments/assets/1a", false),
            ("https://user@github.com/user-attachments/assets/1a", false),
            ("https://github.com/acme/private/raw/main/a.png", false),
            ("https://github.com/user-attachments/assets/../../acme/private/raw/main/a.png", false),
            ("https://github.com/user-attachments/assets/..%2f..%2facme", false),
            ("https://raw.githubusercontent.com/acme/widgets/main/a.png", false),
            ("https://other-bucket.s3.amazonaws.com/a.png", false),
            ("docs/a.png", false),
        ] {
            assert_eq!(is_accepted("https://github.com/acme/widgets", url), expected, "{url}");
        }
    }

    #[test]
    fn enterprise_server_accepts_only_its_own_origin() {
        let repository_url = "https://git.example.com/acme/widgets";
        assert!(is_accepted(repository_url, "https://git.example.com/storage/user/7/files/1a"));
        assert!(!is_accepted(repository_url, "https://github.com/user-attachments/assets/1a"));
        assert!(!is_accepted(repository_url, "https://user-images.githubusercontent.com/7/1a.png"));
    }
}
