//! The `FUNCTION` commands that load, list and remove libraries.

use std::sync::Arc;

use commands::Arity::{AtLeast, Exactly};
use commands::flags::*;
use commands::parse::is;
use commands::{Command, Keys, glob, printable};
use resp::{Reply, RespWriter};
use scripting::Library;

use super::host::Task;
use super::registry::is_flush_mode;
use crate::executor::{Context, Outcome};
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

fn load(Context { executor, caller }: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (code, options) = args[2..].split_last().expect("arity was checked");
    if let Some(unknown) = options.iter().find(|option| !is(option, "replace")) {
        return Err(format!("ERR Unknown option given: {}", printable(unknown)).into());
    }
    let library = executor.prepare(caller, Task::LoadLibrary, |vm, options, host| {
        // It may yet be refused, so Lua states load it again when they first call it.
        vm.load_library(code, options, host).inspect(|library| vm.forget(library.digest()))
    })?;
    let (name, threads) = (library.name().to_owned(), executor.shard.engine().shards());
    caller.tenant.update(|state| {
        let functions = state.functions.with(library, !options.is_empty(), threads)?;
        if functions.bytes() > state.settings.script_registry_size {
            return Err("OOM the libraries fill the registry (script-registry-size)".to_owned());
        }
        state.code_epoch += u64::from(functions.libraries().len() == state.functions.libraries().len());
        state.functions = Arc::new(functions);
        Ok(())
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
            .is_none_or(|pattern| glob::matches(pattern, &library.name().as_bytes().to_ascii_lowercase()))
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
    context.tenant().update(|state| {
        Arc::make_mut(&mut state.functions)
            .remove(args[2])
            .then(|| state.code_epoch += 1)
            .ok_or("ERR Library not found")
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
    let old = context.tenant().update(|state| {
        state.code_epoch += 1;
        std::mem::take(&mut state.functions)
    });
    context.engine().dispose(old);
    out.ok();
    Ok(())
}
