//! A library of functions, as `FUNCTION LOAD` leaves it, and its header line.

use crate::script::shebang_len;
use crate::{Digest, Failure, ScriptFlags};

pub(crate) const BAD_NAME: &str = "Library names can only contain letters, numbers, or underscores(_) \
                                   and must be at least one character long";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: ScriptFlags,
}

#[derive(Debug)]
pub struct Library {
    name: String,
    code: Box<[u8]>,
    /// Where the Lua starts.
    source_at: usize,
    digest: Digest,
    pub(crate) functions: Vec<Function>,
    /// The size of what its functions capture, or `None` if they can change that.
    pub(crate) constant_bytes: Option<usize>,
}

impl Library {
    /// Reads the header. The functions are known only once the code has run.
    pub(crate) fn parse(code: &[u8]) -> Result<Self, Failure> {
        if !code.starts_with(b"#!") {
            return Err(Failure::error(&[b"Missing library metadata"]));
        }
        let invalid = || Failure::error(&[b"Invalid library metadata"]);
        let source_at = shebang_len(code).ok_or_else(invalid)?;
        let words = resp::split_words(&code[..source_at]).ok_or_else(invalid)?;
        let (shebang, options) = words.split_first().ok_or_else(invalid)?;
        let name = parse_name_option(options)?;
        let name = valid_name(name).ok_or_else(|| Failure::error(&[BAD_NAME.as_bytes()]))?;
        if !shebang.eq_ignore_ascii_case(b"#!lua") {
            return Err(Failure::error(&[b"Engine '", &shebang[2..], b"' not found"]));
        }
        let digest = Digest::of(code);
        Ok(Self { name, code: code.into(), source_at, digest, functions: Vec::new(), constant_bytes: None })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn code(&self) -> &[u8] {
        &self.code
    }

    #[inline]
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// In the order of registration.
    #[inline]
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// Whether a call may leave something in the Lua state for the next one.
    #[inline]
    pub fn is_stateful(&self) -> bool {
        self.constant_bytes.is_none()
    }

    /// The size of what its code has made and calls do not count: names, descriptions and captured constants.
    pub(crate) fn kept_bytes(&self) -> usize {
        let texts =
            |function: &Function| function.name.len() + function.description.as_ref().map_or(0, Vec::len);
        self.functions.iter().map(texts).sum::<usize>() + self.constant_bytes.unwrap_or(0)
    }

    pub(crate) fn source(&self) -> &[u8] {
        &self.code[self.source_at..]
    }
}

fn parse_name_option(options: &[Vec<u8>]) -> Result<&[u8], Failure> {
    let mut name = None;
    for option in options {
        let split = option.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="));
        let (_, value) = split.ok_or_else(|| Failure::error(&[b"Invalid metadata value given: ", option]))?;
        if name.replace(value).is_some() {
            return Err(Failure::error(&[b"Invalid metadata value, name argument was given multiple times"]));
        }
    }
    name.ok_or_else(|| Failure::error(&[b"Library name was not given"]))
}

/// The name of a library or a function, if it is one.
pub(crate) fn valid_name(name: &[u8]) -> Option<String> {
    let is_valid = !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_valid.then(|| String::from_utf8_lossy(name).into_owned())
}
