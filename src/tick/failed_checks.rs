//! Fetches what a ci-fix prompt says about each failed check.

use crate::{
    domain::{
        model::{job::FailedCheck, repo_snapshot::CheckRun},
        text,
    },
    github::{self, CheckAnnotation, GitHub},
};

/// Each costs up to three requests. Further checks get only what the rollup has.
const MAX_DETAILED_CHECKS: usize = 4;
const MAX_FAILED_CHECKS: usize = 30;
const MAX_LOG_TAIL_BYTES: usize = 8000;
const MAX_SUMMARY_CHARS: usize = 4000;
const MAX_URL_CHARS: usize = 500;
/// GitHub Actions logs this at the end of a failed step. Later lines are cleanup output.
const ERROR_MARKER: &str = "##[error]";

pub(super) fn fetch_failed_checks(github: &GitHub, checks: Vec<CheckRun>) -> github::Result<Vec<FailedCheck>> {
    let mut remaining_detail_fetches = MAX_DETAILED_CHECKS;
    let to_failed_check = |check: CheckRun| {
        let CheckRun { name, summary: log_tail, failed_step, url, .. } = check;
        let mut failure = FailedCheck { name, log_tail, failed_step, url, ..FailedCheck::default() };
        if let Some(job_id) = check.job_id.filter(|_| remaining_detail_fetches > 0) {
            remaining_detail_fetches -= 1;
            let output_result = match check.workflow_run_id {
                Some(_) => add_log(github, job_id, &mut failure),
                None => add_output(github, job_id, &mut failure),
            };
            if let Err(error) = propagate_rate_limit(output_result)? {
                failure.log_tail = format!("(The log could not be read: {error}.)");
            }
            failure.annotations = propagate_rate_limit(github.fetch_check_annotations(job_id))?
                .map_or_else(|error| format!("(They could not be read: {error}.)"), format_annotations);
        }
        failure.url = text::truncate_chars(&failure.url, MAX_URL_CHARS);
        Ok(failure)
    };
    checks.into_iter().take(MAX_FAILED_CHECKS).map(to_failed_check).collect()
}

/// Only a rate limit stops the dispatch: a log that is too large to fetch must not block the loop.
fn propagate_rate_limit<T>(result: github::Result<T>) -> github::Result<github::Result<T>> {
    match result {
        Err(error @ github::Error::RateLimited(_)) => Err(error),
        result => Ok(result),
    }
}

fn add_log(github: &GitHub, job_id: u64, failure: &mut FailedCheck) -> github::Result<()> {
    failure.log_tail = github.fetch_job_log(job_id)?.map(|log| extract_failure_log(&log)).unwrap_or_default();
    Ok(())
}

fn add_output(github: &GitHub, check_run_id: u64, failure: &mut FailedCheck) -> github::Result<()> {
    let output = github.fetch_check_output(check_run_id)?;
    (failure.summary, failure.url) = (text::truncate_chars(output.summary.trim(), MAX_SUMMARY_CHARS), output.url);
    Ok(())
}

/// Lists failures before warnings and notices, so that truncation retains them.
fn format_annotations(mut annotations: Vec<CheckAnnotation>) -> String {
    annotations.sort_by_key(|annotation| annotation.annotation_level.as_deref() != Some("failure"));
    text::format_list(annotations.into_iter().map(|CheckAnnotation { path, start_line, annotation_level, message }| {
        let line = start_line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{path}{line}: {}: {}", annotation_level.unwrap_or_default(), message.unwrap_or_default())
    }))
}

/// Returns the tail of `log` up to its last error, without ANSI escapes or line timestamps.
fn extract_failure_log(log: &str) -> String {
    let end = log.rfind(ERROR_MARKER).and_then(|index| Some(index + log[index..].find('\n')?)).unwrap_or(log.len());
    let plain_text = anstream::adapter::strip_str(&log[..end]).to_string();
    let lines = plain_text.lines().map(|line| match line.split_once(' ') {
        Some((timestamp, message)) if chrono::DateTime::parse_from_rfc3339(timestamp).is_ok() => message,
        _ => line,
    });
    text::tail_bytes(&lines.collect::<Vec<_>>().join("\n"), MAX_LOG_TAIL_BYTES).to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn failure_log_ends_at_error_and_omits_timestamps() {
        let log = "2027-01-04T10:00:00.1234567Z \u{1b}[31m1 failed\u{1b}[0m\n2027-01-04T10:00:01Z ##[error]exit 1\nPost job cleanup.\n";
        assert_eq!(super::extract_failure_log(log), "1 failed\n##[error]exit 1");
    }
}
