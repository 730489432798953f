//! `record`: a view that saves what it is given.

mod series;
mod trigger;
mod window;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::Args;
use formats::{Mark, Packer};
use model::{
    Error, Info, Layers, Loss, Needs, Output, Record, Result, Schedule, Table, View, units,
};

use self::series::Series;
use self::trigger::Trigger;
use self::window::Window;
use crate::files::{self, Target};
use crate::live::Tracer;
use crate::options::Scope;
use crate::signals::{Interrupt, SaveRequest};
use crate::status;

pub const NAME: &str = "record";
const ALL_LAYERS: &str = "all";

/// With the source's own delay, this keeps what a crash can lose under a second.
const FRAME_EVERY_NS: u64 = 400_000_000;
/// So that a part of a recording has its own part of the totals of other processes.
const SUMS_EVERY_NS: u64 = 1_000_000_000;
const LEAST_MAX_BYTES: u64 = 64 << 10;
/// Far more than a record takes, so that a file has room for many frames.
const RECORD_ALLOWANCE_BYTES: u64 = 256;

#[derive(Args)]
#[command(group = clap::ArgGroup::new("in_parts").multiple(true))]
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
    /// Keep only the last TIME, in memory, and save it on SIGUSR1, Ctrl-C or a trigger
    #[arg(long, value_name = "TIME", value_parser = units::parse_time, group = "in_parts")]
    last: Option<u64>,
    /// With --last, save on 'latency>100ms', 'device>20ms', 'fsync>1s' or 'error' (repeatable)
    #[arg(long, value_name = "CONDITION", value_parser = Trigger::parse, requires = "last")]
    trigger: Vec<Trigger>,
    /// Go on in a new, numbered file at this size; with --last, the memory to use [128M]
    #[arg(long, value_name = "SIZE", value_parser = max_size, group = "in_parts")]
    max_size: Option<u64>,
    /// Keep only the newest N files of this run
    #[arg(long, value_name = "N", requires = "in_parts")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    keep: Option<u32>,
    #[command(flatten)]
    scope: Scope,
}

fn max_size(text: &str) -> std::result::Result<u64, String> {
    Some(units::parse_size(text)?)
        .filter(|bytes| *bytes >= LEAST_MAX_BYTES)
        .ok_or_else(|| "expected a size of at least 64k".into())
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
    let (scope, path) = (options.scope, options.output);
    if files::is_standard(&path) && (io::stdout().is_terminal() || !scope.command.is_empty()) {
        return Err(Error::Usage(
            "`-o -` cannot share standard output with a terminal or CMD; name a file".into(),
        ));
    }
    let target = files::inspect_recording(&path, options.force)?;
    if target == Target::Stream && (options.last.is_some() || options.max_size.is_some()) {
        return Err(Error::Usage(
            "--last and --max-size may write several files; give -o the name of a file".into(),
        ));
    }
    // Caught even with no window, so that a stray signal does not cut the recording.
    let request = SaveRequest::catch()?;
    let window = |span_ns| Window::new(span_ns, options.max_size, options.trigger, request);
    let most_records = options.max_size.unwrap_or(u64::MAX) / RECORD_ALLOWANCE_BYTES;
    let rotate_at = options.max_size.filter(|_| options.last.is_none());
    let mut recorder = Recorder {
        needs: chosen_needs(options.stacks, &options.layers),
        packer: Packer::with_most_records(most_records.try_into().unwrap_or(usize::MAX)),
        series: Series::new(path, target, rotate_at, options.keep),
        window: options.last.map(window),
        interrupt: Interrupt::catch()?.or_hangup()?,
        frame_every_ns: FRAME_EVERY_NS.min(options.last.unwrap_or(u64::MAX) / 4),
        packed_ns: 0,
        time_ns: 0,
    };
    // Both owner and submitter are kept, for each view of the recording to choose between.
    let mut tracer = Tracer::attach(scope.filter(), recorder.needs(), &scope, false)?;
    crate::run::quietly(&mut recorder, &mut tracer, scope.duration)
        .inspect_err(|_| recorder.series.abandon())
}

struct Recorder {
    needs: Needs,
    packer: Packer,
    series: Series,
    window: Option<Window>,
    interrupt: Interrupt,
    frame_every_ns: u64,
    packed_ns: u64,
    time_ns: u64,
}

impl Recorder {
    fn end_frame(&mut self) -> Result<()> {
        self.packed_ns = self.time_ns;
        let packed = self.packer.pack(self.time_ns)?;
        match &mut self.window {
            Some(window) => window.keep(packed, &mut self.series),
            None => self.series.append(&packed),
        }
    }
}

impl View for Recorder {
    fn needs(&self) -> Needs {
        self.needs.clone()
    }

    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }

    fn schedule(&self) -> Schedule {
        Schedule {
            every_ns: Some(SUMS_EVERY_NS),
            ..Schedule::default()
        }
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.series.info = info.clone();
        match self.window {
            Some(_) => Ok(()),
            None => self.series.begin_file(Mark::default()),
        }
    }

    fn record(&mut self, mut record: Record, out: &mut dyn Output) -> Result<()> {
        self.record_in_place(&mut record, out)
    }

    fn record_in_place(&mut self, record: &mut Record, _: &mut dyn Output) -> Result<()> {
        if let Some(window) = &mut self.window {
            window.watch(record);
        }
        if self.packer.push(record) {
            self.end_frame()?;
        }
        Ok(())
    }

    fn advance(&mut self, time_ns: u64, _: &mut dyn Output) -> Result<()> {
        self.time_ns = time_ns;
        let saves = self.window.as_mut().is_some_and(|it| it.is_due(time_ns));
        if saves || time_ns >= self.packed_ns + self.frame_every_ns {
            self.end_frame()?;
        }
        match &mut self.window {
            Some(window) if saves => window.save(&mut self.series),
            _ => Ok(()),
        }
    }

    fn end(&mut self, _: &mut Loss, _: &mut dyn Output) -> Result<()> {
        self.end_frame()?;
        let Some(window) = &mut self.window else {
            return self.series.end_file();
        };
        if window.is_wanted(self.interrupt.came()) {
            return window.save(&mut self.series);
        }
        status::say("No trigger is waiting, so the last window was not saved.");
        Ok(())
    }
}
