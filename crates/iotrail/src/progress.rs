//! The progress bar. It is drawn only while nothing else is being written to the terminal.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustix::termios::{LocalModes, tcgetattr};

const QUIET: Duration = Duration::from_millis(700);

struct Shown {
    bar: Option<ProgressBar>,
    quiet_since: Instant,
}

thread_local! {
    /// There is one standard error, and whoever writes to it must be able to clear the bar.
    static SHOWN: RefCell<Shown> = RefCell::new(Shown { bar: None, quiet_since: Instant::now() });
}

/// Makes room for other output.
pub fn clear() {
    SHOWN.with_borrow_mut(|shown| {
        if let Some(bar) = shown.bar.take() {
            bar.finish_and_clear();
        }
        shown.quiet_since = Instant::now();
    });
}

/// A program that has taken over the screen has turned line editing off.
fn can_draw() -> bool {
    tcgetattr(io::stderr()).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON))
}

fn new_bar(template: &str, total: Option<u64>) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear)
}

fn draw(new: impl FnOnce() -> ProgressBar, update: impl FnOnce(&ProgressBar)) {
    SHOWN.with_borrow_mut(|shown| {
        if shown.bar.is_none() && shown.quiet_since.elapsed() >= QUIET {
            shown.bar = can_draw().then(new);
            shown.quiet_since = Instant::now();
        }
        if let Some(bar) = &shown.bar {
            update(bar);
        }
    });
}

/// So many bytes of the input have been read, of a total that a pipe does not have.
pub fn reading(bytes: u64, total: Option<u64>) {
    let template = match total {
        Some(_) => "Reading [{wide_bar}] {percent}% of {total_bytes}",
        None => "Reading: {bytes} in {elapsed}",
    };
    let new = || new_bar(template, total);
    draw(new, |bar| bar.set_position(bytes));
}

/// Work of unknown length goes on.
pub fn working() {
    draw(
        || new_bar("Working {spinner} {elapsed}", None),
        ProgressBar::tick,
    );
}

/// If the file is a terminal, the bar gives way to what is written there.
pub fn writer(file: File) -> Box<dyn Write> {
    if file.is_terminal() {
        Box::new(Terminal(file))
    } else {
        Box::new(file)
    }
}

struct Terminal(File);

impl Write for Terminal {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        clear();
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
