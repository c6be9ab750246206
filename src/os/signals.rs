//! Converts termination signals into a shutdown request, so that work can be saved before exit.

use std::{
    ffi::c_int,
    sync::{
        Arc, LazyLock, Once,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use tokio_util::sync::CancellationToken;

/// Set inside the signal handler, so it is never later than `SHUTDOWN_TOKEN`.
static SIGNAL_RECEIVED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static SHUTDOWN_TOKEN: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

/// Replaces the default action of the termination signals with a shutdown request. Idempotent.
pub fn install_shutdown_handlers() {
    static INSTALLATION: Once = Once::new();
    INSTALLATION.call_once(|| {
        for signal in list_shutdown_signals() {
            signal_hook::flag::register(signal, Arc::clone(&SIGNAL_RECEIVED)).expect("these signals can be handled");
        }
    });
}

/// Returns true if a termination signal was received. Installs the handlers.
pub fn is_shutdown_requested() -> bool {
    install_shutdown_handlers();
    SIGNAL_RECEIVED.load(Ordering::Relaxed)
}

/// Returns a child of the process-wide token that a termination signal cancels. Installs the handlers.
pub fn create_shutdown_token() -> CancellationToken {
    static LISTENER: Once = Once::new();
    install_shutdown_handlers();
    LISTENER.call_once(spawn_signal_listener);
    propagate_shutdown();
    SHUTDOWN_TOKEN.child_token()
}

/// Cancels the shutdown token if a signal was received, without waiting for the listener thread.
pub fn propagate_shutdown() {
    if SIGNAL_RECEIVED.load(Ordering::Relaxed) {
        SHUTDOWN_TOKEN.cancel();
    }
}

/// SIGHUP is handled only on a terminal. Handling it elsewhere would defeat `nohup`.
#[cfg(unix)]
fn list_shutdown_signals() -> impl Iterator<Item = c_int> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    [SIGINT, SIGTERM].into_iter().chain(std::io::IsTerminal::is_terminal(&std::io::stderr()).then_some(SIGHUP))
}

#[cfg(windows)]
fn list_shutdown_signals() -> impl Iterator<Item = c_int> {
    signal_hook::consts::TERM_SIGNALS.iter().copied()
}

/// Cancelling a token takes a lock, which a signal handler must not do.
#[cfg(unix)]
fn spawn_signal_listener() {
    let mut signals =
        signal_hook::iterator::Signals::new(list_shutdown_signals()).expect("these signals can be handled");
    thread::spawn(move || signals.forever().for_each(|_| SHUTDOWN_TOKEN.cancel()));
}

/// `signal_hook` has no blocking wait on Windows.
#[cfg(windows)]
fn spawn_signal_listener() {
    thread::spawn(|| {
        super::poll::poll_until(std::time::Duration::MAX, || is_shutdown_requested().then(propagate_shutdown))
    });
}
