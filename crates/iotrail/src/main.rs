//! `EXPLAIN ANALYZE` for Linux file I/O.

mod child;
mod cli;
mod commands;
mod completions;
mod diff;
mod doctor;
mod export;
mod files;
mod list;
mod live;
mod manual;
mod options;
mod probe;
mod progress;
mod query;
mod record;
mod replay;
mod report;
mod run;
mod serve;
mod signals;
mod status;
mod top;

use std::io::ErrorKind;
use std::process::ExitCode;

use clap::ArgMatches;
use model::{Error, Result, View};

use crate::options::{Destination, Scope, ViewOptions};
use crate::run::Feed;

fn main() -> ExitCode {
    let (name, matches) = cli::parse();
    let outcome = match views::TOOLS.iter().find(|tool| tool.name == name) {
        Some(tool) => (tool.build)(&matches).and_then(|mut view| show(&mut *view, &matches)),
        None => {
            let action = commands::ACTIONS.iter().find(|action| action.name == name);
            (action.expect("clap knows no other commands").run)(&matches)
        }
    };
    ExitCode::from(match outcome {
        Ok(status) => status,
        Err(Error::Output(error)) if error.kind() == ErrorKind::BrokenPipe => 0,
        Err(error) => {
            status::error(&error);
            error.exit_status()
        }
    })
}

/// Runs a view, live or on a recording, and returns the exit status.
fn show(view: &mut dyn View, matches: &ArgMatches) -> Result<u8> {
    show_with(view, options::from(matches))
}

fn show_with(view: &mut dyn View, options: ViewOptions) -> Result<u8> {
    let ViewOptions {
        input,
        scope,
        mut destination,
    } = options;
    if view.wants_json() {
        destination.format = "json".into();
    }
    let mut filter = scope.filter();
    view.narrow(&mut filter);
    let Some(input) = input else {
        let charge_submitter = filter.submitter;
        let mut needs = view.needs();
        if destination.format != "text" {
            needs.omits = Default::default();
        }
        let mut tracer = live::Tracer::attach(filter, needs, &scope, charge_submitter)?;
        let file = files::create_output(destination.output.as_deref())?;
        return present(view, &mut tracer, &scope, &destination, file);
    };
    files::check_distinct(&input, destination.output.as_deref())?;
    let mut replay = replay::Replay::open(&input, filter, view.needs())?;
    replay.give_only(&view.needs());
    let staged = files::Staged::output(destination.output.as_deref())?;
    let outcome = present(view, &mut replay, &scope, &destination, staged.file()?);
    if matches!(outcome, Ok(_) | Err(Error::CheckFailed(_))) {
        staged.commit()?;
    }
    outcome
}

fn present(
    view: &mut dyn View,
    feed: &mut dyn Feed,
    scope: &Scope,
    destination: &Destination,
    file: std::fs::File,
) -> Result<u8> {
    let mut tables = view.tables();
    let loss_table = (destination.format == "json").then(status::loss_table);
    tables.extend(loss_table.clone());
    let mut out = destination.open_on(file, &tables);
    run::run(view, feed, scope.duration, &mut *out, loss_table.as_ref())
}
