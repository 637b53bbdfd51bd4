//! `moonshard import` and `moonshard export`: move one tenant's data while no daemon uses its folder.
//!
//! Each reads everything before it writes anything, and its result appears whole by one rename.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Command};
use keyspace::{Code, DATABASES, Db, Record, Router};
use storage::aof::Source;
use storage::rdb::{Version, Writer};
use storage::{DirLock, Folder, Loaded};

use super::meter::Meter;
use super::{Outcome, flags};
use crate::config::check_tenant_name;
use crate::tenancy::{DEFAULT, lifecycle};

const BATCH_RECORDS: usize = 1024;

pub(super) fn commands() -> [Command; 2] {
    let plain_name = |name: &str| check_tenant_name(name).map(|()| name.to_owned());
    let tenant = Arg::new("tenant").long("tenant").value_name("NAME").default_value(DEFAULT);
    let shared = [flags::dir(), tenant.value_parser(plain_name).help("The tenant")];
    let import = Command::new("import")
        .about("Give a tenant the data of a Redis or Valkey server")
        .after_help("Example:\n  moonshard import /var/lib/redis/dump.rdb --tenant acme")
        .arg(
            flags::path("path", "SOURCE")
                .required(true)
                .help("An RDB file, or an append-only file, folder or manifest"),
        )
        .args(shared.clone())
        .arg(flags::switch("force").help("Replace the tenant's data"));
    let export = Command::new("export")
        .about("Write a tenant's data as an RDB file")
        .after_help("Example:\n  moonshard export acme.rdb --tenant acme")
        .arg(flags::path("path", "FILE").required(true).help("The file to write"))
        .args(shared)
        .arg(flags::switch("force").help("Replace the file"));
    [import, export]
}

struct Request<'a> {
    path: &'a Path,
    dir: &'a Path,
    tenant: &'a str,
    folder: Folder,
    is_forced: bool,
}

impl<'a> Request<'a> {
    fn of(matches: &'a ArgMatches) -> Self {
        let [path, dir] =
            ["path", "dir"].map(|name| matches.get_one::<PathBuf>(name).expect("clap sees to it"));
        let tenant = matches.get_one::<String>("tenant").expect("it has a default");
        let folder = Folder::new(lifecycle::folders(dir).join(tenant));
        Self { path, dir, tenant, folder, is_forced: matches.get_flag("force") }
    }
}

fn empty() -> Loaded {
    Loaded::empty(Router::new(1, 0), keyspace::Settings::default())
}

pub(super) fn import(matches: &ArgMatches) -> Outcome {
    let Request { path, dir, tenant, folder, is_forced } = Request::of(matches);
    let source = Source::open(path)?;
    let _lock = DirLock::take(dir).map_err(|error| hint(error, "stop the daemon first"))?;
    if !is_forced && holds_data(&folder) {
        Err(format!("the tenant {tenant:?} has data in {}; --force replaces it", folder.path.display()))?;
    }
    let (mut loaded, reading) = (empty(), Meter::start("reading", source.total_bytes()));
    let omissions = loaded.import(source, |bytes| reading.show(bytes))?;
    reading.finish();
    if omissions.torn_bytes > 0 {
        eprintln!(
            "left out: an unfinished command or transaction in the last {} bytes",
            omissions.torn_bytes
        );
    }
    omissions.modules.iter().for_each(|module| eprintln!("left out: the data of the module {module}"));
    let (writing, mut keys) = (Meter::start("writing", loaded.key_count() as u64), 0);
    let batches = living(&mut loaded.db, &writing).inspect(|(_, records)| keys += records.len());
    folder.replace(&loaded.code, batches.map(Ok)).map_err(|error| unwritable(&folder.path, error))?;
    writing.finish();
    println!("imported {} into the tenant {tenant:?}", summary(keys, &loaded.code));
    Ok(())
}

/// A tenant that was only started, or has been emptied, has files with nothing in them.
fn holds_data(folder: &Folder) -> bool {
    let mut loaded = empty();
    folder.load(&mut loaded, &|_| true).is_err() || loaded.key_count() > 0 || loaded.code != Code::default()
}

pub(super) fn export(matches: &ArgMatches) -> Outcome {
    let Request { path, dir, tenant, folder, is_forced } = Request::of(matches);
    if !is_forced && path.exists() {
        Err(format!("{} exists; --force replaces it", path.display()))?;
    }
    if folder.is_empty()? {
        Err(format!("the tenant {tenant:?} has no files in {}", dir.display()))?;
    }
    let _lock =
        DirLock::take(dir).map_err(|error| hint(error, "stop the daemon first, or use redis-cli --rdb"))?;
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let draft = tempfile::NamedTempFile::new_in(parent).map_err(|error| unwritable(path, error))?;
    if fs::canonicalize(parent)?.starts_with(fs::canonicalize(lifecycle::folders(dir))?) {
        Err(format!("{} is among the tenants' own files", path.display()))?;
    }
    let sizes = fs::read_dir(&folder.path)?.map(|entry| Ok(entry?.metadata()?.len()));
    let (mut loaded, reading) = (empty(), Meter::start("reading", sizes.sum::<io::Result<u64>>()?));
    folder.load(&mut loaded, &|bytes| {
        reading.show(bytes);
        true
    })?;
    reading.finish();
    loaded.findings.torn.iter().for_each(|torn| eprintln!("left out: {torn}"));
    let write = || {
        let written = write_file(draft.as_file(), &mut loaded)?;
        draft.as_file().sync_all()?;
        if is_forced { draft.persist(path) } else { draft.persist_noclobber(path) }?;
        File::open(parent)?.sync_all().map(|()| written)
    };
    let (keys, version) = write().map_err(|error| unwritable(path, error))?;
    println!("exported {} to {} as RDB {}", summary(keys, &loaded.code), path.display(), version as u8);
    if version > Version::V11 {
        eprintln!(
            "some hash fields have deadlines, so this file needs Redis 7.4 or later, and Valkey refuses it"
        );
    }
    Ok(())
}

/// Returns how many keys it wrote.
fn write_file(file: &File, loaded: &mut Loaded) -> io::Result<(usize, Version)> {
    let writing = Meter::start("writing", loaded.key_count() as u64);
    let Loaded { db, code, .. } = loaded;
    db.begin(0, db.now_us());
    let versions =
        (0..DATABASES as u8).map(|database| db.within(database, |db| Version::needed_for(db.records())));
    let (version, mut keys) = (versions.max().unwrap_or_default(), 0);
    let mut writer = Writer::new(file, version)?;
    code.libraries.values().try_for_each(|source| writer.library(source))?;
    code.scripts.iter().filter(|(_, is_pinned)| **is_pinned).try_for_each(|(body, _)| writer.script(body))?;
    for (database, records) in living(db, &writing) {
        records.iter().try_for_each(|record| writer.record(database, record))?;
        keys += records.len();
    }
    writer.finish()?;
    writing.finish();
    Ok((keys, version))
}

/// The records that have not expired, of a keyspace with one slice.
fn living(db: &mut Db, meter: &Meter) -> impl Iterator<Item = (u8, Vec<Record>)> {
    let mut seen = 0;
    db.begin(0, db.now_us());
    db.begin_snapshot();
    std::iter::from_fn(move || {
        let (database, mut records) = db.walk_snapshot(0, BATCH_RECORDS)?;
        seen += records.len() as u64;
        meter.show(seen);
        records.retain(|record| !db.is_expired(record.deadline()));
        Some((database, records))
    })
}

fn summary(keys: usize, code: &Code) -> String {
    format!("{keys} keys and {} libraries", code.libraries.len())
}

fn hint(error: io::Error, advice: &str) -> String {
    if error.kind() == io::ErrorKind::Other { format!("{error}; {advice}") } else { error.to_string() }
}

fn unwritable(path: &Path, error: io::Error) -> String {
    format!("{} cannot be written: {error}", path.display())
}
