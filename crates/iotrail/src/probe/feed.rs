//! A running probe as a feed, with the command that is traced.

use ::probe::{Options, Question, Session};
use capture::Account;
use model::{Info, Progress, Record, Result, Source, text};

use crate::child::{self, Child};
use crate::options::Scope;
use crate::run::Feed;
use crate::signals::Interrupt;
use crate::status;

pub struct Prober<'a> {
    session: Session,
    scope: &'a Scope,
    user: Option<Account>,
    interrupt: Interrupt,
    child: Option<Child>,
    status: Option<u8>,
}

impl<'a> Prober<'a> {
    pub fn attach(
        targets: &[String],
        question: &Question,
        scope: &'a Scope,
        is_recorded: bool,
    ) -> Result<Self> {
        scope
            .command
            .first()
            .map_or(Ok(()), |it| child::check(it))?;
        let user = scope.user.as_deref().map(Account::find).transpose()?;
        let interrupt = Interrupt::catch()?;
        let words = scope.command.iter();
        let session = Session::start(Options {
            targets,
            question,
            filter: scope.filter(),
            buffer_bytes: scope.buffer_bytes,
            command: words
                .map(|it| text::decode(it.as_encoded_bytes()))
                .collect(),
            is_recorded,
            verbose: scope.verbose,
        })?;
        Ok(Self {
            session,
            scope,
            user,
            interrupt,
            child: None,
            status: None,
        })
    }
}

impl Source for Prober<'_> {
    fn info(&self) -> &Info {
        self.session.info()
    }

    fn read(&mut self, until_ns: u64, records: &mut Vec<Record>) -> Result<Progress> {
        self.status = self.status.or_else(|| self.child.as_mut()?.status());
        if self.status.is_some() || self.interrupt.came() {
            self.stop();
        }
        self.session.read(until_ns, records)
    }

    fn read_sums(&mut self, records: &mut Vec<Record>) -> Result<()> {
        self.session.read_sums(records)
    }
}

impl Feed for Prober<'_> {
    fn start(&mut self) -> Result<()> {
        let Some((program, arguments)) = self.scope.command.split_first() else {
            status::say("Tracing... Hit Ctrl-C to end.");
            return Ok(());
        };
        status::say("Tracing...");
        if !self.interrupt.came() {
            self.child = Some(Child::spawn(program, arguments, self.user.as_ref())?);
        }
        Ok(())
    }

    fn stop(&mut self) {
        self.session.stop();
        self.child = None;
    }

    fn exit_status(&self) -> u8 {
        self.status.filter(|_| !self.interrupt.came()).unwrap_or(0)
    }
}
