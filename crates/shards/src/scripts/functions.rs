//! The `FUNCTION` commands that load, list and remove libraries.

use std::sync::Arc;

use commands::Arity::{AtLeast, Exactly};
use commands::flags::*;
use commands::parse::is;
use commands::{Command, Keys, printable};
use resp::{Reply, RespWriter};
use scripting::{Functions, Library};

use super::host::Task;
use super::registry::{COMMAND_BYTES, is_flush_mode};
use crate::executor::{Context, Executor, Halt, Outcome};
use crate::quota::Quota;
use crate::role::READ_ONLY;
use crate::session::Caller;
use crate::table::{Action, Row};

pub(super) fn commands() -> Vec<Row> {
    vec![
        Command::new("function|load", AtLeast(3), WRITE | GROWS, Keys::None, Action::wire(load))
            .help("[REPLACE] <code>", "Load a library, which starts with #!lua name=<name>."),
        Command::new("function|list", AtLeast(2), NONE, Keys::None, Action::wire(list))
            .help("[LIBRARYNAME <pattern>] [WITHCODE]", "Describe the libraries and their functions."),
        Command::new("function|delete", Exactly(3), WRITE, Keys::None, Action::wire(delete))
            .help("<library>", "Remove a library."),
        Command::new("function|flush", AtLeast(2), WRITE, Keys::None, Action::wire(flush))
            .help("[ASYNC|SYNC]", "Remove every library."),
    ]
}

impl Executor {
    /// Replaces the tenant's libraries with what `change` makes of them, and records the difference.
    /// `source_bytes` has the size of each library that it may add.
    fn change_functions(
        &mut self,
        caller: &Caller,
        source_bytes: &[usize],
        change: impl FnOnce(&Functions) -> Result<Functions, String>,
    ) -> Outcome {
        let name_bytes = self.view.functions.libraries().map(|loaded| loaded.library.name().len());
        let bytes = name_bytes.chain(source_bytes.iter().copied()).map(|bytes| bytes + COMMAND_BYTES).sum();
        self.change_code(caller, bytes, |executor| {
            if executor.view.is_replica && !executor.is_following {
                return Err(Halt::Refused(READ_ONLY.into()));
            }
            let old = caller.tenant.functions();
            let new = change(&old)?;
            if new.bytes() > old.bytes().max(executor.view.settings.script_registry_size)
                && !executor.is_following
            {
                let error = "OOM the libraries fill the registry (script-registry-size)";
                return Err(executor.over(Quota::Registry, error.into()));
            }
            let mut has_removed = false;
            for library in old.libraries_not_in(&new) {
                executor.describe_code(&[b"FUNCTION", b"DELETE", library.name().as_bytes()]);
                has_removed = true;
            }
            for library in new.libraries_not_in(&old) {
                executor.describe_code(&[b"FUNCTION", b"LOAD", library.code()]);
            }
            caller.tenant.update(|state| {
                state.code_epoch += u64::from(has_removed);
                state.functions = Arc::new(new);
            });
            executor.shard.engine().dispose(old);
            Ok(())
        })
    }

    fn compile_library(&mut self, caller: &mut Caller, code: &[u8]) -> Result<Library, Halt> {
        self.prepare(caller, Task::LoadLibrary, |vm, options, host| {
            // It may yet be refused, so Lua states load it again when they first call it.
            vm.load_library(code, options, host).inspect(|library| vm.forget(library.digest()))
        })
    }
}

/// What becomes of the libraries that a tenant has when others are restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RestorePolicy {
    /// They stay, and one of the same name as a new one is an error.
    Append,
    /// They stay, unless a new one has the same name.
    Replace,
    Flush,
}

impl Context<'_> {
    /// Loads all of the libraries, or none.
    pub fn restore_libraries(&mut self, sources: &[Vec<u8>], policy: RestorePolicy) -> Outcome {
        let Self { executor, caller } = self;
        let libraries = sources.iter().map(|code| executor.compile_library(caller, code));
        let libraries: Vec<Library> = libraries.collect::<Result<_, _>>()?;
        let (sizes, threads): (Vec<_>, _) =
            (sources.iter().map(Vec::len).collect(), executor.shard.engine().shards());
        executor.change_functions(caller, &sizes, |old| {
            let mut functions =
                if policy == RestorePolicy::Flush { Functions::default() } else { old.clone() };
            // All go before any comes, so that a function may move from one library to another.
            for name in libraries.iter().map(Library::name) {
                if functions.remove(name.as_bytes()) && policy == RestorePolicy::Append {
                    return Err(format!("ERR Library {name} already exists"));
                }
            }
            libraries
                .into_iter()
                .try_fold(functions, |functions, library| functions.with(library, false, threads))
        })
    }
}

fn load(Context { executor, caller }: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (code, options) = args[2..].split_last().expect("arity was checked");
    if let Some(unknown) = options.iter().find(|option| !is(option, "replace")) {
        return Err(format!("ERR Unknown option given: {}", printable(unknown)).into());
    }
    let library = executor.compile_library(caller, code)?;
    let (name, threads) = (library.name().to_owned(), executor.shard.engine().shards());
    executor.change_functions(caller, &[code.len()], |old| {
        old.clone().with(library, !options.is_empty(), threads)
    })?;
    out.text(&name);
    Ok(())
}

fn list(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (mut with_code, mut pattern, mut options) = (false, None, args[2..].iter());
    while let Some(option) = options.next() {
        if !with_code && is(option, "withcode") {
            with_code = true;
        } else if pattern.is_none() && is(option, "libraryname") {
            pattern =
                Some(options.next().ok_or("ERR library name argument was not given")?.to_ascii_lowercase());
        } else {
            return Err(format!("ERR Unknown argument {}", printable(option)).into());
        }
    }
    let is_wanted = |library: &&Library| {
        pattern
            .as_ref()
            .is_none_or(|pattern| context.matches(pattern, &library.name().as_bytes().to_ascii_lowercase()))
    };
    let libraries =
        context.executor.view.functions.libraries().map(|loaded| &loaded.library).filter(is_wanted);
    out.array(libraries.clone().count());
    libraries.for_each(|library| describe(library, with_code, out));
    Ok(())
}

fn describe(library: &Library, with_code: bool, out: &mut RespWriter) {
    out.map(3 + usize::from(with_code));
    ["library_name", library.name(), "engine", "LUA", "functions"]
        .into_iter()
        .for_each(|text| out.text(text));
    out.array(library.functions().len());
    for function in library.functions() {
        out.map(3);
        ["name", &function.name, "description"].into_iter().for_each(|text| out.text(text));
        out.bulk_or_null(function.description.as_deref());
        out.text("flags");
        out.set(function.flags.names().count());
        function.flags.names().for_each(|name| out.status(name.as_bytes()));
    }
    if with_code {
        out.text("library_code");
        out.bulk(library.code());
    }
}

fn delete(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.executor.change_functions(context.caller, &[], |old| {
        let mut functions = old.clone();
        if functions.remove(args[2]) { Ok(functions) } else { Err("ERR Library not found".into()) }
    })?;
    out.ok();
    Ok(())
}

fn flush(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    if args.len() > 3 {
        return Err(
            "ERR unknown subcommand or wrong number of arguments for 'flush'. Try FUNCTION HELP.".into()
        );
    }
    if !is_flush_mode(&args[2..]) {
        return Err("ERR FUNCTION FLUSH only supports SYNC|ASYNC option".into());
    }
    context.executor.change_functions(context.caller, &[], |_| Ok(Functions::default()))?;
    out.ok();
    Ok(())
}
