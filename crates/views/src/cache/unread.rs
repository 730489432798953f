//! The pages that were fetched into the cache and have not been used since.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use model::{File, Inode};

const MAX_RUNS: usize = 1 << 20;

/// Pages that came together.
#[derive(Clone)]
pub struct Run {
    pub pages: u64,
    pub added_ns: u64,
    /// Nothing had asked for them.
    pub ahead: bool,
    pub file: Rc<File>,
}

#[derive(Default)]
pub struct Unread {
    /// By file and first page. Runs do not overlap.
    runs: BTreeMap<(Inode, u64), Run>,
    /// Pages that were let go for lack of room.
    pub forgotten: u64,
}

impl Unread {
    /// The run's pages must not be here already.
    pub fn insert(&mut self, inode: Inode, first: u64, run: Run) {
        if self.runs.len() >= MAX_RUNS {
            let mut times: Vec<u64> = self.runs.values().map(|run| run.added_ns).collect();
            let median = *times.select_nth_unstable(MAX_RUNS / 2).1;
            self.runs.retain(|_, run| {
                let kept = run.added_ns > median;
                self.forgotten += if kept { 0 } else { run.pages };
                kept
            });
        }
        self.runs.insert((inode, first), run);
    }

    /// Takes these pages out, and hands over those that were here.
    pub fn take(&mut self, inode: Inode, pages: Range<u64>, mut each: impl FnMut(Run)) {
        let Range { start, end } = pages;
        while let Some((&(_, from), run)) = self.runs.range((inode, 0)..(inode, end)).next_back()
            && start < end
            && from.saturating_add(run.pages) > start
        {
            let (to, run) = (from.saturating_add(run.pages), run.clone());
            let part = |pages| Run {
                pages,
                ..run.clone()
            };
            self.runs.remove(&(inode, from));
            if to > end {
                self.runs.insert((inode, end), part(to - end));
            }
            if from < start {
                self.runs.insert((inode, from), part(start - from));
            }
            each(part(to.min(end) - from.max(start)));
        }
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Run> + use<> {
        std::mem::take(&mut self.runs).into_values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_handed_over_once() {
        let mut unread = Unread::default();
        let run = Run {
            pages: 10,
            added_ns: 0,
            ahead: true,
            file: Rc::default(),
        };
        unread.insert(Inode::default(), 0, run.clone());
        unread.insert(Inode::default(), 20, run);
        let taken = [5..25, 5..25, 2..2, 2..3, 0..99].map(|pages| {
            let mut sum = 0;
            unread.take(Inode::default(), pages, |run| sum += run.pages);
            sum
        });
        assert_eq!(taken, [10, 0, 0, 1, 9]);
    }
}
