//! Stop requests that are not yet in the loop state. Each is a marker file, so concurrent commands need no lock.

use std::{fs, path::PathBuf};

use anyhow::Result;

use super::repo_cache::RepoCache;
use crate::{domain::model::ItemNumber, os::files};

const DISARM_FILE: &str = "disarm";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopRequest {
    /// `loop disarm --now`.
    Disarm,
    /// `loop stop N`.
    Item(ItemNumber),
}

pub struct PendingStops {
    directory: PathBuf,
}

impl PendingStops {
    pub fn new(repo_cache: &RepoCache) -> Self {
        Self { directory: repo_cache.path().join("pending-stops") }
    }

    fn get_path(&self, request: StopRequest) -> PathBuf {
        match request {
            StopRequest::Disarm => self.directory.join(DISARM_FILE),
            StopRequest::Item(number) => self.directory.join(number.to_string()),
        }
    }

    pub fn add_request(&self, request: StopRequest) -> Result<()> {
        files::try_create_marker(&self.get_path(request)).map(drop)
    }

    pub fn remove_request(&self, request: StopRequest) -> Result<()> {
        files::remove_if_present(&self.get_path(request)).map(drop)
    }

    pub fn list_requests(&self) -> Vec<StopRequest> {
        let parse_request = |entry: fs::DirEntry| match entry.file_name().to_str()? {
            DISARM_FILE => Some(StopRequest::Disarm),
            name => name.parse().ok().map(StopRequest::Item),
        };
        fs::read_dir(&self.directory).into_iter().flatten().flatten().filter_map(parse_request).collect()
    }
}
