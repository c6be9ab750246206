//! The agent's replies and questions, as they are posted.

use serde_json::json;

use crate::support::{assertions::assert_contains, cli_fixture::CliFixture, github::WRITER};

#[test]
fn each_reply_is_posted_where_its_request_was_made() {
    let fixture = CliFixture::with_agent("echo hello > a.txt", "");
    assert_eq!(fixture.run_full_tick(), "action=advance issue=42");
    fixture.add_comment(WRITER, 43, "/loop Add a test.");
    for body in ["Rename it.", "Why?", "Unanswered."] {
        fixture.add_review_thread(WRITER, 43, "a.txt", body);
    }
    let result = json!({ "replies": [
        { "id": "thread-2", "text": "For **speed**, @all." },
        { "id": "thread-1", "text": "Renamed." },
        { "id": "comment-1", "text": "Added one." },
    ] });
    fixture.host.set_agent_script(&format!("echo more >> a.txt; echo '{result}' > \"$LOOP_RESULT_FILE\"; echo Done."));
    assert_eq!(fixture.run_full_tick(), "action=feedback pr=43");

    let item = fixture.get_item(43);
    let replies = item.pull_request().threads.iter().map(|thread| thread.comments[1].body().unwrap());
    let replies: Vec<_> = replies.map(|body| body.split_once('\n').unwrap().1).collect();
    assert_eq!(replies[0], "Renamed.");
    assert!(replies[1].starts_with("For **speed**") && !replies[1].contains(" @all"), "{}", replies[1]);
    assert_contains(replies[2], "The loop worked on this in");
    let comment = *item.comments().last().unwrap();
    assert!(comment.contains("Done.\n\nAdded one.") && !comment.contains("Renamed."), "{comment}");
    assert!(!serde_json::to_string(&fixture.get_state()).unwrap().contains("Renamed."));
}

#[test]
fn question_is_posted_as_markdown_with_its_options() {
    for script in [
        r"echo x > a.txt; printf '1. Cache\n2. Trie\n\n`NEEDS-HUMAN:` Which?\n'",
        r#"printf %s '{"status": "needs-human", "body": "1. Cache\n2. Trie\n\nWhich?"}' > "$LOOP_RESULT_FILE""#,
    ] {
        let fixture = CliFixture::with_agent(script, "");
        assert_eq!(fixture.run_full_tick(), "action=advance issue=42");
        let issue = fixture.get_item(42);
        assert_contains(
            issue.comments()[0],
            "\n\n1. Cache\n2. Trie\n\nWhich?\n\nComment `/loop` followed by your answer",
        );
        assert_eq!(fixture.repo().items.len(), 1);
    }
}
