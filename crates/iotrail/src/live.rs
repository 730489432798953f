//! The kernel as a feed, with the command that is traced.

use std::ffi::OsString;

use capture::{Account, Live};
use model::{Filter, Info, Needs, Progress, Record, Result, Source, text};

use crate::child::{self, Child};
use crate::options::Scope;
use crate::run::Feed;
use crate::signals::Interrupt;
use crate::status;

pub struct Tracer {
    live: Live,
    interrupt: Interrupt,
    command: Vec<OsString>,
    user: Option<Account>,
    child: Option<Child>,
    status: Option<u8>,
    settle: bool,
    charge_submitter: bool,
    stopped: bool,
}

impl Tracer {
    pub fn attach(
        filter: Filter,
        mut needs: Needs,
        scope: &Scope,
        charge_submitter: bool,
    ) -> Result<Self> {
        if let Some(program) = scope.command.first() {
            child::check(program)?;
        }
        let user = scope.user.as_deref().map(Account::find).transpose()?;
        let interrupt = Interrupt::catch()?.or_hangup()?;
        needs.layers.dirty |= scope.settle;
        capture::set_verbose(scope.verbose);
        let decode = |word: &OsString| text::decode(word.as_encoded_bytes());
        let live = Live::start(capture::Options {
            filter,
            needs,
            buffer_bytes: scope.buffer_bytes,
            command: scope.command.iter().map(decode).collect(),
        })?;
        Ok(Self {
            live,
            interrupt,
            command: scope.command.clone(),
            user,
            child: None,
            status: None,
            settle: scope.settle,
            charge_submitter,
            stopped: false,
        })
    }
}

impl Source for Tracer {
    fn info(&self) -> &Info {
        self.live.info()
    }

    fn read(&mut self, until_ns: u64, records: &mut Vec<Record>) -> Result<Progress> {
        if self.interrupt.came() {
            self.stop();
        }
        if !self.stopped && self.status.is_none() {
            self.status = self.child.as_mut().and_then(Child::status);
            if self.status.is_some() {
                self.live.command_ended(self.settle);
            }
        }
        let first = records.len();
        let progress = self.live.read(until_ns, records)?;
        if self.charge_submitter {
            records[first..]
                .iter_mut()
                .for_each(model::charge_submitter);
        }
        if progress.ended {
            // End it now, so that its last words come before the report.
            self.child = None;
        }
        Ok(progress)
    }

    fn read_sums(&mut self, records: &mut Vec<Record>) -> Result<()> {
        self.live.read_sums(records)
    }
}

impl Feed for Tracer {
    fn start(&mut self) -> Result<()> {
        status::say(if self.command.is_empty() {
            "Tracing... Hit Ctrl-C to end."
        } else {
            "Tracing..."
        });
        if let Some((program, arguments)) = self.command.split_first()
            && !self.interrupt.came()
        {
            self.child = Some(Child::spawn(program, arguments, self.user.as_ref())?);
        }
        Ok(())
    }

    fn stop(&mut self) {
        if !std::mem::replace(&mut self.stopped, true) {
            self.live.stop();
        }
    }

    fn exit_status(&self) -> u8 {
        // Ctrl-C reaches the command too, and dying of it is no failure.
        self.status.filter(|_| !self.interrupt.came()).unwrap_or(0)
    }
}
