//! A client's mistake, and the reply that it gets.

use std::borrow::Cow;

use keyspace::WrongType;

use crate::block::Block;

/// Why a command did nothing.
#[derive(Debug, PartialEq)]
pub enum CommandError {
    WrongType,
    Syntax,
    NotInteger,
    NotFloat,
    NotPositive,
    Overflow,
    NoSuchKey,
    /// Its value would pass [`Db::max_value_bytes`](keyspace::Db::max_value_bytes).
    TooLarge,
    /// A whole error line, code first. Both `&'static str` and `String` convert to it.
    Message(Cow<'static, str>),
    /// Not a mistake: a blocking command found nothing to take.
    WouldBlock(Box<Block>),
}

impl CommandError {
    pub fn arity(name: &str) -> Self {
        format!("ERR wrong number of arguments for '{}' command", name.to_ascii_lowercase()).into()
    }

    /// For a handler that finds the wrong number of arguments itself.
    pub fn arity_of(args: &[&[u8]]) -> Self {
        Self::arity(&printable(args[0]))
    }

    /// For a subcommand whose arguments make no sense.
    pub fn subcommand_syntax(args: &[&[u8]]) -> Self {
        let (container, name) = (printable(args[0]).to_ascii_uppercase(), printable(args[1]));
        format!("ERR unknown subcommand or wrong number of arguments for '{name}'. Try {container} HELP.")
            .into()
    }

    /// The error line, without RESP's framing.
    pub fn into_text(self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Self::WrongType => "WRONGTYPE Operation against a key holding the wrong kind of value",
            Self::Syntax => "ERR syntax error",
            Self::NotInteger => "ERR value is not an integer or out of range",
            Self::NotFloat => "ERR value is not a valid float",
            Self::NotPositive => "ERR value is out of range, must be positive",
            Self::Overflow => "ERR increment or decrement would overflow",
            Self::NoSuchKey => "ERR no such key",
            Self::TooLarge => {
                "OOM its writes went past maxmemory by more than lua-memory, and were rolled back"
            }
            Self::WouldBlock(_) => "ERR the command would block",
            Self::Message(text) => return text,
        })
    }
}

impl From<WrongType> for CommandError {
    fn from(_: WrongType) -> Self {
        Self::WrongType
    }
}

impl From<&'static str> for CommandError {
    fn from(text: &'static str) -> Self {
        Self::Message(text.into())
    }
}

impl From<String> for CommandError {
    fn from(text: String) -> Self {
        Self::Message(text.into())
    }
}

/// A client's bytes, to be quoted in an error. The sink takes care of line breaks.
pub fn printable(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
