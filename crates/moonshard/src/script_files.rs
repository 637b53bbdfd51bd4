//! Scripts in files: one for `moonshard run`, or a tenant's `scripts-dir`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use shards::{Checker, NamedScript, Settings};

use crate::saved_text;

const MAX_SHOWN_LETTERS: usize = 200;

pub(crate) struct ScriptFile<'a> {
    path: &'a Path,
    pub(crate) body: Vec<u8>,
}

impl<'a> ScriptFile<'a> {
    pub(crate) fn read(path: &'a Path) -> Result<Self, String> {
        Ok(Self { path, body: saved_text::read(path)? })
    }

    pub(crate) fn is_library(&self) -> bool {
        let is_named =
            |line: &[u8]| line.split(u8::is_ascii_whitespace).any(|word| word.starts_with(b"name="));
        self.body.starts_with(b"#!") && self.body.split(|&byte| byte == b'\n').next().is_some_and(is_named)
    }

    /// What a client has that reads the file as text, on Windows or in Python.
    fn with_line_feeds(&self) -> Vec<u8> {
        let is_dropped = |at: usize| self.body[at..].starts_with(b"\r\n");
        (0..self.body.len()).filter(|&at| !is_dropped(at)).map(|at| self.body[at]).collect()
    }

    /// The engine's error, as one line that begins with the file and the line in it.
    fn locate(&self, error: &str) -> (Option<usize>, String) {
        // A run's error ends with where it was raised, and Lua's own message has a position before its text.
        let (text, site) = match error.rsplit_once(" script: ") {
            Some((text, tail)) if let Some((_, site)) = tail.split_once(", on @") => (text, site),
            _ => (error, ""),
        };
        let (line, text) = match split_position(text) {
            Some((before, line, after)) => {
                (Some(line), format!("{before}{}", after.trim_start_matches([':', ' '])))
            }
            None => (split_position(site).map(|(_, line, _)| line), text.into()),
        };
        let place = line.map(|line| format!(":{line}")).unwrap_or_default();
        (line, format!("{}{place}: {text}", self.path.display()))
    }

    /// The engine's error with the file and the line, and that line's source below.
    pub(crate) fn explain(&self, error: &str) -> String {
        let (line, text) = self.locate(error);
        let lines = self.with_line_feeds();
        let source =
            line.and_then(|line| lines.split(|byte| b"\n\r".contains(byte)).nth(line.checked_sub(1)?));
        let Some((line, source)) = line.zip(source) else { return text };
        let source: String = commands::printable(source).chars().take(MAX_SHOWN_LETTERS).collect();
        format!("{text}\n{line:5} | {source}")
    }
}

/// Splits around the first `user_script:12`, or a library's like.
fn split_position(text: &str) -> Option<(&str, usize, &str)> {
    let (before, rest) = text.split_once("user_script:").or_else(|| text.split_once("user_function:"))?;
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    Some((before, digits.parse().ok()?, after))
}

/// Hidden files are editors' locks and backups, and macOS's attributes.
fn lua_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let (is_hidden, path) =
            entry.map(|entry| (entry.file_name().as_encoded_bytes()[0] == b'.', entry.path()))?;
        if !is_hidden
            && path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("lua"))
            && !path.is_dir()
        {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// Every script of a folder, or the first that is wrong. An empty path has none.
///
/// A client takes its digest from the bytes that it has read, so a file with CRLF counts with LF too.
pub(crate) fn read_folder(folder: &Path, settings: &Settings) -> Result<Vec<NamedScript>, String> {
    if folder.as_os_str().is_empty() {
        return Ok(Vec::new());
    }
    let (mut checker, mut scripts, mut total_bytes) = (Checker::default(), Vec::new(), 0);
    for path in lua_files(folder).map_err(|error| format!("{}: {error}", folder.display()))? {
        let refuse = |problem: &str| format!("{}: {problem}", path.display());
        // Opening a pipe would wait for ever.
        if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Err(refuse("it is not a regular file"));
        }
        let file = ScriptFile::read(&path).map_err(|problem| refuse(&problem))?;
        if file.is_library() {
            return Err(refuse("it is a library of functions, which only FUNCTION LOAD takes"));
        }
        total_bytes += file.body.len();
        if total_bytes > settings.script_registry_size {
            return Err(refuse("with it, the scripts are larger than script-registry-size"));
        }
        let (name, as_text) =
            (path.file_stem().unwrap_or_default().to_string_lossy(), file.with_line_feeds());
        for body in [&file.body].into_iter().chain((as_text != file.body).then_some(&as_text)) {
            scripts.push(checker.check(&name, body, settings).map_err(|error| file.locate(&error).1)?);
        }
    }
    Ok(scripts)
}
