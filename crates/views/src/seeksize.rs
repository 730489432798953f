//! Histograms of the distance between requests.

use model::{BlockOp, By, Measure, Result, View};

use crate::distribution::{Distribution, Scale};
use crate::flags::Periodic;
use crate::sections::{self, Sections};

/// Show how far each program's requests start from the end of the one before
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Periodic,
}

pub fn build(args: Args) -> Result<Box<dyn View>> {
    Sections {
        common: args.common,
        comms: Vec::new(),
        scale: Scale::SECTORS,
        tally: Scale::SECTORS.tally(By::OWNER | By::OP, Measure::Seek),
        column: sections::BY_COMM,
        name: sections::comm,
        wanted: |key| matches!(key.op, Some(BlockOp::Read | BlockOp::Write)),
        add: Distribution::add,
    }
    .view()
}
