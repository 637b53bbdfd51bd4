//! The command line and its tools.

mod config;
mod process;
mod run;
mod scripts_dir;

use std::fs;

use tempfile::TempDir;

use crate::harness::moonshard;

/// A working folder with these files.
fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

/// The exit code, standard output and standard error.
fn tool(folder: &TempDir, line: &str) -> (i32, String, String) {
    let output = moonshard().current_dir(folder).args(line.split(' ')).output().unwrap();
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap_or_else(|| panic!("{}: {error}", output.status)), out, error)
}
