//! The two tables that the probes sum into by turns.

use libbpf_rs::{MapCore, MapFlags, MapHandle, MapType};
use model::Result;

use crate::loader::failed;
use crate::rings::{create_map, install};
use crate::wire::{Plain, sum_key, sum_value};

const ENTRIES_PER_CPU: u32 = 2048;
const LEAST_ENTRIES: u32 = 1 << 14;
const BATCH: u32 = 4096;

pub struct SumTables {
    /// The first is in use.
    tables: [MapHandle; 2],
}

impl SumTables {
    pub fn new(outer: &impl MapCore, cpus: u32) -> Result<Self> {
        let entries = (cpus * ENTRIES_PER_CPU).max(LEAST_ENTRIES);
        let table = || {
            create_map(
                MapType::Hash,
                size_of::<sum_key>(),
                size_of::<sum_value>(),
                entries,
            )
            .map_err(failed("allocate the table of sums"))
        };
        let tables = [table()?, table()?];
        install(outer, &tables[..1]).map_err(failed("install the table of sums"))?;
        Ok(Self { tables })
    }

    /// The kernel ends the swap only when no probe can still be adding to the old table.
    pub fn take(&mut self, outer: &impl MapCore) -> Result<Vec<(sum_key, sum_value)>> {
        self.tables.swap(0, 1);
        install(outer, &self.tables[..1]).map_err(failed("swap the tables of sums"))?;
        let entries = self.tables[1]
            .lookup_and_delete_batch(BATCH, MapFlags::ANY, MapFlags::ANY)
            .map_err(failed("read the sums"))?;
        Ok(entries
            .filter_map(|(key, value)| sum_key::read(&key).zip(sum_value::read(&value)))
            .collect())
    }
}
