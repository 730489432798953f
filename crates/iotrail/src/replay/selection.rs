//! The part of a file that `query` and `export` take, and their one pass over it.

use std::path::Path;

use clap::Args;
use model::{Error, Loss, Needs, Output, Result, View, units};

use super::Replay;
use crate::options::Filters;

#[derive(Args)]
pub struct Selection {
    /// Read only this much of the trace: 10, 500ms, 2m
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    duration: Option<u64>,
    #[command(flatten)]
    filters: Filters,
}

impl Selection {
    /// It insists on no layer, since these commands take whichever the file has.
    pub fn open(&self, input: &Path) -> Result<Replay> {
        let replay = Replay::open(input, self.filters.filter(), Needs::default())?;
        if !replay.info.layers.calls && !replay.info.layers.requests {
            return Err(Error::Failed(
                "the recording holds no calls or requests; read a probe's with `iotrail probe --input`".into(),
            ));
        }
        Ok(replay)
    }

    /// Ctrl-C is a failure here: part of a trace would pass for all of it.
    pub fn run(
        &self,
        view: &mut dyn View,
        replay: &mut Replay,
        out: &mut dyn Output,
    ) -> Result<Loss> {
        crate::run::run(view, replay, self.duration, out, None)?;
        if replay.interrupt.came() {
            return Err(Error::Failed("interrupted, so there is no result".into()));
        }
        Ok(replay.loss)
    }
}
