//! Whether each of the user's prompts did what it is for.

use super::{
    halt::{Step, skip},
    judge::Exchange,
    run::Run,
    suite::{BUSY_PROMPT, TOOL_PROMPT},
};
use crate::live::Line;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Busy,
    Tool,
    Form,
    Subagents,
}

/// What has come of one prompt so far.
#[derive(Clone, Default)]
pub(super) enum Effect {
    #[default]
    Unsent,
    /// What the agent did instead, and how often.
    None(String, usize),
    Provoked,
}

/// A model may do as it is asked only some of the time, but each try costs a prompt.
const MAX_TRIES: usize = 3;

impl Purpose {
    const ALL: [Self; 4] = [Self::Busy, Self::Tool, Self::Form, Self::Subagents];

    /// The flag, what a prompt for it does, and what the agent did if it did not.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Busy => [
                "--busy-prompt",
                "keeps the agent busy",
                "ended the turn before it could be cancelled",
            ],
            Self::Tool => [
                "--tool-prompt",
                "makes the agent ask",
                "asked for no permission",
            ],
            Self::Form => [
                "--elicit-prompt",
                "makes the agent show a form",
                "showed no form",
            ],
            Self::Subagents => [
                "--subagent-prompt",
                "starts subagents",
                "started no subagent",
            ],
        }
    }

    pub(super) fn advice(self) -> String {
        let [flag, does, _] = self.words();
        format!(
            "give {} {flag} that {does}",
            if self == Self::Form { "an" } else { "a" }
        )
    }
}

impl Run {
    pub(super) fn provoked(&mut self, purpose: Purpose) {
        self.memory.effects[purpose as usize] = Effect::Provoked;
    }

    pub(super) fn has_provoked(&self, purpose: Purpose) -> bool {
        matches!(self.memory.effects[purpose as usize], Effect::Provoked)
    }

    /// Ends the probe, whose prompt ended with `turn` and nothing more.
    pub(super) fn provoked_nothing<T>(&mut self, purpose: Purpose, turn: &Exchange) -> Step<T> {
        let [flag, _, instead] = purpose.words();
        let (instead, advice) = match turn.succeeded() {
            true => (instead.to_owned(), format!(": {}", purpose.advice())),
            false => (
                format!("answered the {flag} with {}", turn.outcome()),
                String::new(),
            ),
        };
        let effect = &mut self.memory.effects[purpose as usize];
        match effect {
            Effect::Unsent => *effect = Effect::None(instead.clone(), 1),
            Effect::None(_, tries) => *tries += 1,
            Effect::Provoked => {}
        }
        skip(format!("the agent {instead}{advice}"))
    }

    /// The first request of the turn that the client holds. Without one, the probe ends.
    pub(super) async fn await_question(&mut self, prompt: &Line, purpose: Purpose) -> Step<Line> {
        let Some(question) = self.next_held(prompt).await? else {
            let turn = self.answer(prompt).await?;
            return self.provoked_nothing(purpose, &turn);
        };
        self.provoked(purpose);
        Ok(question)
    }

    /// Ends the probe if its prompt has come to nothing time and again.
    pub(super) fn check_worth_sending(&self, purpose: Purpose) -> Step {
        match &self.memory.effects[purpose as usize] {
            Effect::None(instead, MAX_TRIES..) => {
                skip(format!("the agent {instead}: {}", purpose.advice()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn report_idle_prompts(&mut self) {
        for purpose in Purpose::ALL {
            let given = match purpose {
                Purpose::Busy => self.settings.busy_prompt != BUSY_PROMPT,
                Purpose::Tool => self.settings.tool_prompt != TOOL_PROMPT,
                Purpose::Form | Purpose::Subagents => true,
            };
            if let Effect::None(instead, _) = &self.memory.effects[purpose as usize] {
                self.ledger.idle_prompt(purpose.words()[0], given, instead);
            }
        }
    }
}
