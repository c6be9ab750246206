//! Notifications.

mod channels;
