//! Generates secret-shaped text, so that the repository stores none.

/// Returns the same random letters and digits for each `length`.
pub fn generate_token_body(length: usize) -> String {
    let mut generator = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| generator.alphanumeric()).collect()
}

pub fn generate_api_key() -> String {
    format!("sk-ant-api03-{}", generate_token_body(95))
}

pub fn generate_private_key(label: &str) -> String {
    format!(
        "-----BEGIN {label}-----\n{}\n{}\n-----END {label}-----\n",
        generate_token_body(64),
        generate_token_body(20)
    )
}
