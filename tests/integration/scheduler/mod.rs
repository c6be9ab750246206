//! `loop schedule`: cron, systemd, launchd and GitHub Actions.

mod actions_workflows;
mod schedule;
