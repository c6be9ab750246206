//! One entry of the log. A child tick sends these to `loop watch` as JSON lines on stderr.

use serde::{Deserialize, Serialize};

use crate::domain::model::Time;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum LogRecord {
    /// The error that ends the process. `message` may have several lines.
    Error {
        message: String,
        hint: Option<String>,
    },
    Warning {
        message: String,
    },
    Info {
        message: String,
    },
    /// Written only with `--verbose` or `LOOP_LOG`. `target` is the path of the module that logged it.
    Diagnostic {
        timestamp: Time,
        level: String,
        target: String,
        message: String,
    },
}
