//! The frames of every connection, as data for the page's script. `script/frames.js` has the same shapes.

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, PreEscaped, html};
use serde::Serialize;

use crate::report::{Moment, Offence, Timeline};
use crate::{Frame, Report, Side};

/// The frames' texts share this many bytes, so that a page opens promptly however many there are.
const TEXT_BUDGET: usize = 48 << 20;

pub(super) struct Section<'a> {
    report: &'a Report,
    timelines: Vec<&'a Timeline>,
    by_source: HashMap<&'a str, usize>,
}

#[derive(Serialize)]
struct Connection<'a> {
    name: &'a str,
    omitted: u64,
    frames: Vec<Row<'a>>,
    /// The findings that cite each line.
    marks: BTreeMap<u64, Vec<Mark<'a>>>,
}

/// Line, whether the agent sent it, label, milliseconds since the first frame, bytes left out, text,
/// and the line of its request or response.
type Row<'a> = (u64, u8, &'a str, Option<i64>, usize, &'a str, Option<u64>);

#[derive(Serialize)]
struct Mark<'a> {
    rule: &'static str,
    outcome: &'a str,
    message: &'a str,
    /// Whether this frame is the fault, and not its context.
    offends: bool,
    offence: Option<&'a Offence>,
}

impl<'a> Section<'a> {
    pub(super) fn new(report: &'a Report) -> Self {
        let timelines: Vec<_> = report
            .timelines()
            .iter()
            .filter(|timeline| !timeline.moments.is_empty())
            .collect();
        let by_source = timelines
            .iter()
            .enumerate()
            .map(|(index, timeline)| (&*timeline.source, index))
            .collect();
        Self {
            report,
            timelines,
            by_source,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.timelines.is_empty()
    }

    /// The address of a frame in the page, if the timeline has it.
    pub(super) fn link(&self, frame: &Frame) -> Option<String> {
        self.connection_of(frame)
            .map(|index| format!("#frame-{index}-{}", frame.line()))
    }

    fn connection_of(&self, frame: &Frame) -> Option<usize> {
        let index = *self.by_source.get(frame.source())?;
        self.timelines[index]
            .moments
            .binary_search_by_key(&frame.line(), |moment| moment.frame.line())
            .is_ok()
            .then_some(index)
    }

    pub(super) fn markup(&self) -> Markup {
        let data =
            serde_json::to_string(&self.connections()).expect("strings and numbers serialize");
        html! {
            section #timeline aria-label="Timeline" {
                div.tools {
                    select #connection aria-label="Connection" autocomplete="off" {}
                    div.search role="search" {
                        input #find type="search" autocomplete="off" placeholder="Find in all frames" aria-label="Find in all frames";
                        span #hits role="status" {}
                        button #previous aria-label="Previous match" hidden { "↑" }
                        button #next aria-label="Next match" hidden { "↓" }
                    }
                }
                p #name hidden {}
                nav #flagged aria-label="Offending frames" {}
                div.lanes { span.side.client { "client →" } span.side.agent { "← agent" } }
                div #rows tabindex="0" { noscript { p.empty { "The timeline needs JavaScript." } } }
                // With no `<` in it, nothing in the data can end the element or open a comment.
                script #frames type="application/json" { (PreEscaped(data.replace('<', "\\u003c"))) }
            }
        }
    }

    fn connections(&self) -> Vec<Connection<'a>> {
        let moments = self.timelines.iter().flat_map(|timeline| &timeline.moments);
        let share = share(moments.map(Moment::text).map(str::len).collect());
        let mut connections: Vec<_> = self
            .timelines
            .iter()
            .map(|timeline| connection(timeline, share))
            .collect();
        for result in self.report.rules() {
            for finding in result.findings() {
                for (position, frame) in finding.frames().iter().enumerate() {
                    let Some(index) = self.connection_of(frame) else {
                        continue;
                    };
                    connections[index]
                        .marks
                        .entry(frame.line())
                        .or_default()
                        .push(Mark {
                            rule: result.rule().id(),
                            outcome: result.outcome().as_str(),
                            message: finding.message(),
                            offends: position == 0,
                            offence: finding.offence().filter(|_| position == 0),
                        });
                }
            }
        }
        connections
    }
}

/// How long a text may be for all to fit the budget. Only the longest are cut.
fn share(mut sizes: Vec<usize>) -> usize {
    sizes.sort_unstable();
    let mut left = TEXT_BUDGET;
    for (index, size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - index);
        if *size > share {
            return share;
        }
        left -= size;
    }
    usize::MAX
}

fn connection(timeline: &Timeline, share: usize) -> Connection<'_> {
    let start = timeline
        .moments
        .iter()
        .find_map(|moment| moment.frame.time());
    let rows = timeline.moments.iter().map(|moment| {
        let (frame, text) = (&moment.frame, moment.text());
        let end = (0..=share.min(text.len()))
            .rfind(|end| text.is_char_boundary(*end))
            .unwrap_or(0);
        let elapsed = frame
            .time()
            .zip(start)
            .map(|(time, start)| time.as_millisecond() - start.as_millisecond());
        (
            frame.line(),
            u8::from(frame.side() == Side::Agent),
            &*moment.label,
            elapsed,
            frame.size().saturating_sub(end),
            &text[..end],
            moment.partner,
        )
    });
    Connection {
        name: &timeline.source,
        omitted: timeline.omitted,
        frames: rows.collect(),
        marks: BTreeMap::new(),
    }
}
