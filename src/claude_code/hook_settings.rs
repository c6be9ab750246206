//! Adds and removes the loop's entries in Claude Code's `settings.json`, preserving all other content.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::os::binaries::HOOK_BINARY_NAME;

/// `PreToolUse` runs the guard. The other events are for overnight runs.
const HOOK_EVENTS: [&str; 4] = ["PreToolUse", "SessionStart", "Stop", "StopFailure"];
pub(super) const HOOK_TIMEOUT_SECONDS: u32 = 30;
/// Without a timer, Claude Code does not run the status line while a subagent works.
pub const REFRESH_INTERVAL_SECONDS: u32 = 2;
const REFRESH_INTERVAL_KEY: &str = "refreshInterval";

pub type ClaudeSettings = Map<String, Value>;

/// If the command of `entry` is `loop-hook <subcommand>` or `loop <subcommand>`, returns its remaining arguments.
fn parse_loop_command(entry: &Value, subcommand: &str) -> Option<Vec<String>> {
    let argv = shlex::split(entry["command"].as_str()?)?;
    let [program, first_argument, arguments @ ..] = argv.as_slice() else { return None };
    let program_name = Path::new(program).file_stem()?.to_str()?;
    ([HOOK_BINARY_NAME, "loop"].contains(&program_name) && first_argument == subcommand).then(|| arguments.to_vec())
}

fn is_loop_hook(entry: &Value) -> bool {
    parse_loop_command(entry, "hook").is_some_and(|arguments| arguments.is_empty())
}

/// Uses a shell command line instead of `args`: older Claude Code versions ignore `args`, run the program alone and
/// block every call.
fn join_command_line<'a>(argv: impl IntoIterator<Item = &'a str>) -> Result<String, String> {
    shlex::try_join(argv).map_err(|error| error.to_string())
}

fn get_group_hooks(group: &mut Value) -> Option<&mut Vec<Value>> {
    group.get_mut("hooks")?.as_array_mut()
}

pub fn has_hook(settings: &ClaudeSettings) -> bool {
    let groups = settings.get("hooks").and_then(|hooks| hooks[HOOK_EVENTS[0]].as_array());
    groups.into_iter().flatten().filter_map(|group| group["hooks"].as_array()).flatten().any(is_loop_hook)
}

/// Returns the user's status line command, whether it is configured directly or chained with `--then`.
pub fn get_user_status_line(settings: &ClaudeSettings) -> Option<String> {
    let entry = settings.get("statusLine")?;
    match parse_loop_command(entry, "statusline").as_deref() {
        None => entry["command"].as_str().filter(|user_command| !user_command.trim().is_empty()).map(String::from),
        Some([flag, user_command]) if flag == "--then" => Some(user_command.clone()),
        Some(_) => None,
    }
}

fn has_loop_status_line(settings: &ClaudeSettings) -> bool {
    settings.get("statusLine").is_some_and(|entry| parse_loop_command(entry, "statusline").is_some())
}

fn is_refreshed_often(entry: &Value) -> bool {
    entry[REFRESH_INTERVAL_KEY]
        .as_f64()
        .is_some_and(|seconds| (1.0..=REFRESH_INTERVAL_SECONDS.into()).contains(&seconds))
}

/// Returns true if the status line is the loop's, and [`add_hooks`] would change its `refreshInterval`.
pub fn is_status_line_outdated(settings: &ClaudeSettings) -> bool {
    has_loop_status_line(settings) && !is_refreshed_often(&settings["statusLine"])
}

/// Returns the status line's `refreshInterval`, unless [`add_hooks`] may have set it.
pub fn get_user_refresh_interval(settings: &ClaudeSettings) -> Option<Value> {
    let interval = settings.get("statusLine")?.get(REFRESH_INTERVAL_KEY)?;
    (!has_loop_status_line(settings) || *interval != REFRESH_INTERVAL_SECONDS).then(|| interval.clone())
}

/// Adds the entries, or updates them to use `program`. The status line runs `chained_command`, if given.
pub fn add_hooks(settings: &mut ClaudeSettings, program: &str, chained_command: Option<&str>) -> Result<(), String> {
    let hook_command = join_command_line([program, "hook"])?;
    let events = settings.entry("hooks").or_insert(json!({})).as_object_mut().ok_or("hooks is not an object")?;
    for event in HOOK_EVENTS {
        let groups = events.entry(event).or_insert(json!([])).as_array_mut();
        let groups = groups.ok_or_else(|| format!("hooks.{event} is not a list"))?;
        match groups.iter_mut().filter_map(get_group_hooks).flatten().find(|entry| is_loop_hook(entry)) {
            Some(entry) => entry["command"] = hook_command.as_str().into(),
            None => groups.push(
                json!({ "hooks": [{ "type": "command", "command": hook_command, "timeout": HOOK_TIMEOUT_SECONDS }] }),
            ),
        }
    }
    let status_line_command = join_command_line(
        [program, "statusline"]
            .into_iter()
            .chain(chained_command.into_iter().flat_map(|user_command| ["--then", user_command])),
    )?;
    let needs_interval = !settings.get("statusLine").is_some_and(is_refreshed_often);
    let entry =
        settings.entry("statusLine").or_insert(json!({})).as_object_mut().ok_or("statusLine is not an object")?;
    entry.insert("type".into(), "command".into());
    entry.insert("command".into(), status_line_command.into());
    if needs_interval {
        entry.insert(REFRESH_INTERVAL_KEY.into(), REFRESH_INTERVAL_SECONDS.into());
    }
    Ok(())
}

/// Removes the entries and any lists that become empty. `replaced_command` and `replaced_interval` are the values of
/// the status line that installation replaced.
pub fn remove_hooks(settings: &mut ClaudeSettings, replaced_command: Option<String>, replaced_interval: Option<Value>) {
    if let Some(events) = settings.get_mut("hooks").and_then(Value::as_object_mut) {
        let had_events = !events.is_empty();
        events.retain(|_, groups| groups.as_array_mut().is_none_or(|groups| retain_entries(groups, retain_group)));
        if had_events && events.is_empty() {
            settings.shift_remove("hooks");
        }
    }
    if !has_loop_status_line(settings) {
        return;
    }
    let Some(user_command) = get_user_status_line(settings).or(replaced_command) else {
        return drop(settings.shift_remove("statusLine"));
    };
    let user_interval = get_user_refresh_interval(settings).or(replaced_interval);
    let entry = &mut settings["statusLine"];
    entry["command"] = user_command.into();
    match user_interval {
        Some(interval) => entry[REFRESH_INTERVAL_KEY] = interval,
        None => drop(entry.as_object_mut().and_then(|fields| fields.shift_remove(REFRESH_INTERVAL_KEY))),
    }
}

fn retain_group(group: &mut Value) -> bool {
    get_group_hooks(group).is_none_or(|hooks| retain_entries(hooks, |entry| !is_loop_hook(entry)))
}

/// Filters `list` with `predicate`. Returns false if that removed its last element.
fn retain_entries(list: &mut Vec<Value>, predicate: impl FnMut(&mut Value) -> bool) -> bool {
    let was_empty = list.is_empty();
    list.retain_mut(predicate);
    was_empty || !list.is_empty()
}
