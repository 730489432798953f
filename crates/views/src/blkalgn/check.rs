//! The verdict of `--check`, over the whole trace.

use model::{BlockOp, Disk, Loss, Sum, units};

#[derive(Default)]
pub struct Check {
    has_replacement: bool,
    writes: u64,
    violations: u64,
    /// A disk that was written to and states no granularity.
    unjudged: Option<String>,
}

impl Check {
    pub fn new(granularity: Option<u32>) -> Self {
        Self {
            has_replacement: granularity.is_some(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, disk: &Disk, sum: &Sum) {
        if sum.key.op != Some(BlockOp::Write) || sum.key.size == 0 {
            return;
        }
        self.writes += sum.count;
        if sum.key.violates {
            self.violations += sum.count;
        }
        if !self.has_replacement && disk.granularity.is_none() {
            self.unjudged.get_or_insert_with(|| disk.name.clone());
        }
    }

    /// What cannot be shown to be right does not pass.
    pub fn verdict(&self, loss: &Loss) -> Result<String, String> {
        let writes = units::counted(self.writes, "write");
        let failure = if self.violations > 0 {
            format!("{} of {writes} broke the granularity", self.violations)
        } else if loss.may_hide_io() {
            "some I/O was lost, so not every write was checked".into()
        } else if self.writes == 0 {
            "no writes were seen".into()
        } else if let Some(disk) = &self.unjudged {
            format!(
                "the granularity of {} is unknown; give --granularity",
                model::text::inert(disk)
            )
        } else {
            return Ok(format!("Check passed: {writes} kept to the granularity"));
        };
        Err(format!("check failed: {failure}"))
    }
}
