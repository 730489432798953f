//! `manual`: man pages, from the same declarations as the help.

use std::path::{Path, PathBuf};

use clap::{Args, Command};
use clap_mangen::Man;
use model::Result;

use crate::files;

pub const NAME: &str = "manual";

#[derive(Args)]
pub struct Options {
    /// An existing directory, such as /usr/local/share/man/man1
    directory: PathBuf,
}

fn write_page(command: Command, directory: &Path) -> Result<()> {
    let page = Man::new(command).source(concat!("iotrail ", env!("CARGO_PKG_VERSION")));
    let mut file = files::create_output(Some(&directory.join(page.get_filename())))?;
    Ok(page.render(&mut file)?)
}

pub fn run(options: Options) -> Result<u8> {
    let mut root = crate::cli::root().disable_help_subcommand(true);
    root.build();
    for command in root.get_subcommands() {
        write_page(command.clone(), &options.directory)?;
    }
    write_page(root, &options.directory)?;
    Ok(0)
}
