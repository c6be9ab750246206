//! Random actions of users with write access, readers, bots and CI.

use std::rc::Rc;

use crate::{
    ci::UNSIGNED_TITLE,
    github::{BOT, FakeItem, LOOP_LOGIN, Mergeability, OWNER, READER, WRITER},
    jobs::{ALREADY_FIXED_TITLE, ALWAYS_FAILING_TITLE},
    process::SimulatedProcess,
    simulation::Simulation,
};
use loop_tick::domain::{
    issues::state::EscalationReason,
    model::{IssueNumber, ItemNumber},
};

const MAX_OPEN_ISSUES: usize = 8;

impl Simulation {
    pub fn arm(self: &Rc<Self>) {
        self.log_step("a writer arms the loop");
        let process = SimulatedProcess::start(self, 0);
        process.may_arm.set(true);
        process.run(|tick| tick.arm(self.config.budget.stop_after_days.to_time_delta()));
    }

    /// Returns the open pull requests if `is_pr`, else the open issues other than tracking issues.
    pub fn list_open_items(&self, is_pr: bool) -> Vec<u64> {
        let is_match =
            |item: &&FakeItem| item.is_open() && item.pull_request.is_some() == is_pr && !item.has_label("backlog");
        self.github.repo().items.values().filter(is_match).map(|item| item.number).collect()
    }

    pub fn pick_open_item(&self, is_pr: bool) -> Option<u64> {
        Some(self.list_open_items(is_pr))
            .filter(|numbers| !numbers.is_empty())
            .map(|numbers| self.pick_random(&numbers))
    }

    pub fn resolve_issue_number(&self, number: u64) -> u64 {
        let branch =
            self.github.repo().item_mut(number).pull_request.as_ref().map(|pull_request| pull_request.branch.clone());
        branch.map_or(number, |branch| branch["loop/issue-".len()..].split('-').next().unwrap().parse().unwrap())
    }

    pub fn apply_random_user_action(self: &Rc<Self>) {
        match self.random_below(20) {
            0..4 => self.open_random_issue(),
            4..7 => _ = self.pick_open_item(false).map(|issue| self.apply_issue_action(issue)),
            7..13 => _ = self.pick_open_item(true).map(|pr| self.apply_pr_action(pr)),
            13..15 => _ = self.pick_open_item(self.random_one_in(2)).map(|number| self.add_untrusted_comment(number)),
            15..18 => _ = self.pick_open_item(self.random_one_in(2)).map(|number| self.pause_or_resume(number)),
            _ => self.apply_operator_command(),
        }
    }

    fn open_random_issue(&self) {
        let open_issues = self.list_open_items(false);
        if open_issues.len() >= MAX_OPEN_ISSUES {
            return self.close_item(WRITER, self.pick_random(&open_issues));
        }
        let login = self.pick_random(&[WRITER, WRITER, READER]);
        let title = *[ALWAYS_FAILING_TITLE, ALREADY_FIXED_TITLE, UNSIGNED_TITLE]
            .get(self.random_below(10))
            .unwrap_or(&"Improve it");
        let blocker = open_issues.first().filter(|_| self.random_one_in(8));
        let body = format!(
            "{} {}",
            self.generate_text(login),
            blocker.map(|number| format!("Blocked by #{number}")).unwrap_or_default()
        );
        let issue = self.github.open_issue(login, title, &body);
        self.log_step(format_args!("{login} opens #{issue}: {title}, {body}"));
        if self.model().unreadable_issue.is_none() && self.seed.is_multiple_of(5) {
            self.model().unreadable_issue = Some(issue);
        }
        self.add_queue_label(self.pick_random(&[WRITER, WRITER, WRITER, OWNER, login, BOT]), issue);
    }

    /// Text from an untrusted `login` is a unique token, so that it can be traced into prompts.
    fn generate_text(&self, login: &str) -> String {
        if [WRITER, OWNER].contains(&login) {
            "Please.".into()
        } else {
            format!("stranger-{}", self.github.repo().next_id())
        }
    }

    fn add_queue_label(&self, login: &str, issue: u64) {
        self.log_step(format_args!("{login} labels #{issue}"));
        self.github.remove_label(login, issue, "planned");
        self.github.add_label(login, issue, "planned");
        self.set_queued(issue, [WRITER, OWNER].contains(&login));
    }

    fn close_item(&self, login: &str, number: u64) {
        self.log_step(format_args!("{login} closes #{number}"));
        self.github.close_item(login, number);
        self.model().issue_mut(number).repeats.closure_count += 1;
        self.model().issue_mut(number).closed_step = self.step_count.get();
        self.set_queued(number, false);
    }

    fn apply_issue_action(&self, issue: u64) {
        let author = self.github.repo().item_mut(issue).author.clone();
        let action = self.random_below(7);
        self.on_item_changed(issue);
        self.log_step(format_args!("{author} or a writer changes #{issue} ({action})"));
        match action {
            0 => self.github.edit_body(&author, issue, &self.generate_text(&author)),
            1 => self.github.set_title(&author, issue, &self.generate_text(&author)),
            2 => {
                self.close_item(&author, issue);
                self.github.reopen_item(&author, issue);
            }
            _ => self.add_queue_label(WRITER, issue),
        }
        if action < 2 && author == READER {
            self.set_queued(issue, false);
        }
    }

    fn apply_pr_action(&self, pr: u64) {
        let (github, action) = (&self.github, self.random_below(16));
        let pull_request = github.repo().pull_request_mut(pr).clone();
        self.on_item_changed(pr);
        self.log_step(format_args!("a writer acts on #{pr} ({action})"));
        match action {
            0 => github.request_changes(WRITER, pr, "Not like that."),
            1 => drop(github.add_review_thread(WRITER, pr, "src/lib.rs", "Why?")),
            2 => self.add_request(pr),
            3 => drop(github.push_commit(WRITER, &pull_request.branch)),
            4 => github.set_mergeability(
                pr,
                self.pick_random(&[Mergeability::Conflicting, Mergeability::Behind, Mergeability::Unknown]),
            ),
            5 => pull_request.threads.iter().for_each(|thread| github.resolve_thread(&thread.id)),
            6 => {
                github.close_item(WRITER, pr);
                self.on_pr_closed(pr);
                if self.random_one_in(2) {
                    github.delete_branch(WRITER, &pull_request.branch);
                }
            }
            7 => {
                github.merge_pr(WRITER, pr);
                self.on_pr_closed(pr);
            }
            8..11 => {
                github.add_comment(OWNER, pr, "/loop merge");
                self.model().heads.entry(pull_request.head.clone()).or_default().has_merge_command = true;
                self.model().approved_heads.insert(pull_request.head);
            }
            _ => self.approve_pr(pr),
        }
        if action < 3 {
            self.model().issue_mut(self.resolve_issue_number(pr)).feedback_request_count += 1;
        }
    }

    fn add_request(&self, pr: u64) {
        let issue = IssueNumber(self.resolve_issue_number(pr));
        let state = self.github.get_state();
        // A request answers an open question, or one that the running job asks within the same second.
        let escalation = state.items.get(&issue).and_then(|issue_state| issue_state.escalation.as_ref());
        let may_answer = escalation.is_some_and(|escalation| escalation.cause == EscalationReason::Question)
            || state.find_lease_by_issue(issue).is_some();
        self.model().issue_mut(issue.0).renewal_count += u32::from(may_answer);
        self.post_request(OWNER, pr, "add a test");
    }

    /// Posts `text` in one of the forms of a request.
    fn post_request(&self, login: &str, number: u64, text: &str) {
        let is_pr = self.github.repo().item_mut(number).pull_request.is_some();
        let body = match self.random_below(if is_pr { 4 } else { 3 }) {
            0 => format!("/loop {text}"),
            1 => format!("Thanks.\n\n/loop {text}"),
            2 => format!("@{LOOP_LOGIN} @{OWNER} {text}"),
            _ => return drop(self.github.add_review(login, number, "COMMENTED", text)),
        };
        self.github.add_comment(login, number, &body);
    }

    pub fn approve_pr(&self, pr: u64) {
        self.github.approve_pr(WRITER, pr);
        self.on_item_changed(pr);
        let head = self.github.repo().pull_request_mut(pr).head.clone();
        self.model().approved_heads.insert(head);
    }

    fn add_untrusted_comment(&self, number: u64) {
        let login = self.pick_random(&[READER, BOT]);
        let is_pr = self.github.repo().item_mut(number).pull_request.is_some();
        self.log_step(format_args!("{login} comments on #{number}"));
        match self.random_below(if is_pr { 8 } else { 5 }) {
            0 => drop(self.github.add_comment(
                login,
                number,
                self.pick_random(&["/loop retry", "/loop merge", "/loop pause", "Thanks.\n\n/loop retry"]),
            )),
            1 => self.post_request(login, number, &self.generate_text(login)),
            2 => (0..12).for_each(|_| drop(self.github.add_comment(login, number, &self.generate_text(login)))),
            3 => self.github.remove_label(BOT, number, "needs-human"),
            4 => {
                // Post a forged copy of each pending notice.
                for notice in self.github.get_state().outbox.pending {
                    self.github.add_comment(
                        login,
                        number,
                        &format!("{}\n{}", notice.marker(), self.generate_text(login)),
                    );
                }
            }
            5 => self.github.request_changes(login, number, &self.generate_text(login)),
            6 => drop(self.github.add_review_thread(login, number, "src/lib.rs", &self.generate_text(login))),
            _ => self.github.approve_pr(login, number),
        }
    }

    fn pause_or_resume(self: &Rc<Self>, number: u64) {
        self.on_item_changed(number);
        if !self.github.repo().item_mut(number).has_label("needs-human") {
            if self.random_one_in(8) {
                self.log_step(format_args!("a writer pauses #{number}"));
                self.github.add_comment(WRITER, number, "/loop pause");
            }
            return;
        }
        self.log_step(format_args!("a writer resumes #{number}"));
        self.model().issue_mut(self.resolve_issue_number(number)).renewal_count += 1;
        match self.random_below(3) {
            0 => self.github.remove_label(WRITER, number, "needs-human"),
            1 => drop(self.github.add_comment(WRITER, number, "/loop retry")),
            _ => drop(SimulatedProcess::start(self, 0).run(|tick| tick.retry_item(ItemNumber(number)))),
        }
    }

    fn apply_operator_command(self: &Rc<Self>) {
        if !self.github.get_state().arming.is_armed(self.github.now()) || self.random_one_in(30) {
            self.arm();
        } else if self.random_one_in(15) {
            self.log_step("a writer disarms the loop");
            let process = SimulatedProcess::start(self, 0);
            process.may_arm.set(true);
            process.run(|tick| tick.disarm(self.random_one_in(2)));
        } else if self.random_one_in(10) {
            let until = self.github.now() + chrono::TimeDelta::minutes(self.random_below(300) as i64);
            SimulatedProcess::start(self, self.random_below(2)).host.state().braked_until = Some(until);
        }
    }
}
