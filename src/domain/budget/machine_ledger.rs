//! The ledger of one machine: today's spending, and the open reservation of every job. Times are the machine's own.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{CostAccount, DailySpending, Limit, MachineUsage, Refusal, Reservation, Spending};
use crate::domain::{
    config::Config,
    model::{LeaseId, RepoName, Time, TimeZone, Usd, versioned::Versioned},
};

/// How long a repository's finished day is kept. Its end bounds the end of the next one.
const FINISHED_DAY_RETENTION: TimeDelta = TimeDelta::days(1);

/// Identifies a repository on this machine: by `owner/name`, or by its git directory if it has no GitHub remote.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RepositoryKey(pub String);

impl From<&RepoName> for RepositoryKey {
    fn from(repo: &RepoName) -> Self {
        Self(repo.to_string().to_lowercase())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobKind {
    /// An issue job. Its lease holds its reservation in the loop state.
    Lease,
    /// A task or council member of an overnight run.
    RunJob,
    /// A task that a Claude Code session executes. It has no cost limit, so it reserves no dollars.
    SessionTask,
}

#[derive(Debug, Clone)]
pub struct JobRequest {
    pub id: LeaseId,
    pub kind: JobKind,
    /// The time after which a job that no process holds is charged its whole reservation.
    pub timeout: TimeDelta,
    /// True if no process holds the job's lock, so that it counts as running until it is settled or times out.
    pub is_detached: bool,
    /// The limit that the job has besides the daily ones.
    pub account: CostAccount,
    /// Today's spending in the loop state, if the caller also stores the reservation there.
    pub shared_day: Option<DailySpending>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct OpenJob {
    id: LeaseId,
    kind: JobKind,
    repository: RepositoryKey,
    /// That of the job's repository, because any process may settle the job.
    timezone: TimeZone,
    reservation: Reservation,
    deadline: Time,
    is_detached: bool,
    /// Whether the repository's loop state counts the job.
    is_shared: bool,
    /// Set by `MachineLedger::advance_to`.
    #[serde(skip)]
    is_running: bool,
}

/// The cost of an overnight job whose reservation may still be open in the loop state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingSettlement {
    pub id: LeaseId,
    pub cost: Option<Usd>,
    /// The loop state then charges the whole reservation by itself.
    expires_at: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct RepositoryRecord {
    total: DailySpending,
    unshared: DailySpending,
    pending_settlements: Vec<PendingSettlement>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MachineLedger {
    version: u32,
    /// Settled cost only, like the days of `repositories`.
    today: DailySpending,
    repositories: BTreeMap<RepositoryKey, RepositoryRecord>,
    jobs: Vec<OpenJob>,
}

impl Versioned for MachineLedger {
    const FORMAT_VERSION: u32 = 1;

    fn version(&self) -> u32 {
        self.version
    }
}

impl Default for MachineLedger {
    fn default() -> Self {
        Self {
            version: Self::FORMAT_VERSION,
            today: DailySpending::default(),
            repositories: BTreeMap::new(),
            jobs: Vec::new(),
        }
    }
}

impl MachineLedger {
    /// Determines which jobs are running, and charges those that can no longer report a cost. Precedes every other call.
    pub fn advance_to(&mut self, now: Time, is_locked: impl Fn(&LeaseId) -> bool) {
        for job in &mut self.jobs {
            job.is_running = if job.is_detached { now < job.deadline } else { is_locked(&job.id) };
        }
        // The next tick may still find the cost of an issue job in its artifact.
        let is_abandoned = |job: &mut OpenJob| !job.is_running && (job.kind != JobKind::Lease || job.deadline <= now);
        let mut abandoned_jobs: Vec<_> = self.jobs.extract_if(.., is_abandoned).collect();
        abandoned_jobs.sort_by_key(|job| job.deadline);
        for job in abandoned_jobs {
            self.charge_job(&job, None, job.deadline.min(now));
        }
        self.repositories.retain(|_, record| {
            record.pending_settlements.retain(|settlement| now < settlement.expires_at);
            now < record.total.ends_at + FINISHED_DAY_RETENTION || !record.pending_settlements.is_empty()
        });
    }

    pub fn compute_usage(&self, repository: &RepositoryKey, timezone: TimeZone, now: Time) -> MachineUsage {
        let sum_reservations = |is_included: &dyn Fn(&OpenJob) -> bool| -> Spending {
            self.jobs.iter().filter(|job| is_included(job)).map(|job| job.reservation.to_spending()).sum()
        };
        let (total, unshared) =
            self.repositories.get(repository).map(|record| (record.total, record.unshared)).unwrap_or_default();
        MachineUsage {
            today: self.today.advance_to(now, timezone).add_spending(sum_reservations(&|_| true)),
            running_count: self.jobs.iter().map(|job| u32::from(job.is_running)).sum(),
            repository: total
                .advance_to(now, timezone)
                .add_spending(sum_reservations(&|job| job.repository == *repository)),
            unshared: unshared.advance_to(now, timezone).spending
                + sum_reservations(&|job| job.repository == *repository && !job.is_shared),
        }
    }

    /// Opens the largest reservation that every limit allows. A job that has one keeps it, and only changes its holder.
    pub fn reserve(
        &mut self,
        repository: &RepositoryKey,
        request: &JobRequest,
        config: &Config,
        now: Time,
    ) -> Result<Reservation, Refusal> {
        let JobRequest { ref id, kind, timeout, is_detached, account, shared_day } = *request;
        if let Some(job) = self.jobs.iter_mut().find(|job| job.id == *id) {
            job.is_detached = is_detached;
            return Ok(job.reservation);
        }
        let timezone = config.budget.timezone;
        let usage = self.compute_usage(repository, timezone, now);
        // The planner has already fitted a lease into the repository's day.
        let daily_limit = config.budget.daily_usd.filter(|_| kind != JobKind::Lease);
        let daily_account = usage.compute_repository_day(shared_day).to_account(Limit::RepositoryDay, daily_limit);
        let reservation = usage.compute_reservation(&[account, daily_account], config)?;
        let reservation = if kind == JobKind::SessionTask { Reservation::default() } else { reservation };
        self.jobs.push(OpenJob {
            id: id.clone(),
            kind,
            repository: repository.clone(),
            timezone,
            reservation,
            deadline: now + timeout,
            is_detached,
            is_shared: kind == JobKind::Lease || shared_day.is_some(),
            is_running: true,
        });
        Ok(reservation)
    }

    /// Charges job `id`, unless it is already settled.
    pub fn settle(&mut self, id: &LeaseId, cost: Option<Usd>, now: Time) {
        let job = self.jobs.extract_if(.., |job| job.id == *id).next();
        job.iter().for_each(|job| self.charge_job(job, cost, now));
    }

    fn charge_job(&mut self, job: &OpenJob, cost: Option<Usd>, ended_at: Time) {
        let charge = job.reservation.settle(cost);
        let charge_day = |day: &mut DailySpending| *day = day.advance_to(ended_at, job.timezone).add_spending(charge);
        let record = self.repositories.entry(job.repository.clone()).or_default();
        charge_day(&mut self.today);
        charge_day(&mut record.total);
        if !job.is_shared {
            charge_day(&mut record.unshared);
        } else if job.kind == JobKind::RunJob {
            record.pending_settlements.push(PendingSettlement { id: job.id.clone(), cost, expires_at: job.deadline });
        }
    }

    pub fn list_job_ids(&self) -> impl Iterator<Item = &LeaseId> {
        self.jobs.iter().map(|job| &job.id)
    }

    /// Lists the open jobs that no process on this machine is working on or publishing.
    pub fn list_unheld_job_ids(&self) -> impl Iterator<Item = &LeaseId> {
        self.jobs.iter().filter(|job| job.is_detached || !job.is_running).map(|job| &job.id)
    }

    pub fn list_pending_settlements(&self, repository: &RepositoryKey) -> &[PendingSettlement] {
        self.repositories.get(repository).map_or(&[], |record| &record.pending_settlements)
    }

    /// Forgets `settlements`, which the loop state now contains.
    pub fn remove_pending_settlements(&mut self, repository: &RepositoryKey, settlements: &[PendingSettlement]) {
        if let Some(record) = self.repositories.get_mut(repository) {
            record.pending_settlements.retain(|settlement| !settlements.contains(settlement));
        }
    }
}
