//! What goes to standard error, and the report of loss.

use std::io::{self, Write};

use model::{Column, Error, Loss, Table, Value, text};

/// Messages may hold traced names. A closed standard error is no reason to stop.
pub fn say(message: &str) {
    crate::progress::clear();
    let line = format!("{}\n", text::inert(message));
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn warn(message: &str) {
    say(&format!("iotrail: warning: {message}"));
}

pub fn error(error: &Error) {
    format!("iotrail: {error}").lines().for_each(say);
}

pub fn loss_table() -> Table {
    let counts = Loss::default().counts();
    let columns = counts.map(|(key, _, help)| Column::new(key, help));
    let cut = Column::new("cut", "the recording has no end");
    Table::new("loss", columns.into_iter().chain([cut]))
}

pub fn loss_row(loss: &Loss) -> Vec<Value<'static>> {
    let counts = loss.counts().map(|(_, count, _)| count.into());
    counts.into_iter().chain([loss.cut.into()]).collect()
}

pub fn warn_of_loss(loss: &Loss) {
    for (key, count, what) in loss.counts() {
        if count > 0 {
            warn(&format!("{key}={count}: {what}"));
        }
    }
    if loss.cut {
        warn("the recording was cut short; this shows all of it that is whole");
    }
}
