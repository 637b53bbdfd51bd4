//! Why RDB data cannot be read, and where.

use std::{fmt, io};

const SHOWN_KEY_BYTES: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("the data ends too early")]
    Truncated,
    #[error("{0}")]
    Damaged(&'static str),
    /// Sound data of a kind that we lack.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// Only a payload has a bound.
    #[error("the data expands too far")]
    TooLarge,
}

impl From<&'static str> for Fault {
    fn from(text: &'static str) -> Self {
        Self::Damaged(text)
    }
}

pub(super) fn require(condition: bool, fault: &'static str) -> Result<(), Fault> {
    if condition { Ok(()) } else { Err(fault.into()) }
}

#[derive(Debug)]
pub struct Error {
    /// How many bytes had been read when the fault showed.
    pub offset: u64,
    /// The key whose value was being read.
    pub key: Option<Vec<u8>>,
    pub fault: Fault,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "at offset {}", self.offset)?;
        if let Some(key) = &self.key {
            let (shown, rest) = key.split_at(key.len().min(SHOWN_KEY_BYTES));
            write!(
                formatter,
                ", key \"{}{}\"",
                shown.escape_ascii(),
                if rest.is_empty() { "" } else { "..." }
            )?;
        }
        write!(formatter, ": {}", self.fault)
    }
}

impl std::error::Error for Error {}
