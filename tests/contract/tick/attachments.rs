//! Attached images, from the simulator's permanent and signed URLs to `LOOP_ATTACHMENTS`.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::support::{assertions::assert_contains, http_stub::HttpStub, simulator_fixture::SimulatorFixture};

/// Writes the last line of each attachment to `images.txt`.
const SCRIPT: &str = r#"{ echo images:; for file in "$LOOP_ATTACHMENTS"/*; do ! test -f "$file" || tail -n 1 "$file"; done; } > images.txt"#;

fn upload_file(fixture: &SimulatorFixture, content: &[u8]) -> String {
    let body = json!({ "name": "screenshot.png", "base64": BASE64_STANDARD.encode(content) });
    fixture.call_control_api("attachment", body)["url"].as_str().unwrap().to_owned()
}

/// Uploads a file with a PNG signature, `padding_bytes` bytes, and `name` as its last line. Returns its Markdown.
fn upload_image(fixture: &SimulatorFixture, name: &str, padding_bytes: usize) -> String {
    let content = [b"\x89PNG", &vec![0; padding_bytes][..], format!("\n{name}\n").as_bytes()].concat();
    format!("![screenshot]({})", upload_file(fixture, &content))
}

fn run_and_list_images(fixture: &SimulatorFixture) -> Vec<String> {
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
    fixture.read_issue_file(1, "images.txt").lines().skip(1).map(String::from).collect()
}

#[test]
fn images_in_trusted_text_of_private_repository_reach_agent_with_each_token_kind() {
    for token in ["token-loop-bot", "pat-loop-bot"] {
        let mut fixture = SimulatorFixture::with_simulated_agent(SCRIPT, "");
        fixture.call_control_api("repo", json!({ "private": true }));
        fixture.host.set_env("GH_TOKEN", token);
        fixture.call_repo_api("owner", "PATCH issues/1", json!({ "body": upload_image(&fixture, "body", 0) }));
        let url = upload_file(&fixture, b"GIF89a\ncomment\n");
        fixture.add_comment("maintainer", 1, &format!("<img width=\"90\" alt=\"Image\" src=\"{url}\" />"));
        assert_eq!(run_and_list_images(&fixture), ["body", "comment"], "{token}");
        assert_contains(fixture.host.read_scratch_file("prompt"), "image-2.gif");
    }
}

#[test]
fn image_in_review_thread_reaches_feedback_job() {
    let mut fixture = SimulatorFixture::with_simulated_agent(SCRIPT, "");
    fixture.call_control_api("repo", json!({ "private": true }));
    fixture.host.set_env("GH_TOKEN", "pat-loop-bot");
    assert_eq!(run_and_list_images(&fixture), [""; 0]);
    let comment = json!({ "path": "images.txt", "line": 1, "body": upload_image(&fixture, "thread", 0) });
    fixture.call_repo_api("maintainer", "POST pulls/2/reviews", json!({ "event": "COMMENT", "comments": [comment] }));
    assert_eq!(fixture.run_full_tick(), "action=feedback pr=2");
    assert_eq!(fixture.read_issue_file(1, "images.txt"), "images:\nthread");
}

#[test]
fn untrusted_hidden_and_external_images_are_not_requested() {
    let (fixture, other_host) = (SimulatorFixture::with_simulated_agent(SCRIPT, ""), HttpStub::start(200));
    fixture.add_comment("outsider", 1, &upload_image(&fixture, "outsider", 0));
    let image = upload_image(&fixture, "hidden", 0);
    let external_image = format!("![a]({}/user-attachments/assets/1)", other_host.get_url());
    fixture.add_comment("maintainer", 1, &format!("See `{image}` <!-- {image} --> {external_image}"));
    assert_eq!(run_and_list_images(&fixture), [""; 0]);
    assert!(other_host.list_requests().is_empty());
    assert!(!fixture.take_request_log().iter().any(|request| request["api"] == "web"));
}

#[test]
fn images_beyond_count_limit_are_omitted_and_reported() {
    let fixture = SimulatorFixture::with_simulated_agent(SCRIPT, "");
    let images: Vec<_> = (0..11).map(|index| upload_image(&fixture, &index.to_string(), 0)).collect();
    fixture.add_comment("maintainer", 1, &images.join("\n"));
    let names = run_and_list_images(&fixture);
    assert_eq!((names.len(), names.contains(&"10".into())), (10, false));
    assert_contains(fixture.host.read_scratch_file("prompt"), "a job gets at most 10 images");
}

#[test]
fn oversized_and_non_image_files_are_omitted_and_reported() {
    let fixture = SimulatorFixture::with_simulated_agent(SCRIPT, "");
    let images = [("first", 6 << 20), ("second", 6 << 20), ("third", 0)];
    let images = images.map(|(name, padding_bytes)| upload_image(&fixture, name, padding_bytes)).join("\n");
    fixture.add_comment("maintainer", 1, &format!("{images}\n![a]({})", upload_file(&fixture, b"<html>\n")));
    assert_eq!(run_and_list_images(&fixture), ["first", "third"]);
    let prompt = fixture.host.read_scratch_file("prompt");
    assert_contains(&prompt, "it exceeds the size limit");
    assert_contains(&prompt, "it is not a PNG, JPEG, GIF or WebP image");
}

#[test]
fn image_in_parent_issue_reaches_job_of_sub_issue() {
    let mut fixture = SimulatorFixture::with_simulated_agent(SCRIPT, "");
    fixture.call_control_api("repo", json!({ "private": true }));
    fixture.host.set_env("GH_TOKEN", "pat-loop-bot");
    fixture.queue_issue("Redesign the page", &upload_image(&fixture, "parent", 0));
    let issue = fixture.call_repo_api("owner", "GET issues/1", serde_json::Value::Null);
    fixture.call_repo_api("owner", "POST issues/2/sub_issues", json!({ "sub_issue_id": issue["id"] }));
    assert_eq!(run_and_list_images(&fixture), ["parent"]);
}
