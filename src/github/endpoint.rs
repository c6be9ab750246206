//! Resolves the repository and the API URLs of its server.

use url::{Host, Url};

use crate::{
    domain::model::{RepoName, UserError},
    os::environment::Environment,
};

const ENTERPRISE_API_PATH: &str = "/api/v3";

#[derive(Debug, Clone)]
pub struct Endpoint {
    pub repo: RepoName,
    pub rest: Url,
    pub graphql: Url,
    /// The server was inferred from the checkout's origin alone, and may not be GitHub.
    pub is_inferred: bool,
}

/// A git remote that names a repository on a server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub repo: RepoName,
    /// The server's web address, without credentials.
    pub server: Url,
}

impl Origin {
    pub fn parse(remote: &str) -> Option<Self> {
        let to_ssh_url =
            || remote.split_once(':').map(|(host, path)| format!("ssh://{host}/{}", path.trim_start_matches('/')));
        let url = Url::parse(&if remote.contains("://") { remote.to_owned() } else { to_ssh_url()? }).ok()?;
        let path = url.path().trim_matches('/');
        let repo = path.strip_suffix(".git").unwrap_or(path).parse().ok()?;
        let is_ssh = !url.scheme().starts_with("http");
        let host = url.host_str()?.to_lowercase();
        // An alias from ~/.ssh/config, such as "work" or "github.com-work", is not a host name.
        let is_github = ["github.com", "www.github.com", "ssh.github.com"].contains(&host.as_str())
            || (is_ssh && (!host.contains('.') || host.starts_with("github.com-")));
        let server = match (is_github, is_ssh) {
            (true, _) => "https://github.com".to_owned(),
            (false, true) => format!("https://{host}"),
            (false, false) => url.origin().ascii_serialization(),
        };
        Some(Self { repo, server: server.parse().ok()? })
    }
}

impl Endpoint {
    /// Calls `origin` only for values that `explicit_repo` and `variables` do not set. Returns `None` if no repository
    /// is specified.
    pub fn resolve(
        explicit_repo: Option<&RepoName>,
        variables: &Environment,
        origin: impl Fn() -> Option<Origin>,
    ) -> Result<Option<Self>, UserError> {
        let env_repo =
            variables.get("GITHUB_REPOSITORY").filter(|_| explicit_repo.is_none()).map(str::parse).transpose();
        let env_repo = env_repo.map_err(|error| UserError::new(format!("GITHUB_REPOSITORY: {error}")))?;
        let Some(repo) = explicit_repo.cloned().or(env_repo).or_else(|| Some(origin()?.repo)) else { return Ok(None) };
        let explicit_url = parse_url_variable(variables, "GITHUB_API_URL")?;
        let rest = explicit_url.clone().unwrap_or_else(|| derive_api_url(origin().map(|origin| origin.server)));
        let is_inferred = explicit_url.is_none() && rest.path() == ENTERPRISE_API_PATH && !is_loopback(&rest);
        let graphql = parse_url_variable(variables, "GITHUB_GRAPHQL_URL")?.unwrap_or_else(|| {
            let (mut url, path) = (rest.clone(), rest.path().trim_end_matches('/'));
            url.set_path(&format!("{}/graphql", path.strip_suffix("/v3").unwrap_or(path)));
            url
        });
        Ok(Some(Self { repo, rest, graphql, is_inferred }))
    }

    pub fn is_enterprise_server(&self) -> bool {
        self.rest.path().trim_end_matches('/') == ENTERPRISE_API_PATH
    }

    /// The host name that `gh` uses for the server.
    pub fn host(&self) -> &str {
        let host = self.rest.host_str().unwrap_or_default();
        host.strip_prefix("api.").unwrap_or(host)
    }
}

fn derive_api_url(server: Option<Url>) -> Url {
    let server = server.unwrap_or_else(|| "https://github.com".parse().expect("a constant"));
    match server.host_str() {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}").parse(),
        _ => server.join(ENTERPRISE_API_PATH),
    }
    .expect("made from a valid URL")
}

fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

fn parse_url_variable(variables: &Environment, name: &str) -> Result<Option<Url>, UserError> {
    let parse = |text: &str| {
        let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        url.ok_or_else(|| {
            UserError::new(format!("{name} is not a web address")).with_hint("write it like https://api.github.com")
        })
    };
    variables.get(name).map(parse).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve_to_string(remote: &str, variables: &[(&str, &str)]) -> String {
        let endpoint =
            Endpoint::resolve(None, &variables.iter().copied().collect(), || Origin::parse(remote)).unwrap().unwrap();
        format!("{} {} {}", endpoint.repo, endpoint.rest, endpoint.graphql)
    }

    #[test]
    fn all_github_remote_formats_resolve_to_public_api() {
        for remote in [
            "https://github.com/acme/widgets",
            "https://user:secret@GitHub.com/acme/widgets.git/",
            "git@github.com:acme/widgets.git",
            "ssh://git@ssh.github.com:443/acme/widgets.git",
            "work:acme/widgets",
        ] {
            assert_eq!(
                resolve_to_string(remote, &[]),
                "acme/widgets https://api.github.com/ https://api.github.com/graphql"
            );
        }
    }

    #[test]
    fn enterprise_graphql_url_is_derived_from_rest_url() {
        let expected = "acme/widgets https://git.example.com/api/v3 https://git.example.com/api/graphql";
        assert_eq!(resolve_to_string("git@git.example.com:acme/widgets.git", &[]), expected);
        let variables = [("GITHUB_API_URL", "https://git.example.com/api/v3"), ("GITHUB_REPOSITORY", "acme/widgets")];
        assert_eq!(resolve_to_string("/srv/git/widgets.git", &variables), expected);
    }
}
