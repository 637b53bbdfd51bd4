//! Finds the files of an append-only folder. Its manifest has a line of names and values for each:
//!
//! ```text
//! file appendonly.aof.2.base.rdb seq 2 type b
//! file appendonly.aof.2.incr.aof seq 2 type i
//! ```

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Error, Problem};

const USUAL_FOLDER: &str = "appendonlydir";
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

/// The files to read, in order.
pub(super) fn files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let blame = |problem| Error { path: path.into(), problem };
    if path.is_dir() {
        files(&look_in(path).map_err(blame)?)
    } else if is_manifest(path) {
        listed(path).map_err(blame)
    } else {
        Ok(vec![path.into()])
    }
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "manifest")
}

fn look_in(folder: &Path) -> Result<PathBuf, Problem> {
    let folder = Some(folder.join(USUAL_FOLDER)).filter(|inner| inner.is_dir()).unwrap_or(folder.into());
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    // A server that is replacing its manifest has a second one for a moment.
    let is_temporary =
        |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"temp-"));
    paths.retain(|path| is_manifest(path) && path.is_file() && !is_temporary(path));
    match <[_; 1]>::try_from(paths) {
        Ok([manifest]) => Ok(manifest),
        Err(paths) => Err(Problem::Layout(format!(
            "the folder has {} append-only manifests; name the manifest or the file to read",
            paths.len()
        ))),
    }
}

fn listed(manifest: &Path) -> Result<Vec<PathBuf>, Problem> {
    let mut text = Vec::new();
    if File::open(manifest)?.take(MAX_MANIFEST_BYTES).read_to_end(&mut text)? as u64 == MAX_MANIFEST_BYTES {
        return Err(Problem::Layout("this is too large for a manifest".into()));
    }
    let (mut files, mut has_base) = (Vec::new(), false);
    for (line, number) in text.split(|&byte| byte == b'\n').zip(1..) {
        if line.starts_with(b"#") || line.trim_ascii().is_empty() {
            continue;
        }
        let bad = |cause: &str| Problem::Layout(format!("line {number}: {cause}"));
        let words = resp::split_words(line).ok_or_else(|| bad("a quote is not closed"))?;
        let value = |name: &str| {
            let pair = words.chunks_exact(2).find(|pair| pair[0] == name.as_bytes());
            pair.and_then(|pair| str::from_utf8(&pair[1]).ok())
                .ok_or_else(|| bad(&format!("there is no {name}")))
        };
        let name = value("file")?;
        if Path::new(name).file_name().is_none_or(|last| last != name) {
            return Err(bad("the file is not in this folder"));
        }
        match value("type")? {
            "b" if std::mem::replace(&mut has_base, true) => return Err(bad("this is a second base file")),
            "b" => files.insert(0, manifest.with_file_name(name)),
            "i" => files.push(manifest.with_file_name(name)),
            // History, which a rewrite has replaced.
            "h" => {}
            _ => return Err(bad("the type is unknown")),
        }
    }
    if files.is_empty() { Err(Problem::Layout("the manifest lists no file".into())) } else { Ok(files) }
}
