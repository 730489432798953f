//! The few things that matter most in a trace, each with its evidence and what to try.
//!
//! A rule asks for a volume and a proportion, and never for a speed, so that it reads a fast disk
//! as it does a slow one. docs/findings.md lists them all.

use std::cmp::Reverse;
use std::io;

use model::link::Served;
use model::units::{counted, time};
use model::{Bio, Call, Column, File, Info, Known, Loss, Output, Sum, Table, Task, Value, row};

use super::totals::Totals;
use crate::calls::{COMM, PID, place, who};

mod calls;
mod devices;
mod program;
mod queueing;
mod reads;
mod signs;
#[cfg(test)]
mod tests;
mod writes;

use program::Program;
pub use signs::Signs;
use signs::Toll;

const LINE_WIDTH: usize = 100;
/// JSON has so many findings at most.
const MAX_FINDINGS: usize = 1000;

/// Its word in JSON, and its title.
type Kind = (&'static str, &'static str);

#[derive(Default)]
pub struct Finding {
    kind: Kind,
    toll: Toll,
    task: Known<Task>,
    /// The file that cost most, of `files`.
    file: Known<File>,
    files: u64,
    disk: Option<String>,
    /// The process that was in the way.
    other: Known<Task>,
    evidence: String,
    advice: String,
}

/// Gathers the evidence that belongs to no one process and file. The rest is in each row's [`Signs`].
#[derive(Default)]
pub struct Detective {
    fetches: reads::Fetches,
    devices: devices::Devices,
    queues: queueing::Queues,
}

impl Detective {
    pub fn call(&mut self, call: &Call) {
        self.fetches.note_call(call);
    }

    pub fn bio(&mut self, bio: &Bio, totals: &mut Totals) {
        let again = self.fetches.note(bio);
        if again > 0 {
            let signs = &mut totals.row_for(&bio.blame).signs;
            signs.refetched.add(again, bio.queued_ns..bio.queued_ns, 0);
        }
    }

    pub fn request(&mut self, served: &Served) {
        self.devices.note(&served.request);
        self.queues.note(&served.request);
    }

    pub fn other_user(&mut self, sum: &Sum) {
        self.queues.note_untraced(sum);
    }

    /// Errors come first, since they cost more than time. The rest go by their cost.
    pub fn conclude(&self, totals: &Totals, end_ns: u64, loss: &Loss) -> Vec<Finding> {
        let programs = Program::all(totals);
        let mut findings = Vec::new();
        calls::find(&programs, &mut findings);
        reads::find(&programs, loss, &mut findings);
        writes::find(&programs, totals, &mut findings);
        self.devices.find(&mut findings);
        self.queues.find(end_ns, &mut findings);
        findings.sort_by_key(|it| (it.kind != devices::ERRORS, Reverse(it.toll.ns)));
        findings.truncate(MAX_FINDINGS);
        findings
    }
}

impl Finding {
    /// A trace without latencies still shows patterns, but not what they cost.
    fn cost_ns(&self) -> Option<u64> {
        (self.toll.ns > 0).then_some(self.toll.ns)
    }

    fn heading(&self) -> String {
        let mut subject = Vec::new();
        subject.extend(self.task.is_some().then(|| who(&self.task)));
        subject.extend(self.file.as_deref().map(|file| match self.files {
            ..=1 => place(file),
            files => format!("{} and {}", place(file), counted(files - 1, "more file")),
        }));
        subject.extend(self.disk.as_ref().map(|disk| format!("on {disk}")));
        let cost = self.cost_ns().map_or("time unknown".into(), time);
        let heading = format!("{} ({cost})", self.kind.1);
        if subject.is_empty() {
            heading
        } else {
            format!("{heading}: {}", subject.join(", "))
        }
    }
}

pub fn table() -> Table {
    let columns = [
        Column::new("rank", "From 1: errors, then the costliest first"),
        Column::new("kind", "The rule that found it; see findings.md"),
        Column::new("title", "Its name in text"),
        Column::new("cost_ns", "The time that it cost, as the rule reckons it"),
        PID,
        COMM,
        Column::new("path", "The file that cost most"),
        Column::new("files", "How many files share in it"),
        Column::new("disk", "The whole disk, if it is about one"),
        Column::new("count", "The calls, bios or requests at fault"),
        Column::new("bytes", "Their bytes"),
        Column::new("start_ns", "When the first of them began"),
        Column::new("end_ns", "When the last ended"),
        Column::new("other_pid", "The process that was in the way"),
        Column::new("other_comm", "Its name"),
        Column::new("evidence", "What was seen, as a sentence"),
        Column::new("advice", "What to try"),
    ];
    Table::new("finding", columns)
}

pub fn write(findings: &[Finding], out: &mut dyn Output) -> io::Result<()> {
    let table = table();
    for (finding, rank) in findings.iter().zip(1_u64..) {
        let toll = &finding.toll;
        let values = row![
            rank,
            finding.kind.0,
            finding.kind.1,
            finding.cost_ns(),
            Value::pid(&finding.task),
            Value::comm(&finding.task),
            Value::path(&finding.file),
            (finding.files > 0).then_some(finding.files),
            finding.disk.as_ref(),
            toll.count,
            toll.bytes,
            toll.span.as_ref().map(|span| span.start),
            toll.span.as_ref().map(|span| span.end),
            Value::pid(&finding.other),
            Value::comm(&finding.other),
            &finding.evidence,
            &finding.advice,
        ];
        out.row(&table, &values)?;
    }
    Ok(())
}

pub fn tell(
    findings: &[Finding],
    shown: usize,
    info: &Info,
    out: &mut dyn Output,
) -> io::Result<()> {
    out.line("")?;
    if findings.is_empty() {
        return out.line(match info.layers.calls {
            true => "Findings: nothing stands out.",
            false => {
                "Findings: nothing stands out, but most rules need calls, which this trace lacks."
            }
        });
    }
    out.line("Findings, with the time that each cost")?;
    for (finding, rank) in findings.iter().take(shown).zip(1..) {
        out.line(&format!("{rank:>3}. {}", finding.heading()))?;
        paragraph(&finding.evidence, out)?;
        paragraph(&format!("Try: {}", finding.advice), out)?;
    }
    match findings.len().saturating_sub(shown) {
        0 => Ok(()),
        more => out.line(&format!(
            "  and {more} more; --findings {} shows all",
            findings.len()
        )),
    }
}

fn paragraph(text: &str, out: &mut dyn Output) -> io::Result<()> {
    const INDENT: &str = "    ";
    let mut line = INDENT.to_owned();
    for word in text.split(' ') {
        if line.len() + word.len() >= LINE_WIDTH && line != INDENT {
            out.line(&std::mem::replace(&mut line, INDENT.into()))?;
        }
        line.extend([" ", word]);
    }
    out.line(&line)
}
