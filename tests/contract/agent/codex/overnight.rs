//! A headless overnight run whose worker, reviewers and judge are Codex.

use serde_json::json;

use super::build_script;
use crate::support::{
    codex::{CODEX_AGENT_TABLE, with_codex},
    overnight_fixture::OvernightFixture,
};

#[test]
fn run_finishes_its_task_and_passes_the_council() {
    let finding = json!({"refuted": false, "evidence": "I ran it.", "gaps": []});
    let judgement = json!({"met": true, "summary": "The file exists.", "gaps": []});
    let turns = [
        json!({"match": "# Council judge", "text": judgement.to_string()}),
        json!({"match": "# Council member", "commands": ["rm one; touch reviewer.txt"]}),
        json!({"match": "# Council member", "text": finding.to_string(), "times": 9}),
        json!({"commands": ["echo 1 > one"]}),
        json!({"text": "DONE: wrote one"}),
    ];
    with_codex(build_script(turns), |host| {
        let mut fixture = OvernightFixture::from_host(host);
        fixture.write_machine_config(CODEX_AGENT_TABLE);

        let output = fixture.prepare_run("- [ ] T1 Write one\n", "").run_headless();

        assert_eq!(fixture.get_phase(), "DONE", "{output:?}");
        assert_eq!(fixture.list_branch_files(), "README.md one");
        assert!(fixture.read_report().contains("The file exists."), "{}", fixture.read_report());
    });
}
