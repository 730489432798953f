//! The frames that can be gone back to, in bounded memory.

use std::collections::VecDeque;

use super::frame::Frame;

const MAX_FRAMES: usize = 3600;
const MAX_WEIGHT: usize = 64 << 20;

struct Kept {
    frame: Frame,
    intervals: usize,
    traffic: u64,
    weight: usize,
}

impl Kept {
    fn new(frame: Frame, intervals: usize) -> Self {
        Self {
            traffic: frame.traffic(),
            weight: frame.weight(),
            frame,
            intervals,
        }
    }

    fn join(mut self, later: Self) -> Self {
        self.frame.absorb(later.frame);
        Self::new(self.frame, self.intervals + later.intervals)
    }
}

/// When it is full, a live one lets go of its oldest frames, and that of a recording makes each
/// frame twice as long. Either way the totals stay exact.
pub struct History {
    is_live: bool,
    frames: VecDeque<Kept>,
    /// All that came before `frames`.
    earlier: Frame,
    intervals_each: usize,
}

impl History {
    pub fn new(is_live: bool) -> Self {
        Self {
            is_live,
            frames: VecDeque::new(),
            earlier: Frame::default(),
            intervals_each: 1,
        }
    }

    pub fn push(&mut self, frame: Frame) {
        let mut new = Kept::new(frame, 1);
        let has_room = |last: &Kept| last.intervals < self.intervals_each;
        if self.frames.back().is_some_and(has_room)
            && let Some(last) = self.frames.pop_back()
        {
            new = last.join(new);
        }
        self.frames.push_back(new);
        while self.is_overfull() {
            if !self.is_live {
                self.coarsen();
            } else if let Some(oldest) = self.frames.pop_front() {
                self.earlier.absorb(oldest.frame);
            }
        }
    }

    fn is_overfull(&self) -> bool {
        let weight: usize = self.frames.iter().map(|kept| kept.weight).sum();
        self.len() > MAX_FRAMES || (self.len() > 2 && weight > MAX_WEIGHT)
    }

    fn coarsen(&mut self) {
        self.intervals_each *= 2;
        let mut fine = std::mem::take(&mut self.frames).into_iter();
        while let Some(first) = fine.next() {
            self.frames.push_back(match fine.next() {
                Some(second) => first.join(second),
                None => first,
            });
        }
    }

    pub fn len(&self) -> usize {
        self.frames.len()
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn get(&self, index: usize) -> Option<&Frame> {
        self.frames.get(index).map(|kept| &kept.frame)
    }

    pub fn last(&self) -> Option<&Frame> {
        self.frames.back().map(|kept| &kept.frame)
    }

    /// The bytes per second of each frame.
    pub fn rates(&self) -> impl Iterator<Item = f64> {
        (self.frames.iter()).map(|kept| kept.frame.rate(kept.traffic))
    }

    /// The first frame that ends at or after this time, or else the last.
    pub fn index_at(&self, time_ns: u64) -> usize {
        let before = |kept: &Kept| kept.frame.period.end_ns < time_ns;
        let index = self.frames.partition_point(before);
        index.min(self.len().saturating_sub(1))
    }

    /// Everything from the start to the end of this frame.
    pub fn up_to(&self, index: usize) -> impl Iterator<Item = &Frame> {
        let frames = self.frames.iter().take(index + 1).map(|kept| &kept.frame);
        [&self.earlier].into_iter().chain(frames)
    }
}
