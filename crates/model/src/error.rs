//! Failures, sorted by the exit status that they lead to.

use std::{fmt, io};

/// Each message names the cause and, where there is one, the remedy.
#[derive(Debug)]
pub enum Error {
    Usage(String),
    /// This kernel, or these privileges, cannot do that.
    Unsupported(String),
    /// A check that the user asked for.
    CheckFailed(String),
    Failed(String),
    /// Writing the output failed.
    Output(io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Failed(_) | Self::Output(_) => 1,
            Self::Usage(_) => 2,
            Self::Unsupported(_) => 3,
            Self::CheckFailed(_) => 4,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usage(text)
            | Self::Unsupported(text)
            | Self::CheckFailed(text)
            | Self::Failed(text) => f.write_str(text),
            Self::Output(error) => write!(f, "cannot write the output: {error}"),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}
