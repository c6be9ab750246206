//! The usage record, guard files, caches and schedule entries in `LOOP_HOME`.

use super::golden::assert_round_trip;
use loop_tick::{
    claude_code::GuardFileContents,
    scheduler::ScheduleEntry,
    storage::{
        account::{UsageRecord, UsageSample},
        repo_cache::{CachedMetadata, TickLogEntry},
    },
    tick::Overview,
};

#[test]
fn usage_record_preserves_every_field_and_variant() {
    assert_round_trip::<UsageRecord>("formats/usage.jsonl");
}

#[test]
fn usage_history_preserves_every_field() {
    assert_round_trip::<UsageSample>("upgrade/host/loop-home/account/history.jsonl");
}

#[test]
fn guard_file_preserves_every_field_and_variant() {
    assert_round_trip::<GuardFileContents>("formats/guards.jsonl");
}

#[test]
fn metadata_cache_preserves_every_field_and_stop_reason() {
    assert_round_trip::<CachedMetadata>("formats/notes.jsonl");
}

#[test]
fn overview_cache_preserves_every_field_and_variant() {
    assert_round_trip::<Overview>("formats/overview.json");
}

#[test]
fn tick_log_preserves_every_field() {
    assert_round_trip::<TickLogEntry>("upgrade/host/loop-home/repos/acme/widgets/ticks.jsonl");
}

#[test]
fn schedule_entries_preserve_every_field() {
    for name in ["acme.widgets.cron", "acme.widgets.systemd", "acme.widgets.launchd", "overnight.cron"] {
        assert_round_trip::<ScheduleEntry>(&format!("upgrade/host/loop-home/schedules/loop-tick.{name}.json"));
    }
}
