//! `record`: a view that saves what it is given.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Args;
use formats::Writer;
use model::units::{self, counted};
use model::{Error, Info, Layers, Loss, Needs, Output, Record, Result, Table, View};

use crate::files::{self, Target};
use crate::live::Tracer;
use crate::options::Scope;
use crate::status;

pub const NAME: &str = "record";
const ALL_LAYERS: &str = "all";

/// With the source's own delay, this keeps what a crash can lose under a second.
const FRAME_EVERY: Duration = Duration::from_millis(400);

#[derive(Args)]
pub struct Options {
    /// The recording to make, such as run.iotrail; `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
    /// Record the stack that submitted each bio, for biostacks
    #[arg(long)]
    stacks: bool,
    /// Record these too, for the file-system and cache tools
    ///
    /// `all` leaves out, with a warning, those that need function probes on a kernel with none.
    #[arg(long, value_name = "LAYER,...", value_delimiter = ',', value_parser = layer_names())]
    layers: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

fn layer_names() -> Vec<&'static str> {
    let names = Layers::default().extras().map(|(name, _)| name);
    names.into_iter().chain([ALL_LAYERS]).collect()
}

fn chosen_needs(stacks: bool, names: &[String]) -> Needs {
    let is_named = |layer: &str| names.iter().any(|name| name == layer);
    let mut needs = needs(stacks);
    let layers = &mut needs.layers;
    if is_named(ALL_LAYERS) {
        layers.extras().into_iter().for_each(|(_, on)| *on = true);
        if let Err(reason) = capture::check_function_probes() {
            (layers.dentries, layers.inodes, layers.functions) = (false, false, false);
            status::warn(&format!(
                "leaving out dentries, inodes and functions: each {reason}"
            ));
        }
    }
    for (name, on) in layers.extras() {
        *on |= is_named(name);
    }
    needs
}

pub fn needs(stacks: bool) -> Needs {
    Needs {
        layers: Layers {
            stacks,
            others: true,
            dirty: true,
            ..Layers::LINKED
        },
        ..Needs::default()
    }
}

pub fn run(options: Options) -> Result<u8> {
    let scope = options.scope;
    if files::is_standard(&options.output)
        && (io::stdout().is_terminal() || !scope.command.is_empty())
    {
        return Err(Error::Usage(
            "`-o -` cannot share standard output with a terminal or CMD; name a file".into(),
        ));
    }
    let mut recorder = Recorder {
        target: files::inspect_recording(&options.output, options.force)?,
        path: options.output,
        needs: chosen_needs(options.stacks, &options.layers),
        writer: None,
        last_frame: Instant::now(),
        time_ns: None,
        counts: [0; 4],
    };
    // Both owner and submitter are kept, for each view of the recording to choose between.
    let mut tracer = Tracer::attach(scope.filter(), recorder.needs(), &scope, false)?;
    let mut out = render::open(render::Format::Text, Box::new(io::sink()), false, &[]);
    let outcome = crate::run::run(&mut recorder, &mut tracer, scope.duration, &mut *out, None);
    let is_empty = recorder.time_ns.is_none() && recorder.counts == [0; 4];
    if outcome.is_err() && is_empty && recorder.writer.is_some() {
        recorder.remove();
    }
    outcome
}

struct Recorder {
    path: PathBuf,
    target: Target,
    needs: Needs,
    writer: Option<Writer<File>>,
    last_frame: Instant,
    time_ns: Option<u64>,
    /// Calls, bios, requests and events.
    counts: [u64; 4],
}

impl Recorder {
    fn remove(&self) {
        if self.target != Target::Stream {
            let _ = fs::remove_file(&self.path);
        }
    }

    fn write(&mut self, act: impl FnOnce(&mut Writer<File>) -> io::Result<()>) -> Result<()> {
        let result = self.writer.as_mut().map_or(Ok(()), act);
        result.map_err(|error| self.failure(error, "; what was written so far can be read"))
    }

    fn failure(&self, error: io::Error, comfort: &str) -> Error {
        if error.kind() == ErrorKind::BrokenPipe {
            return Error::Output(error);
        }
        let path = self.path.display();
        Error::Failed(format!("cannot write {path}: {error}{comfort}"))
    }
}

impl View for Recorder {
    fn needs(&self) -> Needs {
        self.needs.clone()
    }

    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        let file = files::create_recording(&self.path, self.target)?;
        let writer = Writer::new(file, info).inspect_err(|_| self.remove());
        self.writer = Some(writer.map_err(|error| self.failure(error, ""))?);
        Ok(())
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        match record {
            Record::Call(_) => self.counts[0] += 1,
            Record::Bio(_) => self.counts[1] += 1,
            Record::Request(_) => self.counts[2] += 1,
            Record::Event(_) => self.counts[3] += 1,
            _ => {}
        }
        self.write(|writer| writer.push(record))
    }

    fn advance(&mut self, time_ns: u64, _: &mut dyn Output) -> Result<()> {
        self.time_ns = Some(time_ns);
        if self.last_frame.elapsed() < FRAME_EVERY {
            return Ok(());
        }
        self.last_frame = Instant::now();
        self.write(|writer| writer.flush(time_ns))
    }

    fn end(&mut self, _: &mut Loss, _: &mut dyn Output) -> Result<()> {
        let time_ns = self.time_ns.unwrap_or(0);
        self.write(|writer| writer.finish(time_ns))?;
        let [calls, bios, requests, events] = self.counts;
        let events = match events {
            0 => String::new(),
            _ => format!("{}, ", counted(events, "event")),
        };
        status::say(&format!(
            "Wrote {}: {}, {events}{} and {} over {}, in {}.",
            self.path.display(),
            counted(calls, "call"),
            counted(bios, "bio"),
            counted(requests, "request"),
            units::time(time_ns),
            units::bytes(self.writer.as_ref().map_or(0, Writer::bytes_written)),
        ));
        Ok(())
    }
}
