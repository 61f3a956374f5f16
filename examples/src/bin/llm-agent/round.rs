//! One round of a turn: the model's streamed answer, then the tools that it calls.

use std::collections::BTreeMap;

use acp_agent::{Error, Result, Turn, v1::*};
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::{LlmAgent, endpoint::MODEL, tools::Tools};

/// What has been said and done so far.
#[derive(Default)]
pub(crate) struct Round {
    text: String,
    /// The model's tool calls, each as it must be sent back.
    calls: Vec<Value>,
    /// The results of the calls that have run.
    results: Vec<String>,
}

impl Round {
    /// Returns why the turn stops, or `None` if the model has results to read.
    pub(crate) async fn run(
        &mut self,
        agent: &LlmAgent,
        turn: &Turn,
        messages: Vec<Value>,
        tools: &Tools,
    ) -> Result<Option<StopReason>> {
        let mut body = json!({
            "model": turn.session().selected(MODEL),
            "messages": messages,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        let definitions = tools.definitions(turn.session());
        if !definitions.is_empty() {
            body["tools"] = definitions.into();
        }
        // A cancel drops the stream, and the HTTP request with it.
        let answer = self.stream(agent, turn, body);
        let reason = turn.until_cancelled(answer).await??;
        for call in &self.calls {
            let function = &call["function"];
            let (name, arguments) = (text(&function["name"]), text(&function["arguments"]));
            self.results.push(tools.call(turn, name, arguments).await?);
        }
        Ok(self.calls.is_empty().then_some(reason))
    }

    async fn stream(&mut self, agent: &LlmAgent, turn: &Turn, body: Value) -> Result<StopReason> {
        let mut chunks = agent.endpoint.complete(body).await?;
        // Each call's first piece, and its arguments so far, by index.
        let mut calls = BTreeMap::<u64, (Value, String)>::new();
        let (mut reason, mut refused) = (None, false);
        while let Some(chunk) = chunks.next().await.transpose()? {
            let choice = &chunk["choices"][0];
            let delta = &choice["delta"];
            if let Some(thought) = first_text(delta, ["reasoning_content", "reasoning"]) {
                turn.think(thought).await?;
            }
            if let Some(words) = first_text(delta, ["content", "refusal"]) {
                turn.say(words).await?;
                self.text.push_str(words);
                refused |= !text(&delta["refusal"]).is_empty();
            }
            let pieces = delta["tool_calls"].as_array().into_iter().flatten();
            for piece in pieces.filter(|piece| piece["function"].is_object()) {
                // A server that sends each call whole may leave the index out.
                let index = piece["index"].as_u64().unwrap_or(calls.len() as u64);
                let first = || (piece.clone(), String::new());
                let (_, arguments) = calls.entry(index).or_insert_with(first);
                arguments.push_str(text(&piece["function"]["arguments"]));
            }
            if let Some(used) = chunk["usage"]["total_tokens"].as_u64() {
                let size = agent.context_window.max(used);
                turn.update(UsageUpdate::new(used, size)).await?;
            }
            reason = match text(&choice["finish_reason"]) {
                "" => reason,
                "length" => Some(StopReason::MaxTokens),
                "content_filter" => Some(StopReason::Refusal),
                _ if refused => Some(StopReason::Refusal),
                _ => Some(StopReason::EndTurn),
            };
        }
        let broke_off = || Error::failed("The endpoint's answer broke off; send the prompt again");
        let reason = reason.ok_or_else(broke_off)?;
        // The calls of an answer that was cut short may be incomplete, so they never run.
        if reason == StopReason::EndTurn {
            for (mut call, arguments) in calls.into_values() {
                call["function"]["arguments"] = arguments.into();
                call.as_object_mut().and_then(|call| call.remove("index"));
                self.calls.push(call);
            }
        }
        Ok(reason)
    }

    /// The round as messages. Endpoints refuse a call with no result, so each gets one.
    pub(crate) fn into_messages(mut self) -> Vec<Value> {
        for call in &mut self.calls {
            // Some servers parse earlier arguments, and would fail every later request.
            let arguments = &mut call["function"]["arguments"];
            if !serde_json::from_str(text(arguments)).is_ok_and(|it: Value| it.is_object()) {
                *arguments = "{}".into();
            }
        }
        let mut answer = json!({"role": "assistant", "content": self.text});
        if !self.calls.is_empty() {
            answer["tool_calls"] = json!(self.calls);
        } else if self.text.is_empty() {
            return Vec::new();
        }
        let mut messages = vec![answer];
        let mut results = self.results.into_iter();
        for call in &self.calls {
            let result = results.next().unwrap_or("Cancelled by the user".into());
            messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": result}));
        }
        messages
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn first_text<'a>(object: &'a Value, keys: [&str; 2]) -> Option<&'a str> {
    let mut texts = keys.into_iter().map(|key| text(&object[key]));
    texts.find(|text| !text.is_empty())
}
