//! What `tracing` is told.

use std::fmt::Write;
use std::sync::{Arc, Mutex};

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber, field::Field};

use crate::scripted::on_prompt;
use crate::sharing::{act, pick};
use crate::wire::*;

/// Keeps the path of each span, and the text of every field.
#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Recorded>>);

#[derive(Default)]
struct Recorded {
    paths: Vec<String>,
    entered: Vec<Id>,
    fields: String,
}

impl tracing::field::Visit for Recorded {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        write!(self.fields, "{field}={value:?} ").unwrap();
    }
}

impl Subscriber for Recorder {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let recorded = &mut *self.0.lock().unwrap();
        let parent = span.parent().or(recorded.entered.last());
        let parent = parent.map_or("", |id| &recorded.paths[id.into_u64() as usize - 1]);
        recorded
            .paths
            .push(format!("{parent}/{}", span.metadata().name()));
        span.record(recorded);
        Id::from_u64(recorded.paths.len() as u64)
    }

    fn record(&self, _: &Id, values: &Record<'_>) {
        values.record(&mut *self.0.lock().unwrap());
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, event: &Event<'_>) {
        event.record(&mut *self.0.lock().unwrap());
    }

    fn enter(&self, id: &Id) {
        self.0.lock().unwrap().entered.push(id.clone());
    }

    fn exit(&self, _: &Id) {
        self.0.lock().unwrap().entered.pop();
    }
}

#[tokio::test(start_paused = true)]
async fn spans_nest_from_connection_to_tool_call_and_hold_no_text() {
    let recorder = Recorder::default();
    // With one subscriber, `tracing` would cache "nobody listens" from the threads of other tests.
    let _second = tracing::Dispatch::new(Recorder::default());
    let _listening = tracing::subscriber::set_default(recorder.clone());
    let (mut wire, session) = Wire::open(on_prompt(act).server()).await;
    let prompt = wire.start(&session, "secret ask").await;
    let question = wire.expect("session/request_permission").await;
    wire.answer(&question, pick("allow")).await;
    wire.until(prompt).await;

    let recorded = recorder.0.lock().unwrap();
    assert_eq!(
        recorded.paths.last().unwrap(),
        "/connection/session/turn/tool_call"
    );
    for field in [
        &format!("id={session}"),
        r#"outcome="end_turn""#,
        r#"status="completed""#,
    ] {
        assert!(
            recorded.fields.contains(field),
            "{field}: {}",
            recorded.fields
        );
    }
    assert!(!recorded.fields.contains("secret") && !recorded.fields.contains("Deploy"));
}
