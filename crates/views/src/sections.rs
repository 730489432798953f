//! The view of a tool that is one histogram for each name.

use model::{Column, Filter, Info, Needs, Output, Period, Record, Result, Schedule, Sum, SumKey};
use model::{Table, Tally, View, row};

use crate::bounded::{Bounded, OVERFLOW};
use crate::distribution::{Distribution, Scale};
use crate::flags::Periodic;

pub struct Sections {
    pub common: Periodic,
    pub comms: Vec<String>,
    pub scale: Scale,
    pub tally: Tally,
    /// Its header is the title of each section.
    pub column: Column,
    pub name: fn(&SumKey) -> Option<&str>,
    pub wanted: fn(&SumKey) -> bool,
    pub add: fn(&mut Distribution, &Sum),
}

pub const BY_COMM: Column = Column {
    header: "Process Name",
    ..Column::new("comm", "The owner's name")
};

pub fn comm(key: &SumKey) -> Option<&str> {
    Some(&key.owner.as_ref()?.comm)
}

impl Sections {
    pub fn view(self) -> Result<Box<dyn View>> {
        Ok(Box::new(Running {
            table: self.scale.table([self.column.only_if(false)]),
            tool: self,
            info: Info::default(),
            sections: Bounded::default(),
        }))
    }
}

struct Running {
    tool: Sections,
    table: Table,
    info: Info,
    sections: Bounded<Option<String>, Distribution>,
}

impl View for Running {
    fn needs(&self) -> Needs {
        Needs {
            tallies: vec![self.tool.tally],
            ..Needs::default()
        }
    }

    fn tables(&self) -> Vec<Table> {
        vec![self.table.clone()]
    }

    fn narrow(&self, filter: &mut Filter) {
        self.tool.common.disk.narrow(filter);
        filter.comms.extend_from_slice(&self.tool.comms);
    }

    fn schedule(&self) -> Schedule {
        self.tool.common.interval.schedule()
    }

    fn begin(&mut self, info: &Info, _: &mut dyn Output) -> Result<()> {
        self.info = info.clone();
        Ok(())
    }

    fn record(&mut self, record: Record, _: &mut dyn Output) -> Result<()> {
        let tool = &self.tool;
        if let Record::Sum(sum) = record
            && (tool.wanted)(&sum.key)
        {
            let name = (tool.name)(&sum.key).map(String::from);
            (tool.add)(
                self.sections.entry(name, || tool.scale.distribution()),
                &sum,
            );
        }
        Ok(())
    }

    fn report(&mut self, period: Period, out: &mut dyn Output) -> Result<()> {
        self.tool.common.stamp(&self.info, period, out)?;
        let sections = self.sections.take();
        if sections.is_empty() {
            out.line("0 requests")?;
        }
        for (name, distribution) in sections {
            let name = name.as_ref().map_or(Some(OVERFLOW), Option::as_deref);
            out.line("")?;
            out.line(&format!(
                "{} = {}",
                self.tool.column.header,
                name.unwrap_or("?")
            ))?;
            distribution.write(&self.table, &row![name], period, out)?;
        }
        Ok(())
    }
}
