//! Lets the caller of an agent answer each finished turn with another prompt.

use std::{
    sync::{Mutex, mpsc},
    thread,
};

use super::result::AgentResult;

/// Maps a finished turn to the next prompt of the same conversation. `None` ends the conversation.
pub type TurnHandler<'a> = dyn Fn(&AgentResult) -> Option<String> + Sync + 'a;

/// Calls `run_agent` on another thread, and `handle_turn` on this one. A backend ends a turn inside its supervisor's
/// runtime, where no other process can be started.
pub(super) fn run_conversation(
    run_agent: impl FnOnce(&TurnHandler) -> AgentResult + Send,
    mut handle_turn: impl FnMut(AgentResult) -> Option<String>,
) -> AgentResult {
    let span = tracing::Span::current();
    thread::scope(|scope| {
        let (turn_sender, turns) = mpsc::channel();
        let (prompt_sender, prompts) = mpsc::channel();
        let agent_thread = scope.spawn(move || {
            let (_entered_span, prompts) = (span.enter(), Mutex::new(prompts));
            run_agent(&|turn| {
                turn_sender.send(turn.clone()).ok()?;
                prompts.lock().ok()?.recv().ok()?
            })
        });
        for turn in turns {
            if prompt_sender.send(handle_turn(turn)).is_err() {
                break;
            }
        }
        agent_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
