//! What the tests of several crates share. It panics where a test should fail.
//!
//! - An [`Endpoint`] answers commands with [`Value`]s. A [`Client`] is one over loopback TCP.
//! - [`cases`] checks the recorded replies in `tests/cases`.
//! - [`Templates`] turns the files in `tests/templates` into seeded random commands.
//! - [`dump`] reads all of a server's data, and a [`Differential`] compares two servers.
//! - [`Programs`] writes seeded random Lua programs, and compares two servers over them.

pub mod cases;
mod client;
mod differential;
mod dump;
mod endpoint;
mod pattern;
mod programs;
mod templates;
mod thresholds;
mod value;

use std::path::{Path, PathBuf};

pub use client::Client;
pub use differential::Differential;
pub use dump::{Dump, dump};
pub use endpoint::{Endpoint, encoded, words};
pub use programs::Programs;
pub use templates::{Sample, Templates, listing};
pub use thresholds::Thresholds;
pub use value::Value;

/// The names and texts of the files in a folder of `tests`, in order of name.
pub fn files_in(folder: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder);
    let entries = folder.read_dir().unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut paths: Vec<PathBuf> =
        entries.map(|entry| entry.expect("the folder is readable").path()).collect();
    paths.sort();
    let read = |path: PathBuf| {
        let name = path.file_stem().expect("a file has a name").to_string_lossy().into_owned();
        (name, std::fs::read_to_string(path).expect("the file is text"))
    };
    paths.into_iter().map(read).collect()
}
