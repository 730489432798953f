//! Handlers only set a flag. `exec` resets them, so CMD starts with the defaults.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use model::{Error, Result};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};

fn register(signal: i32, flag: &Arc<AtomicBool>) -> Result<()> {
    match signal_hook::flag::register(signal, Arc::clone(flag)) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::Failed(format!("cannot catch signals: {error}"))),
    }
}

/// Whether Ctrl-C or SIGTERM has come. The default one catches nothing.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn catch() -> Result<Self> {
        let interrupt = Self::default();
        // SIGCHLD need only cut a wait short, and SIGXFSZ become a failed write.
        let unread = Arc::default();
        for (signal, flag) in [
            (SIGINT, &interrupt.0),
            (SIGTERM, &interrupt.0),
            (SIGCHLD, &unread),
            (SIGXFSZ, &unread),
        ] {
            register(signal, flag)?;
        }
        Ok(interrupt)
    }

    /// Catches nothing for a pipe: a read from one may block for ever, and a signal must still end us.
    pub fn while_reading(path: &std::path::Path) -> Result<Self> {
        match crate::files::is_standard(path) || (path.exists() && !path.is_file()) {
            true => Ok(Self::default()),
            false => Self::catch(),
        }
    }

    pub fn came(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Has the loss of the terminal end the run in the same way, except under nohup.
    pub fn or_hangup(self) -> Result<Self> {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = |line: &str| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok();
        if status
            .lines()
            .find_map(mask)
            .is_some_and(|ignored| ignored >> (SIGHUP - 1) & 1 == 0)
        {
            register(SIGHUP, &self.0)?;
        }
        Ok(self)
    }
}

/// Whether SIGUSR1 or SIGUSR2 has come since the last look.
pub struct SaveRequest(Arc<AtomicBool>);

impl SaveRequest {
    pub fn catch() -> Result<Self> {
        let flag = Arc::default();
        register(SIGUSR1, &flag)?;
        register(SIGUSR2, &flag)?;
        Ok(Self(flag))
    }

    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}
