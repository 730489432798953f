//! `top`: a screen of processes, files, disks and cgroups, live or from a recording.

mod draw;
mod keys;
mod listing;
mod state;
mod table;
mod terminal;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use clap::Args;
use model::{Info, Loss, Needs, Output, Period, Progress, Record, Result, Schedule, Source};
use model::{Table, View};
use views::top::{self, Collector, Plain};

use crate::live::Tracer;
use crate::options::{Scope, ViewOptions};
use crate::replay::Replay;
use crate::run::{self, Feed};
use crate::signals::Interrupt;
use state::{Mode, State};
use terminal::Screen;

pub const NAME: &str = "top";

/// A busy feed comes round far more often than keys need looking for.
const LOOK_EVERY: Duration = Duration::from_millis(20);

#[derive(Args)]
pub struct Options {
    /// Print plain intervals, as when the output is not a terminal
    #[arg(short = 'b', long)]
    plain: bool,
    #[command(flatten)]
    own: top::Args,
    #[command(flatten)]
    shared: ViewOptions,
}

pub fn run(options: Options) -> Result<u8> {
    let ViewOptions {
        input,
        scope,
        destination,
    } = &options.shared;
    let is_for_people = destination.format == "text" && destination.output.is_none();
    if options.plain || !is_for_people || !terminal::is_usable() {
        return crate::show_with(&mut Plain::new(options.own), options.shared);
    }
    let quit = Cell::new(false);
    let mode = input.as_ref().map_or(Mode::Live, |_| Mode::Recording);
    let mut session = Session::new(mode, &options.own, &quit);
    match input {
        Some(path) => session.play(path, scope),
        None => session.watch(scope),
    }
}

/// Insists only on requests: another tool's trace has no calls, and may have no bios.
pub fn open_recording(path: &Path, filter: model::Filter) -> Result<Replay> {
    let mut needs = Needs::default();
    needs.layers.requests = true;
    Replay::open(path, filter, needs)
}

struct Session<'a> {
    schedule: Schedule,
    collector: Collector,
    state: State,
    screen: Option<Screen>,
    looked: Instant,
    quit: &'a Cell<bool>,
}

impl<'a> Session<'a> {
    fn new(mode: Mode, args: &top::Args, quit: &'a Cell<bool>) -> Self {
        Self {
            schedule: args.schedule(),
            collector: Collector::default(),
            state: State::new(mode, args),
            screen: None,
            looked: Instant::now(),
            quit,
        }
    }

    fn follow(&mut self, feed: &mut dyn Feed, scope: &Scope) -> Result<u8> {
        let outcome = run::quietly(self, feed, scope.duration);
        self.screen = None;
        outcome
    }

    fn watch(&mut self, scope: &Scope) -> Result<u8> {
        let interrupt = Interrupt::catch()?;
        let filter = scope.filter();
        let charge_submitter = filter.submitter;
        let mut feed = Watched {
            tracer: Tracer::attach(filter, top::needs(), scope, charge_submitter)?,
            has_command: !scope.command.is_empty(),
            quit: self.quit,
        };
        let status = self.follow(&mut feed, scope)?;
        let is_timed = scope.duration.is_some() || self.schedule.count.is_some();
        // A command may be over before there was time to look.
        if feed.has_command && !is_timed && !interrupt.came() && !self.quit.get() {
            drop(feed);
            self.state.end(status);
            self.browse()?;
        }
        Ok(status)
    }

    /// Reads it all first, so that seeking takes no time and works on a pipe too.
    fn play(&mut self, path: &Path, scope: &Scope) -> Result<u8> {
        let interrupt = Interrupt::while_reading(path)?;
        self.follow(&mut open_recording(path, scope.filter())?, scope)?;
        if !interrupt.came() {
            self.state.play();
            self.browse()?;
        }
        Ok(0)
    }

    fn browse(&mut self) -> Result<()> {
        while !self.quit.get() {
            self.attend(Duration::from_millis(50))?;
        }
        self.screen = None;
        Ok(())
    }

    /// Takes the keys that come within `wait`, and draws what has changed.
    fn attend(&mut self, wait: Duration) -> Result<()> {
        let screen = match &mut self.screen {
            Some(screen) => screen,
            none => none.insert(Screen::open()?),
        };
        for key in screen.keys(wait) {
            if !self.state.press(key) {
                self.quit.set(true);
                return Ok(());
            }
        }
        let now = Instant::now();
        self.state
            .tick(now - std::mem::replace(&mut self.looked, now));
        if screen.draw(&mut self.state).is_err() {
            // The terminal has gone away.
            self.quit.set(true);
        }
        Ok(())
    }
}

impl View for Session<'_> {
    fn needs(&self) -> Needs {
        top::needs()
    }

    fn tables(&self) -> Vec<Table> {
        Vec::new()
    }

    fn schedule(&self) -> Schedule {
        self.schedule
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.collector = Collector::new(info);
        self.state.info = info.clone();
        Ok(())
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        match record {
            Record::Loss(loss) => self.state.loss = loss,
            record => self.collector.add(record),
        }
        Ok(())
    }

    fn advance(&mut self, _: u64, _: &mut dyn Output) -> Result<()> {
        if self.state.mode == Mode::Live && !self.quit.get() && self.looked.elapsed() > LOOK_EVERY {
            self.attend(Duration::ZERO)?;
        }
        Ok(())
    }

    fn report(&mut self, period: Period, _: &mut dyn Output) -> Result<()> {
        self.state.push(self.collector.take(period));
        Ok(())
    }

    fn end(&mut self, loss: &mut Loss, _: &mut dyn Output) -> Result<()> {
        // The warnings that follow belong on the ordinary screen.
        self.screen = None;
        loss.unlinked += self.collector.unlinked();
        self.state.loss = *loss;
        Ok(())
    }
}

/// The kernel as a feed that ends when the user quits.
struct Watched<'a> {
    tracer: Tracer,
    has_command: bool,
    quit: &'a Cell<bool>,
}

impl Source for Watched<'_> {
    fn info(&self) -> &Info {
        self.tracer.info()
    }

    fn read(&mut self, until_ns: u64, records: &mut Vec<Record>) -> Result<Progress> {
        if self.quit.get() {
            self.tracer.stop();
        }
        self.tracer.read(until_ns, records)
    }
}

impl Feed for Watched<'_> {
    fn start(&mut self) -> Result<()> {
        match self.has_command {
            true => terminal::hidden_during(|| self.tracer.start())?,
            false => self.tracer.start(),
        }
    }

    fn stop(&mut self) {
        self.tracer.stop();
    }

    fn exit_status(&self) -> u8 {
        self.tracer.exit_status()
    }
}
