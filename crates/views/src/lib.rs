//! The tools. Each is one file with its `Args` and a `build` function, and one line in [`TOOLS`].

use clap::{ArgMatches, Command, FromArgMatches};
use model::{Error, Result, View};

mod bioerr;
mod biolatency;
mod biopattern;
mod biosnoop;
mod biostacks;
mod biostat;
mod biotop;
mod bitesize;
mod blkalgn;
mod bounded;
mod calls;
mod distribution;
mod explain;
mod flags;
mod iosched;
mod labels;
mod process;
mod reference;
mod requests;
mod sections;
mod seeksize;
mod stacks;
#[cfg(test)]
mod tests;
mod trace;

pub use reference::reference;

/// The heading that a tool has in the help.
pub const MAIN: &str = "Start here";
pub const BLOCK: &str = "Block tools";

pub struct Tool {
    pub name: &'static str,
    pub group: &'static str,
    /// Its own flags, without the options that every view takes.
    pub command: fn() -> Command,
    pub build: fn(&ArgMatches) -> Result<Box<dyn View>>,
}

macro_rules! tool {
    ($group:expr, $module:ident) => {
        Tool {
            name: stringify!($module),
            group: $group,
            command: || {
                <$module::Args as clap::Args>::augment_args(Command::new(stringify!($module)))
            },
            build: |matches| $module::build(parse(matches)?),
        }
    };
}

/// In the order of the help.
pub const TOOLS: &[Tool] = &[
    tool!(MAIN, explain),
    tool!(MAIN, trace),
    tool!(BLOCK, biosnoop),
    tool!(BLOCK, biolatency),
    tool!(BLOCK, biotop),
    tool!(BLOCK, biostat),
    tool!(BLOCK, bitesize),
    tool!(BLOCK, biopattern),
    tool!(BLOCK, seeksize),
    tool!(BLOCK, bioerr),
    tool!(BLOCK, iosched),
    tool!(BLOCK, biostacks),
    tool!(BLOCK, blkalgn),
];

fn parse<A: FromArgMatches>(matches: &ArgMatches) -> Result<A> {
    A::from_arg_matches(matches).map_err(|error| Error::Usage(error.to_string()))
}
