//! The recording, as `docs/format.md` describes it.

mod codec;
mod columns;
mod frame;
mod reader;
mod writer;

pub use reader::Reader;
pub use writer::Writer;
