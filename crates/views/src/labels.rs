//! Operations and flags under the names that BCC gives them.

use model::{BlockFlags, BlockOp};

pub const FLAGS: [(BlockFlags, &str); 11] = [
    (BlockFlags::NOWAIT, "NoWait"),
    (BlockFlags::BACKGROUND, "Background"),
    (BlockFlags::RAHEAD, "ReadAhead"),
    (BlockFlags::PREFLUSH, "PreFlush"),
    (BlockFlags::FUA, "FUA"),
    (BlockFlags::INTEGRITY, "Integrity"),
    (BlockFlags::IDLE, "Idle"),
    (BlockFlags::NOMERGE, "NoMerge"),
    (BlockFlags::PRIO, "Priority"),
    (BlockFlags::META, "Metadata"),
    (BlockFlags::SYNC, "Sync"),
];

/// `WriteZeroes`.
pub fn op(op: BlockOp) -> String {
    let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
    op.word().split('_').map(capitalise).collect()
}

pub fn flags(flags: BlockFlags) -> impl Iterator<Item = &'static str> {
    (FLAGS.into_iter()).filter_map(move |(flag, name)| flags.contains(flag).then_some(name))
}

/// `Idle-Sync-Write`.
pub fn request(operation: BlockOp, set: BlockFlags) -> String {
    flags(set).flat_map(|name| [name, "-"]).collect::<String>() + &op(operation)
}
