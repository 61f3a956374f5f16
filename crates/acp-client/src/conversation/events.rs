//! What each event means for a conversation.

use std::collections::btree_map::Entry;
use std::mem;

use acp_types::v1;

use super::{Conversation, ConversationChange, LinkState, TerminalItem};
use crate::{Error, Event, Result};

impl Conversation {
    /// Folds in whatever an event means for this conversation, and returns as
    /// [`apply`](Self::apply) does. History that is repeated after a restart is skipped.
    ///
    /// It does not look at the event's agent. A [`Model`](crate::Model) keeps several apart.
    pub fn apply_event(&mut self, event: Event) -> Option<ConversationChange> {
        self.underway.has_events = true;
        match event {
            Event::Update {
                notification,
                replay,
                repeat,
                ..
            } => {
                let (id, update) = (notification.session_id, notification.update);
                return match &mut self.underway.replacement {
                    Some(replacement) => replacement.route(id, update, !replay).and(None),
                    None if repeat && !self.underway.is_replaying => None,
                    None => self.route(id, update, !replay),
                };
            }
            Event::PermissionRequested { request, .. } => {
                return self.route(request.session_id, request.tool_call.into(), true);
            }
            Event::TerminalOutput {
                session_id,
                terminal_id,
                output,
                truncated,
                exit_status,
                ..
            } => {
                let news = TerminalItem {
                    terminal_id,
                    output,
                    truncated,
                    exit_status,
                };
                let item = self.part_mut(&session_id)?.add_output(news);
                return Some(ConversationChange { session_id, item });
            }
            Event::UpdateDropped {
                session_id, reason, ..
            } => {
                let session_id = session_id.unwrap_or_else(|| self.session_id.clone());
                return self.route(session_id, Self::dropped(&reason).into(), true);
            }
            Event::Connected { .. } | Event::LinkUp { .. } => self.link = LinkState::Up,
            Event::LinkDown { reason, .. } => self.link = LinkState::down(reason),
            Event::Disconnected { agent, reason } => {
                self.mark_disconnected();
                // An agent with no name does not report that it is back.
                if agent.is_some() || self.link != LinkState::Up {
                    self.link = LinkState::lost(reason);
                }
            }
            Event::SessionOpened {
                session_id,
                folders,
                reopened,
                saved_id,
                ..
            } => {
                if *saved_id.as_ref().unwrap_or(&session_id) != self.session_id {
                    return None;
                }
                let was_replayed = mem::take(&mut self.underway.was_replayed);
                if let Some(how) = reopened {
                    // A turn that a replay has brought is the only one that can still be running.
                    match was_replayed {
                        true => self.shelve_queued(),
                        false => self.interrupt(),
                    }
                    self.reopened = Some(how);
                }
                (self.session_id, self.folders) = (session_id, folders);
                (self.link, self.closed, self.error) = (LinkState::Up, false, None);
            }
            event => self.apply_own(event)?,
        }
        let session_id = self.session_id.clone();
        Some(ConversationChange {
            session_id,
            item: None,
        })
    }

    /// Folds in an event that is about the session as a whole, if it is about this one.
    fn apply_own(&mut self, event: Event) -> Option<()> {
        if event.session_id() != Some(&self.session_id) {
            return None;
        }
        let is_aside = self.underway.replacement.is_some();
        match event {
            Event::PromptQueued { prompt, .. } => self.queued.push(prompt),
            Event::TurnStarted { .. } => self.start_own_turn(),
            Event::TurnCancelled { .. } if !is_aside => self.cancel_turn(),
            Event::TurnEnded { result, .. } => self.end_own_turn(result.map(|end| end.stop_reason)),
            Event::OthersTurnStarted { .. } if !is_aside => self.start_others_turn(),
            Event::OthersTurnEnded { result, .. } if !is_aside => self.end_others_turn(result),
            Event::SessionClosed { .. } => self.closed = true,
            Event::SettingsChanged {
                modes,
                config_options,
                ..
            } => {
                let (mode, all) = modes
                    .map(|m| (m.current_mode_id, m.available_modes))
                    .unzip();
                (self.mode, self.available_modes) = (mode, all.unwrap_or_default());
                self.config_options = config_options;
            }
            Event::ReplayStarted { .. } => {
                let replacement = (!self.items().is_empty()).then(|| Self::new(&self.session_id));
                self.underway.replacement = replacement.map(Box::new);
                self.underway.is_replaying = true;
                self.link = LinkState::Up;
            }
            Event::LoadEnded { result, .. } if self.underway.is_replaying => {
                self.end_replay(result)
            }
            _ => return None,
        }
        Some(())
    }

    fn end_replay(&mut self, result: Result<()>) {
        let replacement = self.underway.replacement.take();
        self.underway.is_replaying = false;
        self.underway.was_replayed = result.is_ok();
        self.error = result.err().map(Error::without_exit);
        if let Some(replay) = replacement.filter(|_| self.error.is_none()) {
            let mut earlier = mem::replace(&mut self.items, replay.items);
            // The agent had forgotten the session, and gets this prompt again after the load.
            if self.turn.is_some_and(|turn| turn.own && !turn.cancelled) {
                earlier
                    .take_prompt()
                    .map(|prompt| self.items.add_prompt(prompt));
            }
            self.items.keep_output_of(earlier);
            self.generation += 1;
            (self.plan, self.plans) = (replay.plan, replay.plans);
            // A turn of the app's that was cancelled before the load still gets its end.
            if !self.turn.is_some_and(|turn| turn.own) {
                self.turn = replay.turn;
            }
            (self.subagents, self.stop_reason) = (replay.subagents, replay.stop_reason);
            self.unknown_updates = replay.unknown_updates;
            self.notices.extend(replay.notices);
            // A replay need not repeat these.
            self.title = replay.title.or(self.title.take());
            self.updated_at = replay.updated_at.or(self.updated_at.take());
            self.usage = replay.usage.or(self.usage.take());
            if !replay.commands.is_empty() {
                self.commands = replay.commands;
            }
        }
        if self.turn.is_none() {
            self.items.end_message();
        }
    }

    /// Returns the tool call that shows the terminal, if one does.
    fn add_output(&mut self, news: TerminalItem) -> Option<usize> {
        let news = match self.items.add_output(news) {
            Ok(index) => return Some(index),
            Err(news) => news,
        };
        match self.terminals.entry(news.terminal_id.clone()) {
            Entry::Occupied(known) => known.into_mut().extend(news),
            Entry::Vacant(room) => drop(room.insert(news)),
        }
        None
    }

    /// How an update that was dropped is shown.
    pub(crate) fn dropped(reason: &Error) -> v1::Notice {
        v1::Notice::new(v1::NoticeSeverity::Warning, reason.to_string())
    }
}

impl LinkState {
    pub(crate) fn down(reason: Error) -> Self {
        let reason = reason.without_exit();
        Self::Down { reason }
    }

    pub(crate) fn lost(reason: Error) -> Self {
        let reason = reason.without_exit();
        Self::Lost { reason }
    }
}
