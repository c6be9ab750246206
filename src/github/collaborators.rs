//! Finds the users with write access among many logins.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::{
    GitHub, Result,
    error::IgnoreStatuses,
    graphql::{MAX_PAGES, page_limit_error},
};

const MAX_PERMISSION_REQUESTS: usize = 20;
const PAGE_SIZE: usize = 100;

#[derive(Deserialize)]
struct Collaborator {
    login: String,
}

impl GitHub {
    /// Checks the first of `logins` individually, because not every token may list the collaborators.
    pub fn filter_writers(&self, logins: &[String]) -> Result<BTreeSet<String>> {
        let (first_logins, other_logins) = logins.split_at(logins.len().min(MAX_PERMISSION_REQUESTS));
        let mut writers = BTreeSet::new();
        if !other_logins.is_empty() {
            let listed_writers = self.list_writers()?;
            writers.extend(other_logins.iter().filter(|login| listed_writers.contains(*login)).cloned());
        }
        for login in first_logins {
            writers.extend(self.has_write_access(login)?.then(|| login.clone()));
        }
        Ok(writers)
    }

    /// Returns whether each of `logins` has write access. The collaborator list, if the token may read it, only rejects.
    pub fn fetch_write_access(&self, logins: BTreeSet<String>) -> Result<Vec<(String, bool)>> {
        let listed_writers = self.list_writers().ignore_statuses(&[403, 404])?;
        let check_login = |login: String| {
            let is_candidate = listed_writers.as_ref().is_none_or(|writers| writers.contains(&login));
            let can_write = is_candidate && self.has_write_access(&login)?;
            Ok((login, can_write))
        };
        logins.into_iter().map(check_login).collect()
    }

    fn list_writers(&self) -> Result<BTreeSet<String>> {
        let mut logins = BTreeSet::new();
        for page in 1..=MAX_PAGES {
            let collaborators: Vec<Collaborator> =
                self.get(&format!("collaborators?permission=push&per_page={PAGE_SIZE}&page={page}"))?;
            let is_last_page = collaborators.len() < PAGE_SIZE;
            logins.extend(collaborators.into_iter().map(|collaborator| collaborator.login));
            if is_last_page {
                return Ok(logins);
            }
        }
        Err(page_limit_error())
    }
}
