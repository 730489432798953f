//! `diff`: two recordings, read in turn and compared.

use std::path::{Path, PathBuf};

use clap::Args;
use model::{Error, Result, Value, units};
use views::diff::{self, Comparison, Summary};

use crate::options::{Destination, Filters};
use crate::signals::Interrupt;
use crate::{files, run, status, top};

pub const NAME: &str = "diff";

#[derive(Args)]
pub struct Options {
    /// The recording or trace from before; `-` is standard input
    #[arg(value_name = "A")]
    before: PathBuf,
    /// The one from after
    #[arg(value_name = "B")]
    after: PathBuf,
    #[command(flatten)]
    own: diff::Args,
    /// Read only this much of each: 10, 500ms, 2m
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    duration: Option<u64>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(options: Options) -> Result<u8> {
    let paths = [&options.before, &options.after];
    if paths.iter().all(|path| files::is_standard(path)) {
        return Err(Error::Usage("only one of A and B can be `-`".into()));
    }
    let destination = &options.destination;
    for path in paths {
        files::check_distinct(path, destination.output.as_deref())?;
    }
    // Both are opened first, so that a mistyped B does not wait for all of A to be read.
    let open = |path| top::open_recording(path, options.filters.filter());
    let replays = [open(paths[0])?, open(paths[1])?];
    let interrupts = [
        Interrupt::while_reading(paths[0])?,
        Interrupt::while_reading(paths[1])?,
    ];
    let [a, b] = replays;
    let summarise = |path: &Path, mut replay| -> Result<Summary> {
        let mut summary = options.own.summary(path.display().to_string());
        run::quietly(&mut summary, &mut replay, options.duration)?;
        match interrupts.iter().any(Interrupt::came) {
            true => Err(Error::Failed("interrupted; nothing was compared".into())),
            false => Ok(summary),
        }
    };
    let comparison = Comparison::new([summarise(paths[0], a)?, summarise(paths[1], b)?]);

    let mut tables = diff::tables();
    let loss_table = (destination.format == "json").then(status::loss_table);
    tables.extend(loss_table.clone());
    let mut out = destination.open(&tables)?;
    let outcome = comparison.write(&options.own, &mut *out);
    let ending = loss_table.map_or(Ok(()), |table| {
        let [a, b] = comparison.loss().map(|loss| status::loss_row(&loss));
        out.row(&table, &Vec::from_iter(a.into_iter().zip(b).map(both)))
    });
    let written = ending.and_then(|()| out.flush());
    // A closed pipe must not turn a failed check into a success.
    outcome.and(written.map(|()| 0).map_err(Error::from))
}

fn both<'a>(losses: (Value<'a>, Value<'a>)) -> Value<'a> {
    match losses {
        (Value::Int(a), Value::Int(b)) => a.saturating_add(b).into(),
        (Value::Bool(a), Value::Bool(b)) => (a || b).into(),
        _ => Value::Unknown,
    }
}
