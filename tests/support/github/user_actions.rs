//! Actions of users and bots. None checks permissions, because issue forms and integrations act on behalf of users
//! without them.

use super::{
    EventKind, FakeEvent, FakeGitHub, FakeItem, FakePullRequest, FakeRepo, FakeReview, Mergeability, OWNER,
    ReviewThread,
};

impl FakeRepo {
    pub(super) fn insert_issue(&mut self, login: &str, title: &str, body: &str) -> u64 {
        let number = self.next_number;
        self.next_number += 1;
        let (title, body, author) = (title.into(), body.into(), login.into());
        self.items
            .insert(number, FakeItem { number, title, body, author, created_at: self.now, ..FakeItem::default() });
        number
    }

    pub(super) fn insert_pr(&mut self, login: &str, title: &str, body: &str, mut pull_request: FakePullRequest) -> u64 {
        let lowercase_body = body.to_lowercase();
        // GitHub ignores closing keywords inside code blocks.
        let mentions = lowercase_body.split("```").step_by(2).flat_map(|prose| prose.split("closes #").skip(1));
        pull_request.closing_issues =
            mentions.filter_map(|suffix| suffix.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()).collect();
        let (number, head) = (self.insert_issue(login, title, body), pull_request.head.clone());
        self.item_mut(number).pull_request = Some(pull_request);
        self.record_event(login, number, EventKind::Pushed(head));
        number
    }

    /// Applies the event and returns its id. A no-op is not added to the timeline.
    #[track_caller]
    pub(super) fn record_event(&mut self, login: &str, number: u64, kind: EventKind) -> String {
        let (id, timestamp) = (format!("E_{}", self.next_id()), self.now);
        let item = self.item_mut(number);
        match &kind {
            EventKind::Labeled(name) if !item.has_label(name) => item.labels.push(name.clone()),
            EventKind::Unlabeled(name) if item.has_label(name) => {
                item.labels.retain(|label| !label.eq_ignore_ascii_case(name))
            }
            EventKind::Closed if item.is_open() => item.closed_at = Some(timestamp),
            EventKind::Reopened if !item.is_open() => item.closed_at = None,
            EventKind::Renamed(title) => item.title = title.clone(),
            EventKind::Comment(_) | EventKind::Pushed(_) | EventKind::RemovedFromMergeQueue => {}
            _ => return id,
        }
        item.events.push(FakeEvent { id: id.clone(), timestamp, actor: login.into(), kind });
        id
    }

    pub(super) fn push_commit(&mut self, login: &str, branch: &str) -> String {
        let head = self.next_oid();
        self.set_branch_head(login, branch, &head);
        head
    }

    pub(super) fn set_branch_head(&mut self, login: &str, branch: &str, head: &str) {
        self.branches.insert(branch.into(), head.into());
        if let Some(number) = self.find_open_pr(branch) {
            let pull_request = self.pull_request_mut(number);
            pull_request.head = head.into();
            if matches!(pull_request.mergeability, Mergeability::Conflicting | Mergeability::Behind) {
                pull_request.mergeability = Mergeability::Clean;
            }
            self.record_event(login, number, EventKind::Pushed(head.into()));
            self.remove_from_merge_queue(login, number);
        }
    }

    fn remove_from_merge_queue(&mut self, login: &str, number: u64) -> bool {
        let was_queued = std::mem::take(&mut self.pull_request_mut(number).is_in_merge_queue);
        if was_queued {
            self.record_event(login, number, EventKind::RemovedFromMergeQueue);
        }
        was_queued
    }

    pub(super) fn merge_pr(&mut self, login: &str, number: u64, method: &str) {
        let pull_request = self.pull_request_mut(number);
        (pull_request.merged_by_and_method, pull_request.is_in_merge_queue) =
            (Some((login.into(), method.into())), false);
        let FakePullRequest { branch, base, closing_issues: closes, is_from_fork, .. } = pull_request.clone();
        self.record_event(login, number, EventKind::Closed);
        self.push_commit(login, &base);
        for issue in closes {
            if base == "main" && self.items.contains_key(&issue) {
                self.record_event(login, issue, EventKind::Closed);
            }
        }
        if self.deletes_merged_branches && !is_from_fork {
            self.delete_branch(login, &branch);
        }
    }

    pub(super) fn delete_branch(&mut self, login: &str, branch: &str) {
        self.branches.remove(branch);
        self.delete_git_branch(branch);
        if let Some(number) = self.find_open_pr(branch) {
            self.record_event(login, number, EventKind::Closed);
        }
    }

    fn add_review(&mut self, login: &str, number: u64, state: &'static str, body: &str) -> String {
        let (id, timestamp) = (format!("R_{}", self.next_id()), self.now);
        let pull_request = self.pull_request_mut(number);
        let commit = pull_request.head.clone();
        pull_request.reviews.push(FakeReview {
            id: id.clone(),
            timestamp,
            author: login.into(),
            state,
            body: body.into(),
            commit,
        });
        id
    }

    /// A thread id has the form `T_<pull request number>_<thread index>`.
    pub(super) fn find_thread_mut(&mut self, id: &str) -> Option<(u64, &mut ReviewThread)> {
        let (number, index) = id.strip_prefix("T_")?.split_once('_')?;
        let number = number.parse().ok()?;
        Some((
            number,
            self.items.get_mut(&number)?.pull_request.as_mut()?.threads.get_mut(index.parse::<usize>().ok()?)?,
        ))
    }

    pub(super) fn reply_to_thread(&mut self, login: &str, thread_id: &str, body: &str) -> Option<()> {
        let number = self.find_thread_mut(thread_id)?.0;
        let (id, timestamp) = (self.add_review(login, number, "COMMENTED", ""), self.now);
        self.find_thread_mut(thread_id)?.1.comments.push(FakeEvent {
            id,
            timestamp,
            actor: login.into(),
            kind: EventKind::Comment(body.into()),
        });
        Some(())
    }
}

impl FakeGitHub {
    pub fn open_issue(&self, login: &str, title: &str, body: &str) -> u64 {
        self.repo().insert_issue(login, title, body)
    }

    /// Opens an issue as the owner and labels it `planned`.
    pub fn queue_issue(&self, title: &str, body: &str) -> u64 {
        let number = self.open_issue(OWNER, title, body);
        self.add_label(OWNER, number, "planned");
        number
    }

    pub fn queue_issues(&self, count: u64) -> Vec<u64> {
        (0..count).map(|_| self.queue_issue("Work", "")).collect()
    }

    pub fn add_label(&self, login: &str, number: u64, label: &str) {
        self.repo().record_event(login, number, EventKind::Labeled(label.into()));
    }

    pub fn remove_label(&self, login: &str, number: u64, label: &str) {
        self.repo().record_event(login, number, EventKind::Unlabeled(label.into()));
    }

    pub fn edit_body(&self, login: &str, number: u64, body: &str) {
        let (now, mut repo) = (self.now(), self.repo());
        repo.item_mut(number).body = body.into();
        repo.item_mut(number).edits.push((login.into(), now));
    }

    pub fn set_title(&self, login: &str, number: u64, title: &str) {
        self.repo().record_event(login, number, EventKind::Renamed(title.into()));
    }

    pub fn close_item(&self, login: &str, number: u64) {
        self.repo().record_event(login, number, EventKind::Closed);
    }

    pub fn reopen_item(&self, login: &str, number: u64) {
        self.repo().record_event(login, number, EventKind::Reopened);
    }

    /// Returns the comment's id.
    pub fn add_comment(&self, login: &str, number: u64, body: &str) -> String {
        self.repo().record_event(login, number, EventKind::Comment(body.into()))
    }

    /// Adds `count` comments that contain no command.
    pub fn add_filler_comments(&self, login: &str, number: u64, count: usize) {
        for _ in 0..count {
            self.add_comment(login, number, "+1");
        }
    }

    pub fn get_reactions(&self, id: &str) -> Vec<String> {
        self.repo()
            .reactions
            .iter()
            .filter(|(subject_id, _)| subject_id == id)
            .map(|(_, content)| content.clone())
            .collect()
    }

    /// Pushes one commit, which also resolves a merge conflict. Creates `branch` if needed. Returns the new head.
    pub fn push_commit(&self, login: &str, branch: &str) -> String {
        self.repo().push_commit(login, branch)
    }

    pub fn delete_branch(&self, login: &str, branch: &str) {
        self.repo().delete_branch(login, branch);
    }

    /// Pushes `branch` and opens a pull request against `main`. "Closes #N" in `body` links issue N.
    pub fn open_pr(&self, login: &str, branch: &str, body: &str) -> u64 {
        let head = self.push_commit(login, branch);
        self.repo().insert_pr(
            login,
            branch,
            body,
            FakePullRequest { branch: branch.into(), base: "main".into(), head, ..FakePullRequest::default() },
        )
    }

    pub fn open_fork_pr(&self, login: &str, branch: &str, body: &str) -> u64 {
        let head = self.repo().next_oid();
        let pull_request = FakePullRequest {
            branch: branch.into(),
            base: "main".into(),
            head,
            is_from_fork: true,
            ..FakePullRequest::default()
        };
        self.repo().insert_pr(login, branch, body, pull_request)
    }

    /// Reviews the current head of `pr`. Returns the review's id.
    pub fn add_review(&self, login: &str, pr: u64, state: &'static str, body: &str) -> String {
        self.repo().add_review(login, pr, state, body)
    }

    pub fn approve_pr(&self, login: &str, pr: u64) {
        self.add_review(login, pr, "APPROVED", "");
    }

    pub fn request_changes(&self, login: &str, pr: u64, body: &str) {
        self.add_review(login, pr, "CHANGES_REQUESTED", body);
    }

    pub fn dismiss_reviews(&self, pr: u64) {
        self.repo().pull_request_mut(pr).reviews.iter_mut().for_each(|review| review.state = "DISMISSED");
    }

    /// Starts a review thread on line 7 of `path`, and returns its id.
    pub fn add_review_thread(&self, login: &str, pr: u64, path: &str, body: &str) -> String {
        let id = format!("T_{pr}_{}", self.repo().pull_request_mut(pr).threads.len());
        let thread = ReviewThread {
            id: id.clone(),
            path: path.into(),
            line: 7,
            is_resolved: false,
            first_comment_edited_at: None,
            comments: vec![],
        };
        self.repo().pull_request_mut(pr).threads.push(thread);
        self.reply_to_thread(login, &id, body);
        id
    }

    pub fn reply_to_thread(&self, login: &str, thread_id: &str, body: &str) {
        self.repo().reply_to_thread(login, thread_id, body).expect("review thread not found");
    }

    pub fn resolve_thread(&self, thread_id: &str) {
        self.repo().find_thread_mut(thread_id).expect("review thread not found").1.is_resolved = true;
    }

    /// With [`super::MERGE_QUEUE_BOT`] as `login`, the queue ejects `pr`. Returns false if it was not in the queue.
    pub fn remove_from_merge_queue(&self, login: &str, pr: u64) -> bool {
        self.repo().remove_from_merge_queue(login, pr)
    }

    pub fn set_mergeability(&self, pr: u64, mergeability: Mergeability) {
        self.repo().pull_request_mut(pr).mergeability = mergeability;
    }

    pub fn set_merge_conflict(&self, pr: u64) {
        self.set_mergeability(pr, Mergeability::Conflicting);
    }

    /// Also closes the linked issues.
    pub fn merge_pr(&self, login: &str, pr: u64) {
        self.repo().merge_pr(login, pr, "squash");
    }

    pub fn rename_repository(&self, name: &str) {
        let former_name = std::mem::replace(&mut self.repo().name, name.into());
        self.repo().former_names.push(former_name);
    }
}
