//! The migration of state.json from version 1 to version 2.

use loop_tick::domain::model::versioned::{self, DecodeError, Versioned};
use serde::Deserialize;

use crate::support::tick_fixture::TickFixture;

/// Reads the version as release 0.1.0 does.
#[derive(Debug, PartialEq, Deserialize)]
struct ReleasedState {
    version: u32,
}

impl Versioned for ReleasedState {
    const FORMAT_VERSION: u32 = 1;

    fn version(&self) -> u32 {
        self.version
    }
}

fn create_version_1_fixture() -> TickFixture {
    let fixture = TickFixture::new("");
    fixture.write_state(Some(&fixture.get_state().to_json().replace("\"version\":2", "\"version\":1")));
    fixture.take_request_log();
    fixture
}

#[test]
fn idle_tick_on_version_1_is_one_request_and_no_write() {
    let fixture = create_version_1_fixture();

    assert_eq!(fixture.run_tick(), "idle");

    assert_eq!(fixture.take_request_names(), ["RepoSnapshot"]);
    assert_eq!(fixture.get_state_json()["version"], 1);
}

#[test]
fn first_write_produces_a_state_that_release_0_1_refuses() {
    let fixture = create_version_1_fixture();
    fixture.queue_issues(1);

    assert_eq!(fixture.run_tick(), "advance 42");

    let result = versioned::decode::<ReleasedState>(fixture.get_state_json().to_string().as_bytes());
    assert_eq!(result, Err(DecodeError::NewerVersion { found: 2, supported: 1 }));
}
