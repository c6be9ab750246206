//! Makes a job's text safe to post to GitHub.

use crate::{
    context::AppContext,
    domain::model::job::{GateResult, JobResult},
};

/// Removes secrets and this machine's paths from `text`.
pub(super) fn redact_for_publication(context: &AppContext, text: &str) -> String {
    let mut text = context.redactor.redact(text);
    let user_home = context.variables.get("HOME").unwrap_or_default().into();
    let replacements =
        [(context.home.path().to_owned(), "LOOP_HOME"), (context.checkout_root.clone(), "."), (user_home, "~")];
    for (path, placeholder) in replacements.iter().filter(|(path, _)| path.components().count() > 2) {
        text = text.replace(&*path.to_string_lossy(), placeholder);
    }
    text
}

pub(super) fn redact_gate_output(context: &AppContext, gates: &mut [GateResult]) {
    gates.iter_mut().for_each(|gate| gate.output_tail = redact_for_publication(context, &gate.output_tail));
}

/// Redacts and limits the holds and ignored paths of `result`.
pub(super) fn sanitize_path_lists(result: &mut JobResult, redact: &dyn Fn(&str) -> String) {
    const MAX_LIST_LENGTH: usize = 200;
    // The holds that need a user come first, so that truncation retains them.
    result.holds.sort_by_key(|hold| hold.is_fixable_by_agent);
    result.holds.truncate(MAX_LIST_LENGTH);
    result.ignored_new_paths.truncate(MAX_LIST_LENGTH);
    let hold_texts = result.holds.iter_mut().flat_map(|hold| [&mut hold.path, &mut hold.reason]);
    hold_texts.chain(&mut result.ignored_new_paths).for_each(|text| *text = redact(text));
}
