//! The kernel's records in perf.data, as `include/uapi/linux/perf_event.h` lays them out.

use model::text;
use rustc_hash::FxHashMap;

use super::formats::{self, Formats, Raw};
use crate::event::{Action, Event, Facts, Field, Fields, Tasks, read_fields};
use crate::wire::{Wire, until_nul};

const MAX_IDS: usize = 1 << 20;
const MAX_ATTRIBUTES: usize = 1 << 12;
const TRACEPOINT: u32 = 2;

/// The bits of `sample_type`.
const IP: u64 = 1;
const TID: u64 = 1 << 1;
const TIME: u64 = 1 << 2;
const ADDRESS: u64 = 1 << 3;
const READ: u64 = 1 << 4;
const CALLCHAIN: u64 = 1 << 5;
const ID: u64 = 1 << 6;
const CPU: u64 = 1 << 7;
const PERIOD: u64 = 1 << 8;
const STREAM_ID: u64 = 1 << 9;
const RAW: u64 = 1 << 10;
const IDENTIFIER: u64 = 1 << 16;

pub const TRACING_DATA: u64 = 1;
const HOSTNAME: u64 = 3;
const RELEASE: u64 = 4;
const CLOCK: u64 = 29;
pub const FEATURES: [u64; 4] = [TRACING_DATA, HOSTNAME, RELEASE, CLOCK];

/// How the samples of one event are laid out.
struct Attribute {
    is_tracepoint: bool,
    sample_type: u64,
    read_format: u64,
}

#[derive(Default)]
pub struct Samples {
    pub formats: Formats,
    attributes: Vec<Attribute>,
    by_id: FxHashMap<u64, usize>,
    tasks: Tasks,
    time_ns: u64,
    lost: Option<u64>,
}

/// Passes over the eight-byte fields that these bits stand for.
fn skip(wire: &mut Wire, bits: u64) -> Option<()> {
    wire.take(8 * u64::from(bits.count_ones())).map(drop)
}

fn skip_counters(wire: &mut Wire, read_format: u64) -> Option<()> {
    const TIMES: u64 = 0b11;
    const GROUP: u64 = 0b1000;
    const EACH: u64 = 0b1_0100;
    let counters = if read_format & GROUP != 0 {
        wire.u64()?
    } else {
        1
    };
    skip(wire, read_format & TIMES)?;
    let each = 8 + 8 * u64::from((read_format & EACH).count_ones());
    wire.take(counters.checked_mul(each)?).map(drop)
}

impl Samples {
    /// A `perf_event_attr`, and the ids that its samples may have.
    pub fn add_attribute(&mut self, mut attribute: Wire, mut ids: Wire) -> Option<()> {
        let is_tracepoint = attribute.u32()? == TRACEPOINT;
        attribute.take(20)?;
        let (sample_type, read_format) = (attribute.u64()?, attribute.u64()?);
        while let Some(id) = ids.u64() {
            self.by_id.insert(id, self.attributes.len());
        }
        self.attributes.push(Attribute {
            is_tracepoint,
            sample_type,
            read_format,
        });
        (self.by_id.len() <= MAX_IDS && self.attributes.len() <= MAX_ATTRIBUTES).then_some(())
    }

    pub fn add_feature(&mut self, feature: u64, mut wire: Wire, facts: &mut Facts) -> Option<()> {
        let name = || {
            Some(text::decode(until_nul(
                wire.rest.get(4..wire.rest.len().min(260))?,
            )))
        };
        match feature {
            TRACING_DATA => self.formats = formats::read(wire.rest)?,
            HOSTNAME => facts.host = name()?,
            RELEASE => facts.kernel = name()?,
            CLOCK => {
                let (_version_and_clock, wall_ns) = (wire.u64()?, wire.u64()?);
                facts.clock = Some((wire.u64()?, wall_ns));
            }
            _ => {}
        }
        Some(())
    }

    /// perf makes sure that the id is at the same place in the samples of every event.
    fn attribute(&self, mut sample: Wire) -> Option<&Attribute> {
        let first = self.attributes.first()?;
        if self.attributes.len() == 1 || first.sample_type & (IDENTIFIER | ID) == 0 {
            return Some(first);
        }
        if first.sample_type & IDENTIFIER == 0 {
            skip(&mut sample, first.sample_type & (IP | TID | TIME | ADDRESS))?;
        }
        self.attributes.get(*self.by_id.get(&sample.u64()?)?)
    }

    /// `None` if it is damaged. A sample of any other event is passed over.
    pub fn sample(&mut self, mut wire: Wire, events: &mut Vec<Event>) -> Option<()> {
        let attribute = self.attribute(wire)?;
        let (has, read_format) = (attribute.sample_type, attribute.read_format);
        if !attribute.is_tracepoint || has & (RAW | TIME) != RAW | TIME {
            return Some(());
        }
        skip(&mut wire, has & (IDENTIFIER | IP))?;
        let (pid, tid) = if has & TID != 0 {
            (wire.u32()?, wire.u32()?)
        } else {
            (0, 0)
        };
        self.time_ns = wire.u64()?;
        self.tell_of_loss(events);
        skip(&mut wire, has & (ADDRESS | ID | STREAM_ID | CPU | PERIOD))?;
        if has & READ != 0 {
            skip_counters(&mut wire, read_format)?;
        }
        if has & CALLCHAIN != 0 {
            let frames = wire.u64()?;
            wire.take(frames.checked_mul(8)?)?;
        }
        let bytes = wire.u32()?;
        wire.rest = wire.take(bytes.into())?;
        let Some(format) = self.formats.get(&wire.clone().u16()?) else {
            return Some(());
        };
        let raw = Raw { format, wire };
        let mut event = Event::new(self.time_ns, format.action.clone());
        read_fields(&mut event, &raw)?;
        event.task = match raw.text(Field::Comm) {
            Some(comm) => self.tasks.named(tid, Some(pid), comm),
            None => self.tasks.get(tid, Some(pid)),
        };
        events.push(event);
        Some(())
    }

    /// The kernel tells of a loss just before the sample that ends it, which then dates it.
    pub fn lost(&mut self, mut wire: Wire) -> Option<()> {
        let (_id, count) = (wire.u64()?, wire.u64()?);
        self.lost = Some(count.saturating_add(self.lost.unwrap_or(0)));
        Some(())
    }

    pub fn tell_of_loss(&mut self, events: &mut Vec<Event>) {
        events.extend(
            self.lost
                .take()
                .map(|count| Event::new(self.time_ns, Action::Lost(count))),
        );
    }
}
