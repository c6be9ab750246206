//! `loop doctor`.

mod doctor;
mod tick_account;
