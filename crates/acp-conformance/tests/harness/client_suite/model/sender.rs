//! The model client's output, and the questions that wait for its user.

use std::io::Write;
use std::process::ChildStdin;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::Answer;

/// What the reader, the waits for terminals and the signal handler share.
#[derive(Default)]
pub(super) struct Outbox {
    pub(super) pipe: Option<ChildStdin>,
    /// Requests that wait for the user: the session, the id, and the answer for a cancel.
    pub(super) questions: Vec<(Value, Value, Value)>,
}

#[derive(Clone, Default)]
pub(super) struct Sender(Arc<Mutex<Outbox>>);

impl Sender {
    pub(super) fn lock(&self) -> MutexGuard<'_, Outbox> {
        self.0.lock().unwrap()
    }

    pub(super) fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.lock()
            .pipe
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .unwrap();
    }

    pub(super) fn answer(&self, id: &Value, answer: Answer) {
        self.send(match answer {
            Ok(result) => json!({"id": id, "result": result}),
            Err(code) => json!({"id": id, "error": {"code": code, "message": "Refused"}}),
        });
    }

    pub(super) fn withdraw_questions(&self, session: &Value) {
        let questions: Vec<_> = self
            .lock()
            .questions
            .extract_if(.., |question| question.0 == *session)
            .collect();
        for (_, id, answer) in questions {
            self.answer(&id, Ok(answer));
        }
    }
}

#[cfg(unix)]
pub(super) fn cancel_on_interrupt(output: Sender, session: Value) {
    let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGINT]).unwrap();
    std::thread::spawn(move || {
        signals.forever().next();
        // The lock is held to the end, so that the reader answers nothing after the cancel.
        if super::has("leave-after-cancel") {
            let cancel = json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}});
            let mut outbox = output.lock();
            writeln!(outbox.pipe.as_mut().unwrap(), "{cancel}").unwrap();
            std::process::exit(130);
        }
        output.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
        output.withdraw_questions(&session);
    });
}
