//! Histograms of request size.

use model::{BlockOp, By, Measure, Result, Tally, View};

use crate::distribution::Scale;
use crate::flags::Periodic;
use crate::sections::{self, Sections};

/// Show the size of each program's block requests as a histogram
#[derive(clap::Args)]
pub struct Args {
    /// The same as --comm
    #[arg(short = 'c', value_name = "COMM")]
    only_comm: Vec<String>,
    #[command(flatten)]
    common: Periodic,
}

pub fn build(args: Args) -> Result<Box<dyn View>> {
    Sections {
        common: args.common,
        comms: args.only_comm,
        scale: Scale::KBYTES,
        tally: Tally {
            by: By::OWNER | By::OP | By::SIZE,
            measure: Measure::Nothing,
            unit: 1,
        },
        column: sections::BY_COMM,
        name: sections::comm,
        wanted: |_| true,
        add: |sizes, sum| {
            let has_data = sum.key.op.is_some_and(BlockOp::carries_data) && sum.key.size > 0;
            sizes.add_each(sum.count, has_data.then_some(sum.key.size));
        },
    }
    .view()
}
