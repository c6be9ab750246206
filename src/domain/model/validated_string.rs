//! String newtypes that are trimmed and validated on construction.

/// Defines the type `$name`. `$expected` describes the values that `$is_valid` accepts, for the error message.
macro_rules! validated_string {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(pub(super) String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let is_valid: fn(&str) -> bool = $is_valid;
                let text = text.trim();
                if !text.is_empty() && !text.contains(char::is_control) && is_valid(text) {
                    Ok(Self(text.into()))
                } else {
                    Err(format!("expected {}, found {text:?}", $expected))
                }
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}
pub(crate) use validated_string;
