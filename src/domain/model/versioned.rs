//! Decodes the stored formats. Each is a JSON object with a `version` field, and a newer version is never accepted.

use serde::{Deserialize, de::DeserializeOwned};

pub trait Versioned: DeserializeOwned {
    /// The version that this program writes, and the highest that it reads.
    const FORMAT_VERSION: u32;

    fn version(&self) -> u32;
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("it has format version {found}, and this program knows only {supported}")]
    NewerVersion { found: u32, supported: u32 },
    #[error("{0}")]
    Corrupt(String),
}

/// A newer version is reported as such even if its fields do not match `T`. Valid `json` is parsed only once.
pub fn decode<T: Versioned>(json: &[u8]) -> Result<T, DecodeError> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let parsed = serde_json::from_slice::<T>(json);
    let version = match &parsed {
        Ok(value) => Some(value.version()),
        Err(_) => serde_json::from_slice(json).ok().map(|header: Header| header.version),
    };
    match version {
        Some(found) if found > T::FORMAT_VERSION => {
            Err(DecodeError::NewerVersion { found, supported: T::FORMAT_VERSION })
        }
        _ => parsed.map_err(|error| DecodeError::Corrupt(describe_error::<T>(json, &error))),
    }
}

/// Prefixes `error` with the path of the invalid field, if there is one.
fn describe_error<T: DeserializeOwned>(json: &[u8], error: &serde_json::Error) -> String {
    serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json))
        .map_or_else(|error_with_path| error_with_path.to_string(), |_| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Counter {
        version: u32,
        count: u32,
    }

    impl Versioned for Counter {
        const FORMAT_VERSION: u32 = 2;

        fn version(&self) -> u32 {
            self.version
        }
    }

    #[test]
    fn current_and_older_versions_are_decoded() {
        assert_eq!(decode(br#"{"version":2,"count":7}"#), Ok(Counter { version: 2, count: 7 }));
        assert_eq!(decode(br#"{"version":1,"count":7}"#), Ok(Counter { version: 1, count: 7 }));
    }

    #[test]
    fn newer_version_is_rejected_whether_or_not_its_fields_match() {
        for json in [r#"{"version":3,"count":7}"#, r#"{"count":[7],"version":3}"#] {
            assert_eq!(decode::<Counter>(json.as_bytes()), Err(DecodeError::NewerVersion { found: 3, supported: 2 }));
        }
    }

    #[test]
    fn corruption_error_names_the_cause() {
        for (json, expected) in [
            (r#"{"version":2,"count":"7"}"#, "count: invalid type"),
            (r#"{"count":7}"#, "missing field `version`"),
            (r#"{"version":2,"count":7}}"#, "trailing characters"),
        ] {
            let result = decode::<Counter>(json.as_bytes());
            assert!(matches!(&result, Err(DecodeError::Corrupt(reason)) if reason.starts_with(expected)), "{result:?}");
        }
    }
}
