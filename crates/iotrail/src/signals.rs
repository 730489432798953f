//! Handlers only set a flag. `exec` resets them, so CMD starts with the defaults.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use model::{Error, Result};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGTERM, SIGXFSZ};

/// Whether Ctrl-C or SIGTERM has come. The default one catches nothing.
#[derive(Default)]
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
            signal_hook::flag::register(signal, Arc::clone(flag))
                .map_err(|error| Error::Failed(format!("cannot catch signals: {error}")))?;
        }
        Ok(interrupt)
    }

    pub fn came(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
