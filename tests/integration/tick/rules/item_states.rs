//! Detection of closed pull requests.

use super::*;

#[test]
fn pr_state_is_queried_only_when_branch_is_deleted() {
    for is_branch_deleted in [false, true] {
        let fixture = TickFixture::with_open_pr("");
        fixture.close_item(OWNER, 43);
        if is_branch_deleted {
            fixture.delete_branch(OWNER, BRANCH);
        }
        fixture.take_request_log();
        assert_eq!(fixture.on_second_host().run_tick(), "idle");
        assert_eq!(fixture.take_request_names().contains(&"ItemStates".into()), is_branch_deleted);
        assert_eq!(fixture.get_issue_state(42).last_closed_pr.map(|closed_pr| closed_pr.pr.0), Some(43));
    }
}
