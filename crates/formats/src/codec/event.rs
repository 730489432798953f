//! The layout of an event.

use model::{Device, Event, EventFlags, EventKind};

use super::{ANY, Codec, Fields, MAX_TOTAL};
use crate::columns::Column as C;

impl<const WRITE: bool> Codec<'_, WRITE> {
    pub(super) fn event(&mut self, event: &mut Event) {
        self.time(C::EventTime, &mut event.time_ns);
        let Fields {
            columns: c,
            tasks,
            files,
            labels,
            ..
        } = &mut self.fields;
        event.kind = c.word(C::EventKind, event.kind as usize, EventKind::ALL);
        let flags = c.plain(C::EventFlags, event.flags.bits().into());
        event.flags = EventFlags::from_bits_truncate(flags as u32);
        c.name(C::EventTask, &mut event.task, tasks);
        c.name(C::EventFile, &mut event.file, files);
        c.maybe(C::EventOffset, &mut event.offset, self.last.event_end, ANY);
        c.delta(C::EventAmount, &mut event.amount, 0, MAX_TOTAL);
        c.maybe(C::EventDuration, &mut event.duration_ns, 0, MAX_TOTAL);
        let mut device = event.device.map(|device| device.0);
        c.maybe_small(C::EventDevice, &mut device);
        event.device = device.map(Device);
        c.name(C::EventLabel, &mut event.label, labels);
        if let Some(offset) = event.offset {
            self.last.event_end = offset.wrapping_add(event.amount);
        }
    }
}
