//! The bounded queue between the connection and the stream.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard};
use std::task::{self, Poll, Waker};

use acp_types::v1;
use tokio::sync::{Notify, oneshot};

use crate::sync::lock;
use crate::{Context, Event, QuestionId};

/// The unread events past which updates wait, and so the agent does.
pub(super) const UPDATE_BUDGET: usize = 256 << 10;

/// Questions have more room, so that a flood of updates in one session cannot starve another's.
pub(super) const QUESTION_BUDGET: usize = 2 * UPDATE_BUDGET;

pub(super) enum Question {
    Permission {
        offered: Vec<v1::PermissionOptionId>,
        asker: oneshot::Sender<v1::RequestPermissionResponse>,
    },
    Elicitation {
        schema: Option<Box<v1::ElicitationSchema>>,
        asker: oneshot::Sender<v1::CreateElicitationResponse>,
    },
}

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    room: Notify,
}

#[derive(Default)]
pub(super) struct State {
    events: VecDeque<(Event, usize)>,
    bytes: usize,
    reader: Option<Waker>,
    writer_waits: bool,
    pub(super) questions: HashMap<QuestionId, (Context, Question)>,
    pub(super) questions_asked: u64,
    pub(super) reader_gone: bool,
    writers_gone: bool,
}

impl State {
    pub(super) fn has_room(&self, budget: usize) -> bool {
        self.bytes < budget
    }

    pub(super) fn push(&mut self, event: Event, size: usize) {
        if !self.reader_gone {
            let cost = size + size_of::<Event>();
            self.bytes += cost;
            self.events.push_back((event, cost));
            self.wake_reader();
        }
    }

    fn wake_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}

impl Queue {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Calls `write` once the queue holds less than `budget`.
    pub(super) async fn with_room<T>(
        &self,
        budget: usize,
        write: impl FnOnce(&mut State) -> T,
    ) -> T {
        loop {
            let room = {
                let mut state = self.state();
                if state.has_room(budget) {
                    return write(&mut state);
                }
                state.writer_waits = true;
                self.room.notified()
            };
            room.await;
        }
    }

    pub(super) fn poll_next(&self, cx: &mut task::Context<'_>) -> Poll<Option<Event>> {
        let mut state = self.state();
        let Some(event) = self.pop(&mut state) else {
            if state.writers_gone {
                return Poll::Ready(None);
            }
            state.reader = Some(cx.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(Some(event))
    }

    pub(super) fn pop(&self, state: &mut State) -> Option<Event> {
        let (event, cost) = state.events.pop_front()?;
        state.bytes -= cost;
        if state.writer_waits && state.bytes < QUESTION_BUDGET {
            state.writer_waits = false;
            self.room.notify_waiters();
        }
        Some(event)
    }

    /// Open questions lose their way to an answer, and so are refused.
    pub(super) fn drop_reader(&self) {
        let mut state = self.state();
        state.reader_gone = true;
        state.events = VecDeque::new();
        state.bytes = 0;
        state.questions.clear();
        self.room.notify_waiters();
    }

    pub(super) fn drop_writers(&self) {
        let mut state = self.state();
        state.writers_gone = true;
        state.wake_reader();
    }
}
