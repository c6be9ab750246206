//! Pure parsers, with realistic and random input.

mod protected_paths;
mod secret_formats;
mod task_lists;
