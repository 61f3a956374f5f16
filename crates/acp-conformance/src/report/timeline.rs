//! The frames of a connection, kept for the HTML report and for locating offences.

use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::Ledger;
use crate::{Frame, Side};

/// Frames kept for the timelines of one report.
const TIMELINE_FRAMES: usize = 200_000;
/// Bytes kept, for those timelines, of the lines that are too long for a [`Frame`].
const LONG_LINE_BYTES: usize = 32 << 20;
/// Bytes of the latest long lines that stay whole, in case a finding is about one of them.
const RECENT_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    pub(crate) source: Arc<str>,
    pub(crate) moments: Vec<Moment>,
    /// How many frames came after the kept ones.
    pub(crate) omitted: u64,
}

/// One frame in a timeline.
#[derive(Clone, Debug)]
pub(crate) struct Moment {
    pub(crate) frame: Frame,
    /// What kind of message this is.
    pub(crate) label: Box<str>,
    /// The line of a request's response, or of a response's request.
    pub(crate) partner: Option<u64>,
    /// The whole of a line that is longer than the frame's text.
    whole: Option<Arc<String>>,
}

impl Moment {
    pub(crate) fn text(&self) -> &str {
        self.whole.as_ref().map_or(self.frame.text(), |whole| whole)
    }
}

/// What a timeline may still take.
#[derive(Clone, Copy, Debug)]
pub(super) struct Room {
    frames: usize,
    long_line_bytes: usize,
}

impl Default for Room {
    fn default() -> Self {
        Self {
            frames: TIMELINE_FRAMES,
            long_line_bytes: LONG_LINE_BYTES,
        }
    }
}

impl Room {
    /// Whether there is room for `moment`, which loses its long line if there is none for that.
    fn admit(&mut self, moment: &mut Moment) -> bool {
        let Some(frames) = self.frames.checked_sub(1) else {
            return false;
        };
        self.frames = frames;
        let size = moment.whole.as_ref().map_or(0, |whole| whole.len());
        match self.long_line_bytes.checked_sub(size) {
            Some(left) => self.long_line_bytes = left,
            None => moment.whole = None,
        }
        true
    }
}

/// Makes the frames of one connection, and its timeline if one is wanted.
#[derive(Debug)]
pub(crate) struct FrameLog {
    source: Arc<str>,
    /// A frame refers to its long line weakly, since monitors remember frames by the thousand.
    recent: VecDeque<Arc<String>>,
    recent_bytes: usize,
    timeline: Option<Timeline>,
    room: Room,
    /// The place in the timeline of each unanswered request, by its sender and the hash of its id.
    open: HashMap<(Side, u64), usize>,
}

impl FrameLog {
    pub(crate) fn new(source: Arc<str>, timeline: bool) -> Self {
        Self {
            timeline: timeline.then(|| Timeline {
                source: Arc::clone(&source),
                moments: Vec::new(),
                omitted: 0,
            }),
            source,
            recent: VecDeque::new(),
            recent_bytes: 0,
            room: Room::default(),
            open: HashMap::new(),
        }
    }

    pub(crate) fn frame(
        &mut self,
        number: u64,
        from: Side,
        time: Option<Timestamp>,
        line: &[u8],
    ) -> Frame {
        let frame = Frame::new(Arc::clone(&self.source), number, from, time, line);
        if !frame.is_cut() {
            return frame;
        }
        while self.recent_bytes > RECENT_BYTES {
            self.recent_bytes -= self.recent.pop_front().map_or(0, |old| old.len());
        }
        let whole = Arc::new(String::from_utf8_lossy(line).into_owned());
        self.recent_bytes += whole.len();
        let frame = frame.with_whole(&whole);
        self.recent.push_back(whole);
        frame
    }

    /// Adds the latest frame to the timeline.
    pub(crate) fn record(
        &mut self,
        frame: &Frame,
        message: Option<&Value>,
        label: impl FnOnce() -> String,
    ) {
        let Some(timeline) = &mut self.timeline else {
            return;
        };
        let mut moment = Moment {
            frame: frame.clone(),
            label: label().into(),
            partner: None,
            whole: frame.whole(),
        };
        if !self.room.admit(&mut moment) {
            timeline.omitted += 1;
            return;
        }
        if let Some(message) = message.filter(|message| !message["id"].is_null()) {
            let id = self.open.hasher().hash_one(&message["id"]);
            if message.get("method").is_some() {
                self.open.insert((frame.side(), id), timeline.moments.len());
            } else if let Some(place) = self.open.remove(&(frame.side().other(), id)) {
                let request = &mut timeline.moments[place];
                request.partner = Some(frame.line());
                moment.partner = Some(request.frame.line());
            }
        }
        timeline.moments.push(moment);
    }

    pub(crate) fn finish(self, ledger: &mut Ledger) {
        if let Some(timeline) = self.timeline {
            ledger.add_timeline(timeline);
        }
    }
}

impl Ledger {
    pub(super) fn add_timeline(&mut self, mut timeline: Timeline) {
        let count = timeline.moments.len();
        timeline
            .moments
            .retain_mut(|moment| self.room.admit(moment));
        timeline.moments.shrink_to_fit();
        timeline.omitted += (count - timeline.moments.len()) as u64;
        self.timelines.push(timeline);
    }
}
