//! The file names, variables and filters of user prompt templates.

use super::{
    golden::read_golden_text,
    upgrade_fixture::{expand_placeholders, restore_released_host},
};

const TEMPLATE_NAMES: [&str; 7] = ["advance", "resume", "feedback", "ci-fix", "rebase", "context", "rules"];

#[test]
fn user_templates_render_the_released_prompt() {
    let fixture = restore_released_host();
    let host = &fixture.host;
    for name in TEMPLATE_NAMES {
        host.write_file(
            format!(".github/loop/prompts/{name}.md"),
            read_golden_text(&format!("prompts/templates/{name}.md")),
        );
    }
    host.write_file("../order.json", expand_placeholders(&fixture, &read_golden_text("formats/order.json")));

    fixture.run("loop work --order ../order.json").assert_success();

    // The default of `protected_paths` has gained two patterns.
    let expected = read_golden_text("prompts/rendered.txt").replace("/**']", "/**', '.codex/**', '.mcp.json']");
    assert_eq!(fixture.host.read_scratch_file("prompt"), expected);
}
