//! The size of the page cache, which no probe is needed for.

use model::{Event, EventKind, Record};

/// Appends what /proc/meminfo says now. `time_ns` must be no earlier than the last record.
pub fn sample(time_ns: u64, records: &mut Vec<Record>) {
    let table = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    for (kind, key) in [
        (EventKind::Buffers, "Buffers:"),
        (EventKind::Cached, "Cached:"),
    ] {
        let kib = table.lines().find_map(|line| {
            let value = line.strip_prefix(key)?.strip_suffix("kB")?;
            value.trim().parse::<u64>().ok()
        });
        records.extend(kib.map(|kib| {
            Record::Event(Event {
                amount: kib * 1024,
                ..Event::new(kind, time_ns)
            })
        }));
    }
}
