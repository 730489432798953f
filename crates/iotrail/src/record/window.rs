//! The flight recorder: the latest frames, kept in memory until something asks for them.

use std::collections::VecDeque;

use formats::Packed;
use model::{Record, Result, units};

use super::series::Series;
use super::trigger::Trigger;
use crate::signals::SaveRequest;
use crate::status;

const DEFAULT_BYTES: u64 = 128 << 20;
/// What follows a trigger often explains it.
const AFTERMATH_NS: u64 = 500_000_000;
/// Long enough for the records from before a signal to arrive.
const IN_TRANSIT_NS: u64 = 20_000_000;
/// What a frame takes in memory besides its payload, with room for the queue to double.
const FRAME_OVERHEAD: u64 = 2 * size_of::<Packed>() as u64;

/// A save that is on its way.
#[derive(Clone, Copy)]
struct Wish {
    made_ns: u64,
    due_ns: u64,
}

pub struct Window {
    span_ns: u64,
    most_bytes: u64,
    triggers: Vec<Trigger>,
    request: SaveRequest,
    frames: VecDeque<Packed>,
    bytes: u64,
    wish: Option<Wish>,
    /// Until then a trigger waits, so that a storm of them costs one file a window.
    rests_until_ns: u64,
}

impl Window {
    pub fn new(span_ns: u64, most_bytes: Option<u64>, triggers: Vec<Trigger>) -> Result<Self> {
        Ok(Self {
            span_ns,
            most_bytes: most_bytes.unwrap_or(DEFAULT_BYTES),
            triggers,
            request: SaveRequest::catch()?,
            frames: VecDeque::new(),
            bytes: 0,
            wish: None,
            rests_until_ns: 0,
        })
    }

    #[inline]
    pub fn watch(&mut self, record: &Record) {
        if self.wish.is_some() {
            return;
        }
        let Some(cause) = self.triggers.iter().find_map(|it| it.fired_by(record)) else {
            return;
        };
        status::say(&format!("Triggered: {cause}."));
        let made_ns = record.time_ns().unwrap_or(0);
        let due_ns = made_ns + AFTERMATH_NS.min(self.span_ns / 4);
        self.wish = Some(Wish {
            made_ns,
            due_ns: due_ns.max(self.rests_until_ns),
        });
    }

    pub fn is_due(&mut self, time_ns: u64) -> bool {
        if self.request.take() {
            let made_ns = self.wish.map_or(time_ns, |wish| wish.made_ns);
            let due_ns = time_ns + IN_TRANSIT_NS;
            self.wish = Some(Wish { made_ns, due_ns });
        }
        self.wish.is_some_and(|wish| wish.due_ns <= time_ns)
    }

    /// At the end of the trace. A run that waited for a trigger in vain has nothing to show.
    pub fn is_wanted(&mut self, interrupted: bool) -> bool {
        interrupted || self.triggers.is_empty() || self.wish.is_some() || self.request.take()
    }

    pub fn keep(&mut self, packed: Packed, series: &mut Series) -> Result<()> {
        let cutoff_ns = packed.end.time_ns.saturating_sub(self.span_ns);
        let size = packed.bytes() + FRAME_OVERHEAD;
        while let Some(oldest) = self.frames.front()
            && (oldest.end.time_ns < cutoff_ns || self.bytes + size > self.most_bytes)
        {
            // The frame that holds the cause must not leave unsaved.
            if self.wish.is_some_and(|it| it.made_ns <= oldest.end.time_ns) {
                self.save(series)?;
            }
            let oldest = self.frames.pop_front();
            self.bytes -= oldest.map_or(0, |it| it.bytes() + FRAME_OVERHEAD);
        }
        self.bytes += size;
        self.frames.push_back(packed);
        Ok(())
    }

    pub fn save(&mut self, series: &mut Series) -> Result<()> {
        let Some((first, last)) = self.frames.front().zip(self.frames.back()) else {
            return Ok(());
        };
        let held_ns = last.end.time_ns - first.start.time_ns;
        if first.start.time_ns > 0 && held_ns < self.span_ns {
            status::warn(&format!(
                "only the last {} fit in {}; raise --max-size, or filter",
                units::time(held_ns),
                units::bytes(self.most_bytes)
            ));
        }
        self.wish = None;
        self.rests_until_ns = last.end.time_ns.saturating_add(self.span_ns);
        self.frames.iter().try_for_each(|it| series.append(it))?;
        series.end_file()
    }
}
