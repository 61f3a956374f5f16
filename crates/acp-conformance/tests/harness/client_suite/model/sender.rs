//! The model client's output, and the questions that wait for its user.

use std::io::Write;
use std::process::ChildStdin;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::{Answer, has, slips};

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
        self.send_line(message.to_string());
    }

    pub(super) fn send_line(&self, line: String) {
        let end = if has("crlf") { "\r\n" } else { "\n" };
        let bytes = slips::garbled(line + end);
        self.lock()
            .pipe
            .as_mut()
            .unwrap()
            .write_all(&bytes)
            .unwrap();
    }

    pub(super) fn answer(&self, id: &Value, answer: Answer) {
        self.send(match answer {
            Ok(result) => json!({"id": id, "result": result}),
            Err(code) => json!({"id": id, "error": {"code": code, "message": "Refused"}}),
        });
    }

    /// Answers the questions of one session as cancelled, or with `None` those of all.
    pub(super) fn withdraw_questions(&self, session: Option<&Value>) {
        let mut questions: Vec<_> = self
            .lock()
            .questions
            .extract_if(.., |question| {
                session.is_none_or(|session| question.0 == *session)
            })
            .collect();
        if has("withdraw-only-one") && questions.len() > 1 {
            questions.remove(1);
        }
        questions.retain(|question| !has("keep-forms-open") || question.2["action"].is_null());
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
        if has("leave-after-cancel") {
            let cancel = json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": session}});
            let mut outbox = output.lock();
            writeln!(outbox.pipe.as_mut().unwrap(), "{cancel}").unwrap();
            std::process::exit(130);
        }
        output.send(json!({"method": "session/cancel", "params": {"sessionId": session}}));
        if has("cancel-children") {
            output.send(json!({"method": "session/cancel", "params": {"sessionId": "child-1"}}));
        }
        output.withdraw_questions(Some(&session));
    });
}
