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

/// Which libraries a change takes away, before it adds any.
enum Removal {
    /// Those of these names that there are.
    Named(Vec<Vec<u8>>),
    All,
}

impl Removal {
    fn names(&self, functions: &Functions) -> Vec<Vec<u8>> {
        match self {
            Self::Named(names) => names.clone(),
            Self::All => functions.libraries().map(|loaded| loaded.library.name().into()).collect(),
        }
    }
}

impl Executor {
    /// Changes the tenant's libraries and records that, if `check` accepts them as they are.
    fn change_functions(
        &mut self,
        caller: &Caller,
        removal: Removal,
        added: Vec<Library>,
        check: impl FnOnce(&Functions) -> Result<(), String>,
    ) -> Outcome {
        let name_bytes = removal.names(&self.view.functions).into_iter().map(|name| name.len());
        let code_bytes = added.iter().map(|library| library.code().len());
        let bytes = name_bytes.chain(code_bytes).map(|bytes| bytes + COMMAND_BYTES).sum();
        self.change_code(caller, bytes, |executor| {
            if executor.view.is_replica && !executor.is_following {
                return Err(Halt::Refused(READ_ONLY.into()));
            }
            let (old, threads) = (caller.tenant.functions(), executor.shard.engine().shards());
            check(&old)?;
            let (mut new, mut removed) = (Functions::clone(&old), removal.names(&old));
            removed.retain(|name| new.remove(name));
            let added = added.into_iter().map(|library| new.add(library, threads));
            let added: Vec<_> = added.collect::<Result<_, _>>()?;
            if new.bytes() > old.bytes().max(executor.view.settings.script_registry_size)
                && !executor.is_following
            {
                let error = "OOM the libraries fill the registry (script-registry-size)";
                return Err(executor.over(Quota::Registry, error.into()));
            }
            for name in &removed {
                executor.describe_code(&[b"FUNCTION", b"DELETE", name]);
            }
            for loaded in added {
                executor.describe_code(&[b"FUNCTION", b"LOAD", loaded.library.code()]);
            }
            caller.tenant.update(|state| {
                state.code_epoch += u64::from(!removed.is_empty());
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
        let names: Vec<Vec<u8>> = libraries.iter().map(|library| library.name().into()).collect();
        let removal =
            if policy == RestorePolicy::Flush { Removal::All } else { Removal::Named(names.clone()) };
        executor.change_functions(caller, removal, libraries, |old| {
            match names.iter().find(|name| policy == RestorePolicy::Append && old.has_library(name)) {
                Some(name) => Err(format!("ERR Library {} already exists", printable(name))),
                None => Ok(()),
            }
        })
    }
}

fn load(Context { executor, caller }: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (code, options) = args[2..].split_last().expect("arity was checked");
    if let Some(unknown) = options.iter().find(|option| !is(option, "replace")) {
        return Err(format!("ERR Unknown option given: {}", printable(unknown)).into());
    }
    let library = executor.compile_library(caller, code)?;
    let name = library.name().to_owned();
    let replaced = if options.is_empty() { Vec::new() } else { vec![name.clone().into()] };
    executor.change_functions(caller, Removal::Named(replaced), vec![library], |_| Ok(()))?;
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
    let libraries: Vec<_> =
        context.executor.view.functions.libraries().map(|loaded| &loaded.library).filter(is_wanted).collect();
    out.array(libraries.len());
    libraries.into_iter().for_each(|library| describe(library, with_code, out));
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
    context.executor.change_functions(
        context.caller,
        Removal::Named(vec![args[2].into()]),
        Vec::new(),
        |old| {
            if old.has_library(args[2]) { Ok(()) } else { Err("ERR Library not found".into()) }
        },
    )?;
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
    context.executor.change_functions(context.caller, Removal::All, Vec::new(), |_| Ok(()))?;
    out.ok();
    Ok(())
}
