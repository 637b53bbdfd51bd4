//! Reads a redis.conf, and the files that it includes, as a list of directives.

use std::path::{Path, PathBuf};

use crate::config::ConfigError;
use crate::saved_text;

const MAX_FILES: usize = 256;

pub(super) struct Directive {
    /// The file and line.
    pub(super) place: String,
    /// In lower case.
    pub(super) name: String,
    pub(super) words: Vec<Vec<u8>>,
}

impl Directive {
    pub(super) fn value(&self) -> Result<String, String> {
        String::from_utf8(self.words.join(&b' ')).map_err(|_| "its value is not UTF-8 text".into())
    }
}

/// A file that is named and cannot be read is an error, since it may be the one with the passwords.
pub(super) fn read(path: &Path) -> Result<Vec<Directive>, ConfigError> {
    let mut directives = Vec::new();
    read_into(path, &mut directives, &mut Vec::new())?;
    if directives.is_empty() {
        return Err(ConfigError { place: path.display().to_string(), problem: "it has no directive".into() });
    }
    Ok(directives)
}

fn read_into(
    path: &Path,
    directives: &mut Vec<Directive>,
    seen: &mut Vec<PathBuf>,
) -> Result<(), ConfigError> {
    let text = saved_text::read(path)
        .map_err(|problem| ConfigError { place: path.display().to_string(), problem })?;
    seen.push(path.into());
    // A lone CR ends a line too, and the count of lines follows LF.
    let lines = (1..).zip(text.split(|&byte| byte == b'\n'));
    for (number, line) in
        lines.flat_map(|(number, line)| line.split(|&byte| byte == b'\r').map(move |part| (number, part)))
    {
        if line.trim_ascii_start().starts_with(b"#") {
            continue;
        }
        let place = format!("{}:{number}", path.display());
        let error = |problem| ConfigError { place: place.clone(), problem };
        let mut words = resp::split_words(line).ok_or_else(|| error("unbalanced quotes".into()))?;
        if words.is_empty() {
            continue;
        }
        let name = words.remove(0).to_ascii_lowercase();
        // Otherwise a line that only looks like `requirepass` would be passed over, and its value shown.
        if !name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte)) {
            return Err(error("expected the name of a directive, a plain space and a value".into()));
        }
        let directive = Directive { place: place.clone(), name: name.escape_ascii().to_string(), words };
        if !matches!(&*directive.name, "include" | "aclfile") {
            directives.push(directive);
            continue;
        }
        let pattern = directive.value().map_err(error)?;
        for file in named_files(path, &pattern).map_err(error)? {
            if seen.len() >= MAX_FILES {
                return Err(error(format!(
                    "{}: over {MAX_FILES} files, or one that includes itself",
                    directive.name
                )));
            }
            if !file.exists() {
                return Err(error(format!("{}: there is no {}", directive.name, file.display())));
            }
            read_into(&file, directives, seen)?;
        }
    }
    Ok(())
}

/// Redis's working folder is not known, so a relative name starts from the file that has it.
fn named_files(from: &Path, pattern: &str) -> Result<Vec<PathBuf>, String> {
    let path = from.with_file_name("").join(pattern);
    if !pattern.contains(['*', '?', '[']) {
        return Ok((!pattern.is_empty()).then_some(path).into_iter().collect());
    }
    let found = glob::glob(&path.to_string_lossy()).map_err(|error| error.to_string())?;
    found.collect::<Result<_, _>>().map_err(|error| error.to_string())
}
