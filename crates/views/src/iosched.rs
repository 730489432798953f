//! Histograms of the time spent in the I/O scheduler.

use model::{By, Column, Measure, Result, View};

use crate::distribution::{Distribution, Scale};
use crate::flags::Periodic;
use crate::sections::Sections;

/// Show the time that requests wait in each I/O scheduler as a histogram
#[derive(clap::Args)]
pub struct Args {
    /// Count in milliseconds
    #[arg(short, long)]
    milliseconds: bool,
    #[command(flatten)]
    common: Periodic,
}

pub fn build(args: Args) -> Result<Box<dyn View>> {
    let scale = Scale {
        unmeasured: "not seen to enter its queue",
        ..Scale::latency(args.milliseconds)
    };
    Sections {
        common: args.common,
        comms: Vec::new(),
        scale,
        tally: scale.tally(By::DISK, Measure::Scheduler),
        column: Column {
            header: "scheduler",
            ..Column::new(
                "scheduler",
                "The disk's scheduler when the disk was first seen",
            )
        },
        name: |key| key.disk.as_ref()?.scheduler.as_deref(),
        wanted: |key| key.disk.as_ref().is_none_or(|disk| !disk.bio_based),
        add: Distribution::add,
    }
    .view()
}
