//! Git over HTTP, and the real git-lfs.

mod lfs;
mod submodules;
