//! Passes the product's user-facing log lines to a callback, for ticks that run in process.

use std::{cell::RefCell, fmt, rc::Rc, sync::LazyLock};

use tracing::{Dispatch, Event, Level, Subscriber, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{Layer, layer::Context, prelude::*};

type LogCallback = Rc<dyn Fn(Level, String)>;

thread_local! {
    static CALLBACK: RefCell<Option<LogCallback>> = const { RefCell::new(None) };
}

/// Shared by all threads, because creating a `Dispatch` recomputes the filter of every call site.
static DISPATCH: LazyLock<Dispatch> =
    LazyLock::new(|| tracing_subscriber::registry().with(LevelFilter::INFO).with(CallbackLayer).into());

struct CallbackLayer;

impl<S: Subscriber> Layer<S> for CallbackLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Some(callback) = CALLBACK.with_borrow(Clone::clone) else { return };
        event
            .record(&mut |_: &Field, value: &dyn fmt::Debug| callback(*event.metadata().level(), format!("{value:?}")));
    }
}

/// Runs `operation`, and calls `on_line` for each line that it logs on this thread at `info` level or above.
pub fn capture_log<T>(on_line: impl Fn(Level, String) + 'static, operation: impl FnOnce() -> T) -> T {
    let outer_callback = CALLBACK.replace(Some(Rc::new(on_line)));
    let result = tracing::dispatcher::with_default(&DISPATCH, operation);
    CALLBACK.set(outer_callback);
    result
}
