//! Compares a replay with the conversation that it replays.
//!
//! Agents tidy and merge what they store, so the wording of their own messages is not compared.

use std::collections::HashSet;

use crate::{
    agent_suite::session::{Past, said, update},
    live::Line,
};

/// Stands for any of the agent's messages among the user's texts.
const ANSWER: char = '\0';

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

/// What the replay lacks or has out of order, as a sentence.
pub(super) fn flaw(past: &Past, replay: &[Line]) -> Option<String> {
    let id = &past.session.id;
    let mut script = String::new();
    for line in replay.iter().map(std::slice::from_ref) {
        script += &squeeze(&said(line, id, "user_message"));
        if !said(line, id, "agent_message").is_empty() {
            script.push(ANSWER);
        }
    }
    let mut rest = script.as_str();
    for (asked, turn) in past.asked.iter().zip(1..) {
        let text = squeeze(&asked.text);
        let Some((_, after)) = rest.split_once(&text) else {
            let what = if script.contains(&text) {
                "misplaces"
            } else {
                "lacks"
            };
            return Some(format!(
                "the replay {what} the user's message of turn {turn}: {:?}",
                asked.text
            ));
        };
        rest = match after.split_once(ANSWER) {
            // The next turn's answer is not this one's.
            Some((between, after))
                if asked.was_answered && !holds_later_turn(between, past, turn) =>
            {
                after
            }
            _ if asked.was_answered => {
                return Some(format!(
                    "the replay has no message of the agent behind the user's of turn {turn}"
                ));
            }
            _ => after,
        };
    }
    None
}

fn holds_later_turn(text: &str, past: &Past, turn: usize) -> bool {
    past.asked[turn..]
        .iter()
        .any(|later| text.contains(&squeeze(&later.text)))
}

/// What each line adds to the history of `session`: a text, or the id of something new.
fn entries<'a>(lines: &'a [Line], session: &str) -> Vec<(&'a Line, String)> {
    let mut seen = HashSet::new();
    let entry = |line: &'a Line| {
        let update = update(line, session)?;
        let is_between_sessions = update["sessionUpdate"] == "session_message";
        let id = update["toolCallId"].as_str();
        match id.or(update["messageId"].as_str().filter(|_| is_between_sessions)) {
            Some(id) => seen
                .insert(id)
                .then(|| (line, format!("{ANSWER}{id}{ANSWER}"))),
            None => Some((
                line,
                squeeze(&said(std::slice::from_ref(line), session, "agent_message")),
            )),
        }
    };
    lines
        .iter()
        .filter_map(entry)
        .filter(|(_, text)| !text.is_empty())
        .collect()
}

/// The first replayed line of `session` that came earlier in life than the line before it.
pub(super) fn out_of_order<'a>(
    live: &[Line],
    replay: &'a [Line],
    session: &str,
) -> Option<&'a Line> {
    let script: String = entries(live, session)
        .into_iter()
        .map(|(_, text)| text)
        .collect();
    let mut reached = 0;
    // Only what occurs once has a place.
    let placed = entries(replay, session)
        .into_iter()
        .filter_map(|(line, text)| {
            let place = script
                .find(&text)
                .filter(|place| script.rfind(&text) == Some(*place))?;
            Some((line, place))
        });
    placed
        .into_iter()
        .find_map(|(line, place)| (std::mem::replace(&mut reached, place) > place).then_some(line))
}
