//! The secret formats that the content check and the redactor share.

use std::{env, fs};

use loop_tick::domain::{content::find_secrets, text::redact::Redactor};

use crate::support::secrets::{generate_private_key, generate_token_body};

fn list_secret_names(text: impl AsRef<[u8]>) -> Vec<&'static str> {
    find_secrets(text.as_ref(), &[]).iter().map(|secret| secret.name).collect()
}

#[test]
fn tokens_are_found_and_redacted() {
    let formats = [
        ("sk-ant-api03-", 95, "an Anthropic key"),
        ("sk-proj-", 156, "an OpenAI key"),
        ("sk-", 48, "a model provider's key"),
        ("ghp_", 36, "a GitHub token"),
        ("github_pat_", 82, "a GitHub token"),
        ("AKIA", 16, "an AWS access key"),
        ("AccountKey=", 86, "an Azure storage key"),
        ("AIza", 35, "a Google API key"),
        ("hf_", 34, "a Hugging Face token"),
        ("hooks.slack.com/services/T0/B0/", 40, "a Slack webhook"),
    ];
    for (prefix, length, name) in formats {
        let body = generate_token_body(length);
        for text in
            [format!("{prefix}{body}"), format!("é\r\nKEY=\"{prefix}{body}\"\r\n"), format!(r"a\n{prefix}{body}\n")]
        {
            assert_eq!(list_secret_names(&text), [name], "{text}");
            assert!(!Redactor::default().redact(&text).contains(&body[..12]), "{text}");
        }
    }
}

#[test]
fn secret_is_found_in_binary_and_utf16_content() {
    let line = format!("\nKEY=ghp_{}\n", generate_token_body(36));
    let binary = [b"\0\xff", line.as_bytes()].concat();
    let utf16: Vec<u8> = format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [binary, utf16] {
        assert_eq!(find_secrets(&content, &[]).iter().map(|secret| secret.line_number).collect::<Vec<_>>(), [2]);
    }
}

#[test]
fn private_key_is_found_in_pem_and_json() {
    for label in ["RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"] {
        let key = generate_private_key(label);
        for text in [key.clone(), serde_json::json!({ "private_key": key }).to_string()] {
            assert_eq!(list_secret_names(&text), ["a private key"], "{text}");
            assert!(!Redactor::default().redact(&text).contains(&generate_token_body(64)), "{text}");
        }
    }
}

#[test]
fn placeholders_and_similar_text_are_not_secrets() {
    let texts = [
        "ANTHROPIC_API_KEY=your-api-key-here".to_owned(),
        format!("sk-ant-api03-{}", "x".repeat(95)),
        format!("ghp_{}", "0".repeat(36)),
        format!("AKIA{}EXAMPLE", generate_token_body(9)),
        format!("task-{}", generate_token_body(48)),
        format!("AKIA{}", generate_token_body(40)),
        "npm_config_registry hf_hub_download sk-learn".to_owned(),
        "if line == \"-----BEGIN PRIVATE KEY-----\" { parse(line) }".to_owned(),
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----".to_owned(),
        generate_private_key("PUBLIC KEY"),
    ];
    for text in texts {
        assert!(list_secret_names(&text).is_empty(), "{text}");
    }
}

/// Treats each text file below the directories in `PACKAGE_DIRECTORIES` as a change that adds it.
#[test]
#[ignore = "measures the packages that PACKAGE_DIRECTORIES lists; see docs/performance.md"]
fn secret_check_flags_under_one_in_200_package_files() {
    let (mut total_change_count, mut total_hit_count) = (0, 0);
    for directory in env::split_paths(&env::var_os("PACKAGE_DIRECTORIES").expect("PACKAGE_DIRECTORIES is not set")) {
        let (mut change_count, mut hit_count) = (0, 0);
        let entries = ignore::WalkBuilder::new(&directory).standard_filters(false).build().map(Result::unwrap);
        for entry in entries.filter(|entry| entry.file_type().is_some_and(|file_type| file_type.is_file())) {
            let content = fs::read(entry.path()).unwrap();
            // Git's test for a binary file.
            if content[..content.len().min(8000)].contains(&0) {
                continue;
            }
            change_count += 1;
            if let Some(secret) = find_secrets(&content, &[]).first() {
                hit_count += 1;
                println!("  {}:{}: {}", entry.path().display(), secret.line_number, secret.name);
            }
        }
        println!("{}: {hit_count} of {change_count}", directory.display());
        (total_change_count, total_hit_count) = (total_change_count + change_count, total_hit_count + hit_count);
    }
    println!("total: {total_hit_count} of {total_change_count}");
    assert!(total_hit_count * 200 < total_change_count);
}
