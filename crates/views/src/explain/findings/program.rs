//! The rows of all processes of one name, which are judged together: a fault is often spread over
//! many workers or many files.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{Finding, Kind, Toll};
use crate::explain::totals::{Row, Totals, Traffic};

/// What costs less of a program's time in calls than one part in so many is not worth telling.
const NEGLIGIBLE: u64 = 100;

#[derive(Default)]
pub struct Program<'a> {
    pub rows: Vec<&'a Row>,
    pub calls: Toll,
    pub traffic: Traffic,
}

/// The rows that show one sign.
pub struct Suspects<'a> {
    pub rows: Vec<&'a Row>,
    pub worst: &'a Row,
    pub toll: Toll,
}

impl<'a> Program<'a> {
    pub fn all(totals: &'a Totals) -> Vec<Self> {
        let mut programs = BTreeMap::<_, Self>::new();
        for row in totals.rows.iter().filter(|row| !row.overflow) {
            let comm = row.task.as_ref().map(|task| &task.comm);
            let program = programs.entry(comm).or_default();
            program.rows.push(row);
            program.calls.merge(&row.signs.calls);
            program.traffic.merge(&row.traffic);
        }
        programs.into_values().collect()
    }

    /// `None` if no row shows the sign, or if it cost the program next to nothing.
    pub fn suspects(&self, sign: impl Fn(&Row) -> Option<Toll>) -> Option<Suspects<'a>> {
        let tolls = self.rows.iter().filter_map(|&row| Some((row, sign(row)?)));
        let tolls: Vec<_> = tolls.filter(|(_, toll)| toll.count > 0).collect();
        let (worst, _) = tolls.iter().max_by_key(|(_, toll)| (toll.ns, toll.count))?;
        let mut toll = Toll::default();
        tolls.iter().for_each(|(_, more)| toll.merge(more));
        (toll.ns >= self.calls.ns / NEGLIGIBLE).then(|| Suspects {
            rows: tolls.iter().map(|(row, _)| *row).collect(),
            worst,
            toll,
        })
    }
}

impl Suspects<'_> {
    pub fn sum(&self, figure: impl Fn(&Row) -> u64) -> u64 {
        (self.rows.iter()).fold(0, |sum, row| sum.saturating_add(figure(row)))
    }

    pub fn finding(&self, kind: Kind, evidence: String, advice: impl Into<String>) -> Finding {
        // By path, so that a journal that is made anew for each commit is one file.
        let files = self.rows.iter().filter_map(|row| row.file.as_deref());
        let files: FxHashSet<String> = files.map(crate::calls::place).collect();
        Finding {
            kind,
            toll: self.toll.clone(),
            task: self.worst.task.clone(),
            file: self.worst.file.clone(),
            files: files.len() as u64,
            evidence,
            advice: advice.into(),
            ..Finding::default()
        }
    }
}
