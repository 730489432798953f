//! The tools. Each is one file with its `Args` and a `build` function, and one line in [`TOOLS`].

use clap::{ArgMatches, Command, FromArgMatches};
use model::{Error, Result, View};

mod biolatency;
mod biosnoop;
mod bounded;
mod distribution;
mod flags;
mod labels;
mod requests;

/// The heading that a tool has in the help.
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
pub const TOOLS: &[Tool] = &[tool!(BLOCK, biosnoop), tool!(BLOCK, biolatency)];

fn parse<A: FromArgMatches>(matches: &ArgMatches) -> Result<A> {
    A::from_arg_matches(matches).map_err(|error| Error::Usage(error.to_string()))
}
