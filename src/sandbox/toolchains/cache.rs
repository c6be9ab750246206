//! The directory in which the jobs of one repository keep their downloads.

use std::{
    fs::File,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use ring::digest;

use crate::{
    context::AppContext,
    os::{files, log_error::LogError, prune},
    sandbox::temporary_directory::remove_tree,
};

const UNUSED_CACHE_RETENTION: Duration = Duration::from_secs(30 * 86_400);

/// Returns the cache of the job's repository, or else of the checkout, and removes caches that are no longer used.
pub fn open_cache(context: &AppContext) -> Result<PathBuf> {
    let name = match &context.sandbox_scope.repository {
        Some(repository) => repository.to_string().to_lowercase().replace('/', "+"),
        None => {
            let hash = digest::digest(&digest::SHA256, context.checkout_root.as_os_str().as_encoded_bytes());
            hash.as_ref()[..8].iter().fold("checkout-".to_owned(), |name, byte| format!("{name}{byte:02x}"))
        }
    };
    let parent = context.home.path().join("cache");
    let directory = parent.join(name);
    files::create_directory(&directory)?;
    File::open(&directory).and_then(|file| file.set_modified(SystemTime::now())).or_log("mark a cache as used");
    for unused_cache in prune::list_expired_entries(&parent, UNUSED_CACHE_RETENTION).filter(|path| *path != directory) {
        remove_tree(&unused_cache).or_log("remove an unused cache");
    }
    Ok(directory)
}
