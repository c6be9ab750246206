//! The progress lines on stderr. Jobs add spinners, and the log hides them while it prints a line.

use std::sync::LazyLock;

use indicatif::MultiProgress;

pub static SPINNERS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
