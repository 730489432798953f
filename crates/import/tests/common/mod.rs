//! Reading a whole trace from memory.

#![allow(dead_code, reason = "each file of tests uses a part")]

use std::io::Cursor;
use std::path::PathBuf;

use iotrail_import::{Meter, Opened, open_stream};
use model::{Bio, Info, Loss, Record, Request, Source};

#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    pub info: Info,
    pub bios: Vec<Bio>,
    pub requests: Vec<Request>,
    pub loss: Loss,
    pub notes: Vec<String>,
}

pub fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures", name]
        .iter()
        .collect()
}

pub fn drain(opened: model::Result<Opened>) -> Result<Trace, String> {
    let Opened::Foreign(mut importer) = opened.map_err(|error| error.to_string())? else {
        return Err("a recording".into());
    };
    let mut trace = Trace::default();
    let mut records = Vec::new();
    while !(importer.read(u64::MAX, &mut records))
        .map_err(|error| error.to_string())?
        .ended
    {}
    for record in records {
        match record {
            Record::Bio(bio) => trace.bios.push(bio),
            Record::Request(request) => trace.requests.push(request),
            Record::Loss(loss) => trace.loss = loss,
            other => panic!("{other:?}"),
        }
    }
    (trace.info, trace.notes) = (importer.info().clone(), importer.notes());
    Ok(trace)
}

pub fn try_read(bytes: impl AsRef<[u8]>) -> Result<Trace, String> {
    drain(open_stream(
        Cursor::new(bytes.as_ref().to_vec()),
        "FILE",
        &Meter::default(),
    ))
}

#[track_caller]
pub fn read(bytes: impl AsRef<[u8]>) -> Trace {
    try_read(bytes).unwrap()
}

impl Trace {
    /// A line for each request: `owner op sector+sectors queue/device`, in microseconds.
    pub fn brief(&self) -> Vec<String> {
        let shown = |ns: Option<u64>| ns.map_or("?".into(), |ns| (ns / 1000).to_string());
        let line = |request: &Request| {
            let (extent, owner) = (&request.extent, request.blame.owner.as_ref());
            format!(
                "{} {} {}+{} {}/{}",
                owner.map_or("?", |task| &task.comm),
                extent.op.word(),
                extent
                    .sector
                    .map_or("-".into(), |sector| sector.to_string()),
                extent.bytes / 512,
                shown(request.queue_ns()),
                shown(request.device_ns())
            )
        };
        self.requests.iter().map(line).collect()
    }
}
