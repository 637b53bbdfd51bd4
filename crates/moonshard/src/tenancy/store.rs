//! Keeps what commands have made in one small file of `--dir`.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::{ConfigError, Definition, check_tenant_name};
use crate::state_file;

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
        let Some(text) = state_file::read(&path(dir))? else { return Ok(Definition::default()) };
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
    text.and_then(|text| state_file::replace(&path(dir), &[HEADER, &text].concat()))
        .map_err(|error| ConfigError { place: path(dir).display().to_string(), problem: error.to_string() })
}
