//! `moonshard check`: reads tenants' files as a start would, and cuts a damaged journal short on request.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::{Arg, ArgMatches, Command};
use keyspace::Router;
use storage::{DirLock, Folder, LoadError, Loaded};

use super::{Outcome, flags};
use crate::tenancy::lifecycle;

pub(super) fn command() -> Command {
    Command::new("check")
        .about("Inspect the files of a daemon that is not running")
        .after_help(
            "Examples:\n  moonshard check --dir /var/lib/moonshard\n  moonshard check --tenant acme --repair",
        )
        .args([
            flags::dir(),
            Arg::new("tenant").long("tenant").value_name("NAME").help("Only this tenant"),
            flags::switch("repair")
                .alias("fix")
                .help("Copy a damaged tenant's files, then drop its journal from the damage on"),
        ])
}

/// Prints a line or two for each tenant, and fails unless all of them would load.
pub(super) fn run(matches: &ArgMatches) -> Outcome {
    let dir = matches.get_one::<PathBuf>("dir").expect("it has a default");
    fs::read_dir(dir).map_err(|error| format!("the folder {}: {error}", dir.display()))?;
    let _lock = DirLock::take(dir)?;
    let mut names = Vec::new();
    if lifecycle::folders(dir).exists() {
        for entry in fs::read_dir(lifecycle::folders(dir))? {
            let entry = entry?;
            names.extend(entry.path().is_dir().then(|| entry.file_name().to_string_lossy().into_owned()));
        }
    }
    if let Some(wanted) = matches.get_one::<String>("tenant") {
        names.retain(|name| name == wanted);
        names.first().ok_or_else(|| format!("the tenant {wanted:?} has no files in {}", dir.display()))?;
    }
    names.sort();
    let mut unsound = 0;
    for name in &names {
        unsound += usize::from(!check(dir, name, matches.get_flag("repair"))?);
    }
    if unsound > 0 { Err(format!("{unsound} of {} tenants would not load", names.len()))? } else { Ok(()) }
}

fn check(dir: &Path, name: &str, repairs: bool) -> io::Result<bool> {
    let folder = Folder::new(lifecycle::folders(dir).join(name));
    let mut loaded = Loaded::empty(Router::new(1, 0), keyspace::Settings::default());
    let Err(error) = folder.load(&mut loaded, &|_| true) else {
        let (keys, Loaded { code, findings, .. }) = (loaded.key_count(), &loaded);
        let (scripts, libraries, records) = (code.scripts.len(), code.libraries.len(), findings.records);
        println!(
            "{name}: ok, {keys} keys, {scripts} scripts, {libraries} libraries, {records} journal records"
        );
        if let Some(torn) = &findings.torn {
            println!("{name}: {torn}, which the next start drops");
        }
        return Ok(true);
    };
    println!("{name}: {error}");
    match error {
        LoadError::Journal { path, position, .. } if repairs => {
            println!("{name}: its files are copied to {}", copy_aside(dir, name, &folder.path)?.display());
            folder.cut_journal(&path, position)?;
            println!("{name}: the journal is dropped from the damage on");
            drop(loaded);
            return check(dir, name, false);
        }
        LoadError::Journal { .. } => {
            println!("{name}: --repair keeps the {} records before the damage", loaded.findings.records);
        }
        LoadError::Snapshot { .. } => println!("{name}: a snapshot cannot be repaired; restore a backup"),
        LoadError::Unreadable { .. } | LoadError::CalledOff => {}
    }
    Ok(false)
}

/// Copies a folder's files, durably, to a new folder under `before-repair`.
fn copy_aside(dir: &Path, name: &str, folder: &Path) -> io::Result<PathBuf> {
    let places = (1u64..).map(|number| dir.join("before-repair").join(format!("{name}.{number}")));
    let copy =
        Folder::new(places.into_iter().find(|place| !place.exists()).expect("there is no end to them"));
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.path().is_file() {
            copy.copy_in(&entry.path(), &entry.file_name().to_string_lossy())?;
        }
    }
    copy.sync_names().map(|()| copy.path)
}
