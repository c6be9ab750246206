//! The file tools of the real agents can read `LOOP_ATTACHMENTS`.

use serde_json::json;

use super::{build_bash_turn, build_text_turn};
use crate::support::{assertions::assert_contains, claude, codex, host::TestHost, simulator_fixture::SimulatorFixture};

/// A PNG with one red pixel.
const IMAGE_BASE64: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
/// A scripted model cannot read the directory's path from its prompt.
const CREATE_LINK: &str = r#"ln -s "$LOOP_ATTACHMENTS/image-1.png" link.png"#;

fn run_job_with_image(host: TestHost, config: &str) {
    let fixture = SimulatorFixture::from_host(host, config);
    let attachment = fixture.call_control_api("attachment", json!({ "name": "a.png", "base64": IMAGE_BASE64 }));
    fixture.add_comment("maintainer", 1, &format!("![a]({})", attachment["url"].as_str().unwrap()));
    assert_eq!(fixture.run_full_tick(), "action=advance issue=1");
}

fn assert_claude_receives_image(config: &str) {
    let read_turn = json!({"tools": [{"name": "Read", "input": {"file_path": "link.png"}}], "limits": {"5h": 0.1}});
    let turns = [build_bash_turn(CREATE_LINK, 0.1), read_turn, build_text_turn("Done.", 0.1)];
    claude::with_claude(json!({"side": build_text_turn("ok", 0.1), "turns": turns}), |host| {
        run_job_with_image(host, config);
        assert_contains(json!(claude::read_model_requests()).to_string(), r#""media_type":"image/png""#);
    });
}

#[test]
fn confined_claude_reads_attached_image() {
    assert_claude_receives_image("");
}

#[test]
fn unconfined_claude_reads_attached_image() {
    assert_claude_receives_image("[sandbox]\nenabled = false");
}

#[test]
fn codex_views_attached_image() {
    let input = "image((await tools.view_image({path: 'link.png'})).image_url)";
    let turns = [
        json!({"commands": [CREATE_LINK]}),
        json!({"tools": [{"name": "exec", "input": input}]}),
        json!({"text": "Done."}),
    ];
    codex::with_codex(json!({"limits": {"primary": 10, "secondary": 5}, "turns": turns}), |host| {
        run_job_with_image(host, codex::CODEX_AGENT_TABLE);
        assert_contains(codex::read_model_requests().pop().unwrap(), "data:image/png;base64");
    });
}
