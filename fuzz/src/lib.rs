//! What the fuzz targets share. A target panics where it has found a fault.

pub mod data;
pub mod lua;
#[path = "../../crates/storage/tests/formats/server.rs"]
#[expect(clippy::new_without_default, reason = "it is private where it lives")]
pub mod server;

/// The two parts of an input, such as a pattern and a text, around its first line break.
pub fn halves(input: &[u8]) -> (&[u8], &[u8]) {
    let end = input.iter().position(|&byte| byte == b'\n').unwrap_or(input.len());
    (&input[..end], input.get(end + 1..).unwrap_or_default())
}
