//! Talking to the client while its prompt is held open.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::persona;
use super::run::Run;
use super::suite::{Attempt, Halt};
use crate::live::{Line, Stop};
use crate::{Finding, Side};

/// A request of the harness with the client's answer.
pub(super) struct Reply {
    pub(super) request: Line,
    pub(super) answer: Line,
}

impl Reply {
    /// `Null` for an error.
    pub(super) fn result(&self) -> &Value {
        &self.answer.message["result"]
    }

    pub(super) fn is_error(&self) -> bool {
        self.answer.result().is_none()
    }

    pub(super) fn finding(&self, message: impl Into<String>) -> Finding {
        Run::finding(message, [&self.answer, &self.request])
    }

    /// "METHOD was refused with error CODE (MESSAGE)".
    pub(super) fn refusal(&self) -> String {
        let (method, error) = (
            self.request.method().unwrap_or_default(),
            &self.answer.message["error"],
        );
        let message: String = error["message"]
            .as_str()
            .unwrap_or_default()
            .chars()
            .take(200)
            .collect();
        format!(
            "`{method}` was refused with error {} ({message})",
            error["code"]
        )
    }
}

impl Run {
    pub(super) fn send(&mut self, message: &Value) -> Attempt<Line> {
        let live = self
            .live
            .as_mut()
            .ok_or_else(|| Halt::from("the client hung up early"))?;
        let line = live.send(message);
        self.lines.push(line.clone());
        Ok(line)
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) -> Attempt<Line> {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}))
    }

    pub(super) fn update(&mut self, update: Value) -> Attempt<Line> {
        self.send(&persona::update(&self.session, update))
    }

    /// Sends a request for the prompted session, unless `params` names another scope.
    pub(super) fn ask(&mut self, method: &str, mut params: Value) -> Attempt<Line> {
        if params
            .get("sessionId")
            .or(params.get("requestId"))
            .is_none()
        {
            params["sessionId"] = self.session.clone();
        }
        let id = self.fresh_id();
        self.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
    }

    /// Counts from 0, as clients do, so each run shows that the two id spaces are kept apart.
    pub(super) fn fresh_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id - 1
    }

    /// Asks, and waits for the answer. See [`Run::expect`].
    pub(super) async fn call(
        &mut self,
        rule: &'static str,
        method: &str,
        params: Value,
    ) -> Attempt<Reply> {
        let request = self.ask(method, params)?;
        self.expect(rule, request).await
    }

    /// Whether the client answers this with a result. Judges nothing.
    pub(super) async fn serves(&mut self, method: &str, params: Value) -> Attempt<bool> {
        let request = self.ask(method, params)?;
        Ok(self
            .answer(&request)
            .await
            .is_ok_and(|reply| !reply.is_error()))
    }

    /// Waits for the answer to a valid request. See [`Run::unanswered`] for when none comes.
    pub(super) async fn expect(&mut self, rule: &'static str, request: Line) -> Attempt<Reply> {
        match self.answer(&request).await {
            Ok(reply) => Ok(reply),
            Err(stop) => Err(self.unanswered(rule, &request, stop).await),
        }
    }

    /// Silence fails `rpc.answer`. A hang-up fails `rule`, unless the client had just said no:
    /// then it may well have given up the turn on purpose.
    pub(super) async fn unanswered(
        &mut self,
        rule: &'static str,
        request: &Line,
        stop: Stop,
    ) -> Halt {
        if let (Stop::Timeout, Some(live), Some(id)) = (stop, &mut self.live, request.id()) {
            live.monitor_mut()
                .overdue(Side::Agent, id, self.settings.timeout);
            if self.settings.criteria.wants("rpc.answer") {
                self.settings.has_died.set(true);
            }
        }
        let method = request.method().unwrap_or_default();
        let message = format!("asked `{method}`, the client {}", self.fate(stop).await);
        if stop == Stop::Closed && !self.has_just_said_no() {
            self.settle(rule, Some(Run::finding(&message, [request])));
        }
        message.into()
    }

    /// Whether an answer to `request` has been read.
    pub(super) fn is_answered(&self, request: &Line) -> bool {
        self.lines.iter().any(|line| line.answers(request))
    }

    /// Waits for an answer, and judges nothing.
    pub(super) async fn answer(&mut self, request: &Line) -> Result<Reply, Stop> {
        self.answer_within(request, self.settings.timeout).await
    }

    pub(super) async fn answer_within(
        &mut self,
        request: &Line,
        patience: Duration,
    ) -> Result<Reply, Stop> {
        let since = self
            .lines
            .iter()
            .rposition(|line| std::ptr::eq(&**line, &**request))
            .unwrap_or(0);
        let answer = self
            .hear(since, patience, |line| line.answers(request))
            .await?;
        Ok(Reply {
            request: request.clone(),
            answer,
        })
    }

    /// The first line from index `since` on that is `wanted`. The client is served meanwhile.
    pub(super) async fn hear(
        &mut self,
        mut since: usize,
        patience: Duration,
        wanted: impl Fn(&Line) -> bool,
    ) -> Result<Line, Stop> {
        let deadline = Instant::now() + patience;
        loop {
            if let Some(line) = self.lines[since..].iter().find(|line| wanted(line)) {
                return Ok(line.clone());
            }
            since = self.lines.len();
            let line = self
                .live
                .as_mut()
                .ok_or(Stop::Closed)?
                .next(deadline)
                .await?;
            self.serve(line);
        }
    }

    pub(super) fn serve(&mut self, line: Line) {
        self.lines.push(line.clone());
        match (line.method(), line.id()) {
            (Some("session/prompt"), Some(_))
                if self.prompt.is_none() && !self.persona.signed_out =>
            {
                self.session = line.params()["sessionId"].clone();
                self.prompt = Some(line);
            }
            (Some(_), Some(_)) => self.respond(&line),
            _ => {}
        }
    }

    fn respond(&mut self, request: &Line) {
        for message in self
            .persona
            .answer(request, &self.place.project().to_string_lossy())
        {
            // A client that is gone needs no answer.
            let _ = self.send(&message);
        }
    }

    pub(super) fn end_turn(&mut self) {
        let Some(prompt) = self.prompt.take() else {
            return;
        };
        if self
            .calls("session/cancel")
            .any(|cancel| cancel.frame.line() > prompt.frame.line())
        {
            let _ = self.send(&json!({"jsonrpc": "2.0", "id": prompt.id(), "result": {"stopReason": "cancelled"}}));
        } else {
            self.respond(&prompt);
        }
    }

    /// Whether the client's last word was to cancel, or to turn down something that was asked of it.
    pub(super) fn has_just_said_no(&self) -> bool {
        let last = self
            .lines
            .iter()
            .rfind(|line| line.frame.side() == Side::Client);
        last.is_some_and(|line| {
            let result = &line.message["result"];
            matches!(line.method(), Some("session/cancel" | "session/close"))
                || line
                    .error_code()
                    .is_some_and(|code| ![-32601, -32602].contains(&code))
                || result
                    .get("outcome")
                    .is_some_and(|_| !super::probes::permission::allows(result))
                || result
                    .get("action")
                    .is_some_and(|action| action != "accept")
        })
    }

    /// Passes `rule` or, with a `fault`, fails it. An answer that the monitor has already blamed
    /// counts for neither. Returns whether the rule passed.
    pub(super) fn judge(
        &mut self,
        rule: &'static str,
        reply: &Reply,
        fault: Option<Finding>,
    ) -> bool {
        let passes = fault.is_none() && !reply.answer.frame.is_blamed();
        match fault {
            Some(finding) => self.ledger.fail(rule, finding),
            None if passes => self.ledger.pass(rule),
            None => {}
        }
        passes
    }

    /// As [`Self::judge`], for one `part` of the rule.
    pub(super) fn judge_part(
        &mut self,
        rule: &'static str,
        part: &'static str,
        reply: &Reply,
        fault: Option<Finding>,
    ) -> bool {
        if !reply.answer.frame.is_blamed() {
            self.ledger.tried(rule, part);
        }
        self.judge(rule, reply, fault)
    }

    /// Passes `rule` or, with a `fault`, fails it.
    pub(super) fn settle(&mut self, rule: &'static str, fault: Option<Finding>) {
        let Some(finding) = fault else {
            return self.ledger.pass(rule);
        };
        self.ledger.fail(rule, finding);
        if self.live.is_none()
            && self.ledger.outcome(rule) == crate::Outcome::Fail
            && self.settings.criteria.wants(rule)
        {
            self.settings.has_died.set(true);
        }
    }

    /// Whether the client advertised a capability, such as `fs.readTextFile`.
    pub(super) fn offers(&self, capability: &str) -> bool {
        self.live
            .as_ref()
            .is_some_and(|live| live.monitor().offers(Side::Client, capability))
    }

    /// A temporary folder inside the session's `cwd`, wherever the client has put that.
    pub(super) fn scratch(&mut self) -> Attempt<PathBuf> {
        if let Some(scratch) = &self.scratch {
            return Ok(scratch.path().into());
        }
        let cwd = self
            .roots()
            .into_iter()
            .next()
            .filter(|cwd| cwd.is_absolute());
        let cwd = cwd.ok_or("the session has no absolute `cwd`")?;
        let scratch = tempfile::Builder::new()
            .prefix("acp-conformance-")
            .tempdir_in(cwd)?;
        Ok(self.scratch.insert(scratch).path().into())
    }

    pub(super) fn scratch_file(&mut self, name: &str, text: &str) -> Attempt<PathBuf> {
        let path = self.scratch()?.join(name);
        fs::write(&path, text)?;
        Ok(path)
    }

    /// A temporary folder under none of the session's roots.
    pub(super) fn outside(&self) -> Attempt<PathBuf> {
        let outside = self.place.outside();
        let real = outside.canonicalize()?;
        if self
            .roots()
            .iter()
            .filter_map(|root| root.canonicalize().ok())
            .any(|root| real.starts_with(root))
        {
            return Err("the session's roots include the harness's whole temporary folder".into());
        }
        Ok(outside)
    }
}
