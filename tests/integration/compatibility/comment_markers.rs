//! The `<!-- loop-tick:KEY -->` markers in posted comments.

use std::collections::BTreeMap;

use loop_tick::domain::issues::{outbox::Outbox, state::RepoState};
use serde_json::Value;

use super::{
    golden::{load_golden, read_golden_text},
    upgrade_fixture::{ESCALATED_ISSUE, restore_released_host},
};
use crate::support::{
    cli_fixture::CliFixture,
    github::{LOOP_LOGIN, OWNER},
};

#[test]
fn every_effect_gets_the_released_marker() {
    let released_outbox = load_golden::<RepoState>("formats/state.json").outbox;
    let mut outbox = Outbox::default();
    for notice in released_outbox.pending {
        outbox.enqueue(notice.effect, notice.enqueued_at);
    }

    let markers: Vec<_> = outbox.pending.iter().map(|notice| notice.marker()).collect();

    assert_eq!(markers, read_golden_text("comments/markers.txt").lines().collect::<Vec<_>>());
}

#[test]
fn comment_posted_before_the_upgrade_is_not_posted_again() {
    let fixture = restore_released_host();
    fixture.write_state(Some(&read_golden_text("comments/state-with-claimed-comment.json")));
    assert_ne!(fixture.get_state_json()["outbox"]["pending"][0], Value::Null);

    fixture.run("loop-tick --no-dispatch").assert_success();

    assert_eq!(fixture.get_item(ESCALATED_ISSUE).comments().len(), 1);
    assert_eq!(fixture.get_state_json()["outbox"]["pending"][0], Value::Null);
}

#[test]
fn released_comments_are_quoted_in_the_next_order() {
    for (event, body) in load_golden::<BTreeMap<String, String>>("comments/bodies.json") {
        let world = CliFixture::with_queued_issue("");
        world.add_comment(LOOP_LOGIN, 42, &body);
        world.add_comment(OWNER, 42, "Use the second option.");

        world.run("loop-tick --no-dispatch --orders out").assert_success();

        let order_file = std::fs::read(world.host.project_directory().join("out/42.json")).unwrap();
        let order = serde_json::from_slice::<Value>(&order_file).unwrap()["order"].take();
        let texts: Vec<_> = order["discussion"].as_array().unwrap().iter().map(|comment| &comment["text"]).collect();
        assert_eq!(texts, [body.split_once("-->").unwrap().1.trim(), "Use the second option."], "event {event}");
    }
}
