//! Sums over time, at the finest resolution that fits a budget of cells.

use rustc_hash::FxHashMap;

/// About a microsecond.
const FINEST: u32 = 10;
const COARSEST: u32 = 62;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cell {
    pub count: i64,
    pub sum: i128,
}

/// Only cells that hold something take room, so a short or sparse trace keeps its detail.
pub struct Grid {
    /// A column is 2 to this power nanoseconds wide.
    shift: u32,
    /// By column and row.
    cells: FxHashMap<(u64, u32), Cell>,
    budget: usize,
}

impl Grid {
    pub fn new(budget: usize) -> Self {
        Self {
            shift: FINEST,
            cells: FxHashMap::default(),
            budget,
        }
    }

    pub fn width_ns(&self) -> u64 {
        1 << self.shift
    }

    pub fn add(&mut self, time_ns: u64, row: u32, count: i64, sum: i128) {
        let cell = self.cells.entry((time_ns >> self.shift, row)).or_default();
        cell.count += count;
        cell.sum += sum;
        while self.cells.len() > self.budget && self.shift < COARSEST {
            self.coarsen();
        }
    }

    pub fn coarsen(&mut self) {
        *self = self.no_finer_than(2 << self.shift);
    }

    /// A copy whose columns are at least this wide.
    pub fn no_finer_than(&self, width_ns: u64) -> Self {
        let shift = (width_ns.clamp(1, 1 << COARSEST).next_power_of_two().ilog2()).max(self.shift);
        let mut cells = FxHashMap::<_, Cell>::default();
        for (&(column, row), more) in &self.cells {
            let cell = cells
                .entry((column >> (shift - self.shift), row))
                .or_default();
            cell.count += more.count;
            cell.sum += more.sum;
        }
        Self {
            shift,
            cells,
            budget: self.budget,
        }
    }

    /// Column, row and cell, in the order of time.
    pub fn sorted(&self) -> Vec<(u64, u32, Cell)> {
        let cells = self.cells.iter();
        let mut cells: Vec<_> = cells.map(|(key, cell)| (key.0, key.1, *cell)).collect();
        cells.sort_unstable_by_key(|&(column, row, _)| (column, row));
        cells
    }
}
