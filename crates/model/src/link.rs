//! Ties requests to bios and bios to calls.

mod open;

pub use open::{OpenBios, Share, Shares};
