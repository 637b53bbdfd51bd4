//! Reads a file that a person has saved from an editor.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Far more than any configuration or script, and an end to a device or a dump that was named by mistake.
const MAX_BYTES: usize = 64 << 20;

/// The bytes as they are, less a byte order mark.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    match bytes[..] {
        _ if bytes.len() > MAX_BYTES => Err(format!("it is larger than {} MB", MAX_BYTES >> 20)),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, ..] | [_, 0, ..] => {
            Err("it is UTF-16 or binary; save it as UTF-8".into())
        }
        [0xef, 0xbb, 0xbf, ..] => Ok(bytes.split_off(3)),
        _ => Ok(bytes),
    }
}
