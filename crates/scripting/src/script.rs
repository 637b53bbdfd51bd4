//! The body of an `EVAL`, and its shebang line.

use crate::{Digest, Failure, ScriptFlags};

#[derive(Clone, Debug)]
pub struct Script {
    digest: Digest,
    body: Box<[u8]>,
    /// Where the Lua starts.
    source_at: usize,
    flags: ScriptFlags,
}

impl Script {
    /// Reads the shebang, if there is one. The rest is checked when a [`Vm`](crate::Vm) compiles it.
    pub fn parse(digest: Digest, body: &[u8]) -> Result<Self, Failure> {
        let (mut flags, mut source_at) = (ScriptFlags::empty(), 0);
        if body.starts_with(b"#!") {
            source_at = shebang_len(body).ok_or_else(|| Failure::error(&[b"Invalid script shebang"]))?;
            flags = parse_shebang(&body[..source_at])?;
        }
        Ok(Self { digest, body: body.into(), source_at, flags })
    }

    #[inline]
    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn body(&self) -> &[u8] {
        &self.body
    }

    #[inline]
    pub fn flags(&self) -> ScriptFlags {
        self.flags
    }

    pub(crate) fn source(&self) -> &[u8] {
        &self.body[self.source_at..]
    }
}

/// The length of the first line, if it ends soon enough. Its line break is left to Lua, which then
/// numbers lines as the author does.
pub(crate) fn shebang_len(body: &[u8]) -> Option<usize> {
    const MAX_SHEBANG_BYTES: usize = 64 << 10;
    memchr::memchr(b'\n', &body[..body.len().min(MAX_SHEBANG_BYTES)])
}

fn parse_shebang(line: &[u8]) -> Result<ScriptFlags, Failure> {
    let words = resp::split_words(line).unwrap_or_default();
    let (engine, options) =
        words.split_first().ok_or_else(|| Failure::error(&[b"Invalid engine in script shebang"]))?;
    if engine != b"#!lua" {
        return Err(Failure::error(&[b"Unexpected engine in script shebang: ", engine]));
    }
    let mut flags = ScriptFlags::DECLARED;
    for option in options {
        let unknown = || Failure::error(&[b"Unknown lua shebang option: ", option]);
        let list = option.strip_prefix(b"flags=").ok_or_else(unknown)?;
        for given in list.split(|&byte| byte == b',').filter(|_| !list.is_empty()) {
            let unexpected = || Failure::error(&[b"Unexpected flag in script shebang: ", given]);
            flags |= ScriptFlags::find(|name| name == given).ok_or_else(unexpected)?;
        }
    }
    Ok(flags)
}
