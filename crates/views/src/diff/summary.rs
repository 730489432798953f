//! One recording's totals: overall, for each file and for each disk, by operation.

use std::collections::BTreeMap;
use std::rc::Rc;

use model::link::OpenBios;
use model::{Blame, BlameFlags, BlockOp, Call, CallFlags, CallOp, File, FileKind, Histogram, Info};
use model::{Known, Layers, Loss, Needs, Output, Period, Record, Request, Result, Table, View};

use crate::bounded::OVERFLOW;

/// Further files share one row, so that the totals stay exact.
const MAX_FILES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Calls,
    Requests,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Op {
    Call(CallOp),
    Request(BlockOp),
}

impl Op {
    pub fn layer(self) -> Layer {
        match self {
            Self::Call(_) => Layer::Calls,
            Self::Request(_) => Layer::Requests,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Call(op) => op.word(),
            Self::Request(op) => op.word(),
        }
    }
}

#[derive(Clone, Default)]
pub struct Figures {
    pub count: u64,
    pub bytes: u64,
    pub errors: u64,
    pub has_unknown_outcomes: bool,
    pub latency: Histogram,
    pub max_ns: Option<u64>,
}

pub type Ops = BTreeMap<Op, Figures>;

impl Figures {
    fn add(&mut self, bytes: u64, error: Option<u32>, latency_ns: Option<u64>) {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        self.errors += u64::from(error > Some(0));
        self.has_unknown_outcomes |= error.is_none();
        self.max_ns = self.max_ns.max(latency_ns);
        if let Some(ns) = latency_ns {
            self.latency.add(ns);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.errors += other.errors;
        self.has_unknown_outcomes |= other.has_unknown_outcomes;
        self.max_ns = self.max_ns.max(other.max_ns);
        self.latency.merge(&other.latency);
    }

    /// Those of one operation, or of a whole layer, whose bytes are then only those of data.
    pub fn of(ops: Option<&Ops>, layer: Layer, word: Option<&str>) -> Self {
        let mut sum = Self::default();
        for (op, figures) in ops.into_iter().flatten() {
            if op.layer() == layer && word.is_none_or(|word| word == op.word()) {
                let data = sum.bytes;
                sum.merge(figures);
                if word.is_none() && matches!(op, Op::Request(op) if !op.carries_data()) {
                    sum.bytes = data;
                }
            }
        }
        sum
    }

    /// The sum of the latencies.
    pub fn time(&self) -> Option<u64> {
        (self.count == 0 || self.max_ns.is_some()).then(|| self.latency.total())
    }
}

#[derive(Default)]
pub struct Summary {
    pub(super) name: String,
    pub(super) info: Info,
    pub(super) loss: Loss,
    pub(super) elapsed_ns: u64,
    pub(super) all: Ops,
    pub(super) files: BTreeMap<String, Ops>,
    pub(super) disks: BTreeMap<String, Ops>,
    groups: Vec<String>,
    bios: OpenBios,
}

/// `*` stands for any text, slashes included.
pub(super) fn matches(pattern: &str, path: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = path.strip_prefix(parts.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty();
    };
    for part in parts {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

fn named<'a>(table: &'a mut BTreeMap<String, Ops>, name: &str) -> &'a mut Ops {
    if !table.contains_key(name) {
        let name = if table.len() < MAX_FILES {
            name
        } else {
            OVERFLOW
        };
        return table.entry(name.into()).or_default();
    }
    table.get_mut(name).expect("it was just found")
}

/// Makes the same thing go by the same name on both sides.
pub(super) fn align([a, b]: &mut [Summary; 2]) {
    // A scratch disk gets another name each time.
    if let ([one], [other]) = (
        &Vec::from_iter(a.disks.keys())[..],
        &Vec::from_iter(b.disks.keys())[..],
    ) && one != other
    {
        let both = format!("{one} → {other}");
        for disks in [&mut a.disks, &mut b.disks] {
            *disks = disks
                .pop_first()
                .map(|(_, ops)| (both.clone(), ops))
                .into_iter()
                .collect();
        }
    }
    // A file that one side had no room for would seem to have come or gone.
    let overflowed = [&a, &b].map(|side| side.files.contains_key(OVERFLOW));
    if overflowed[1] {
        a.fold_files_not_in(b);
    }
    if overflowed[0] {
        b.fold_files_not_in(a);
    }
}

impl Summary {
    pub(super) fn new(name: String, groups: Vec<String>) -> Self {
        Self {
            name,
            groups,
            ..Self::default()
        }
    }

    fn fold_files_not_in(&mut self, other: &Self) {
        let mut rest = self.files.remove(OVERFLOW).unwrap_or_default();
        self.files.retain(|name, ops| {
            let is_kept = other.files.contains_key(name);
            for (op, figures) in ops.iter().filter(|_| !is_kept) {
                rest.entry(*op).or_default().merge(figures);
            }
            is_kept
        });
        self.files.insert(OVERFLOW.into(), rest);
    }

    /// By path, since inodes differ from run to run.
    fn of_file(&mut self, file: &Known<File>, op: Op) -> Option<&mut Figures> {
        let path = file.as_ref()?.path.as_ref()?;
        let group = self.groups.iter().find(|pattern| matches(pattern, path));
        let ops = named(&mut self.files, group.unwrap_or(path));
        Some(ops.entry(op).or_default())
    }

    fn add_call(&mut self, call: &Call) {
        // Time in a pipe is time spent waiting for another program, not for storage.
        let kind = call.file.as_ref().map(|file| file.kind);
        if kind == Some(FileKind::Pipe) && !self.info.filter.all_files {
            return;
        }
        let (op, bytes) = (Op::Call(call.op), call.bytes.unwrap_or(0));
        // A fault has no result.
        let error = call.error.or((call.op == CallOp::Fault).then_some(0));
        let latency_ns = (call.latency_ns).filter(|_| !call.flags.contains(CallFlags::SECOND_HALF));
        (self.all.entry(op).or_default()).add(bytes, error, latency_ns);
        if let Some(figures) = self.of_file(&call.file, op) {
            figures.add(bytes, error, latency_ns);
        }
    }

    /// A request counts for its first file, and its bytes are shared out among all of them.
    fn add_request(&mut self, request: &Request) {
        let shares = self.bios.settle(request, |_| {});
        let (extent, op) = (&request.extent, Op::Request(request.extent.op));
        let add = |to: &mut Figures, bytes| to.add(bytes, request.outcome(), request.device_ns());
        let parts = shares.iter().map(|share| (&share.bio.blame, share.bytes));
        let whole = shares.is_empty().then_some((&request.blame, extent.bytes));
        let parts = parts.chain(whole);
        let bytes = (parts.clone()).fold(0, |sum: u64, part| sum.saturating_add(part.1));
        let disk = named(&mut self.disks, &extent.disk.name);
        add(disk.entry(op).or_default(), bytes);
        if request.blame.flags.contains(BlameFlags::BELOW) {
            return;
        }
        add(self.all.entry(op).or_default(), bytes);
        for (
            index,
            (
                Blame {
                    file, call_file, ..
                },
                bytes,
            ),
        ) in parts.enumerate()
        {
            match self.of_file(if file.is_some() { file } else { call_file }, op) {
                Some(figures) if index == 0 => add(figures, bytes),
                Some(figures) => figures.bytes = figures.bytes.saturating_add(bytes),
                None => {}
            }
        }
    }
}

impl View for Summary {
    fn needs(&self) -> Needs {
        Needs {
            layers: Layers::LINKED,
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        Ok(())
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        match record {
            Record::Call(call) => self.add_call(&call),
            Record::Bio(bio) => self.bios.open(Rc::new(bio)),
            Record::Request(request) => self.add_request(&request),
            _ => {}
        }
        Ok(())
    }

    fn report(&mut self, period: Period, _: &mut dyn Output) -> Result<()> {
        self.elapsed_ns = period.end_ns.saturating_sub(period.start_ns);
        Ok(())
    }

    fn end(&mut self, loss: &mut Loss, _: &mut dyn Output) -> Result<()> {
        loss.unlinked += self.bios.unlinked * u64::from(self.info.layers.bios);
        self.loss = *loss;
        Ok(())
    }
}
