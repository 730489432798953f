//! Which requests count.

use std::cmp::Ordering;

use model::{BlockFlags, BlockOp, units};

use crate::labels;

#[derive(clap::Args)]
pub struct Selection {
    /// Only these operations, such as Write or Read,Discard
    #[arg(short, long, value_name = "OP", value_delimiter = ',', value_parser = parse_op)]
    ops: Vec<BlockOp>,
    /// Only requests with one of these flags, such as Sync,FUA
    #[arg(short, long, value_name = "FLAG", value_delimiter = ',', value_parser = parse_flag)]
    flags: Vec<BlockFlags>,
    /// Only this length, such as 4k or '>=8k'; repeat it for a range
    #[arg(short, long, alias = "len", value_name = "TEST", value_parser = Comparison::parse)]
    length: Vec<Comparison>,
    /// Only this alignment, such as '<16k'; repeat it for a range
    #[arg(short, long, alias = "algn", value_name = "TEST", value_parser = Comparison::parse)]
    alignment: Vec<Comparison>,
}

impl Selection {
    pub fn tests_flags(&self) -> bool {
        !self.flags.is_empty()
    }

    pub fn admits_op(&self, op: BlockOp) -> bool {
        self.ops.is_empty() || self.ops.contains(&op)
    }

    /// A discard has a range but no data, so it has an alignment only when asked for by name.
    pub fn measures(&self, op: BlockOp, bytes: u64) -> bool {
        bytes > 0 && (op.carries_data() || self.ops.contains(&op))
    }

    pub fn admits(
        &self,
        op: BlockOp,
        flags: BlockFlags,
        bytes: u64,
        alignment: Option<u64>,
    ) -> bool {
        self.admits_op(op)
            && (self.flags.is_empty() || self.flags.iter().any(|flag| flags.contains(*flag)))
            && self.length.iter().all(|test| test.holds(bytes))
            && self
                .alignment
                .iter()
                .all(|test| alignment.is_some_and(|bytes| test.holds(bytes)))
    }
}

fn parse_op(text: &str) -> Result<BlockOp, String> {
    let is_named =
        |op: &BlockOp| labels::op(*op).eq_ignore_ascii_case(&text.replace(['_', '-'], ""));
    BlockOp::ALL.iter().copied().find(is_named).ok_or_else(|| {
        let names: Vec<String> = BlockOp::ALL.iter().copied().map(labels::op).collect();
        format!("the operations are: {}", names.join(", "))
    })
}

/// Takes the kernel's names too, such as `RAHEAD`.
fn parse_flag(text: &str) -> Result<BlockFlags, String> {
    let known = labels::FLAGS
        .iter()
        .find(|(_, name)| name.eq_ignore_ascii_case(text));
    (known.map(|(flag, _)| *flag))
        .or_else(|| BlockFlags::from_name(&text.to_uppercase()))
        .ok_or_else(|| {
            format!(
                "the flags are: {}",
                labels::FLAGS.map(|(_, name)| name).join(", ")
            )
        })
}

#[derive(Clone)]
struct Comparison {
    accept: fn(Ordering) -> bool,
    bytes: u64,
}

impl Comparison {
    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let size = text.trim_start_matches(['<', '>', '=', '!']);
        let accept = match &text[..text.len() - size.len()] {
            "" | "=" | "==" => Ordering::is_eq,
            "!=" => Ordering::is_ne,
            "<" => Ordering::is_lt,
            "<=" => Ordering::is_le,
            ">" => Ordering::is_gt,
            ">=" => Ordering::is_ge,
            _ => return Err("the comparisons are: =, !=, <, <=, >, >=".into()),
        };
        Ok(Self {
            accept,
            bytes: units::parse_size(size)?,
        })
    }

    fn holds(&self, bytes: u64) -> bool {
        (self.accept)(bytes.cmp(&self.bytes))
    }
}
