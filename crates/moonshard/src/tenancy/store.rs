//! Keeps what commands have made in one small file of `--dir`.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{ConfigError, Definition, check_tenant_name};

const VERSION: u32 = 1;
const HEADER: &str = "# Written by moonshard, for TENANT and ACL commands.\n";

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    made: T,
}

pub(super) fn path(dir: &Path) -> PathBuf {
    dir.join("roster.toml")
}

pub(super) fn load(dir: &Path) -> Result<Definition, ConfigError> {
    let read = || -> Result<_, Box<dyn std::error::Error>> {
        let text = match fs::read_to_string(path(dir)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Definition::default()),
            text => text?,
        };
        let Stored { version, made } = toml::from_str::<Stored<toml::Table>>(&text)?;
        if version != VERSION {
            return Err(format!("its format is version {version}, and this moonshard reads {VERSION}").into());
        }
        let made: Definition = made.try_into()?;
        made.tenants.keys().try_for_each(|name| check_tenant_name(name))?;
        Ok(made)
    };
    read().map_err(|error| ConfigError { place: path(dir).display().to_string(), problem: error.to_string() })
}

pub(super) fn save(dir: &Path, made: &Definition) -> Result<(), ConfigError> {
    let text = toml::to_string(&Stored { version: VERSION, made }).map_err(io::Error::other);
    text.and_then(|text| replace_file(&path(dir), &[HEADER, &text].concat()))
        .map_err(|error| ConfigError { place: path(dir).display().to_string(), problem: error.to_string() })
}

/// A crash leaves the old file or the new one. Only its owner can read it.
pub(crate) fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let dir = path.parent().expect("it is in --dir");
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let mut file = tempfile::Builder::new().prefix("draft.").tempfile_in(dir)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(dir)?.sync_all()
}
