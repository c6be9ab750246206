//! The rules that bound spending, shared by issue jobs, overnight runs and the council.

mod backoff;
mod day;
mod machine_ledger;
mod machine_usage;
mod reservation;
mod spending;
mod worst_case;

pub use backoff::{Backoff, BackoffPolicy};
pub use day::{DailySpending, compute_day_end, compute_next_day_end};
pub use machine_ledger::{JobKind, JobRequest, MachineLedger, PendingSettlement, RepositoryKey};
pub use machine_usage::MachineUsage;
pub use reservation::{CostAccount, Limit, Refusal, Release, Reservation, ReservationPolicy};
pub use spending::{Spending, UNREPORTED_LABEL};
pub use worst_case::{Commitment, DailyBound, TotalWorstCase};
