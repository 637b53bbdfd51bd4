//! The commands that exchange payloads with other servers: `DUMP` and `RESTORE`, of keys and of functions.

use commands::Group;
use shards::RestorePolicy;
use storage::rdb::{self, Fault, payload};

use super::prelude::*;

pub(super) fn commands() -> Vec<Row> {
    let of_functions = vec![
        Command::new("function|dump", Exactly(2), NONE, Keys::None, Action::wire(dump))
            .help("", "Serialize every library, for FUNCTION RESTORE."),
        Command::new("function|restore", AtLeast(3), WRITE | GROWS, Keys::None, Action::wire(restore))
            .help("<payload> [FLUSH|APPEND|REPLACE]", "Load all the libraries of a FUNCTION DUMP, or none."),
    ];
    let mut rows = shards::data_rows(rdb::commands::all(), rdb::commands::all());
    rows.extend(Group::Scripting.of(of_functions));
    rows
}

fn dump(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let functions = context.tenant().functions();
    out.bulk(&payload::of_libraries(functions.libraries().map(|loaded| loaded.library.code())));
    Ok(())
}

fn restore(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let policy = match args[3..] {
        [] => RestorePolicy::Append,
        [word] if is(word, "append") => RestorePolicy::Append,
        [word] if is(word, "replace") => RestorePolicy::Replace,
        [word] if is(word, "flush") => RestorePolicy::Flush,
        [_] => {
            return Err(
                "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.".into()
            );
        }
        _ => return Err(CommandError::subcommand_syntax(args).into()),
    };
    let sources = payload::to_libraries(args[2], context.ceiling_bytes()).map_err(|error| {
        let describe = |fault| match fault {
            Fault::Truncated => "Failed loading library payload".into(),
            fault => fault.to_string(),
        };
        match error.reply(describe) {
            CommandError::TooLarge => context.past_the_ceiling(),
            error => error.into(),
        }
    })?;
    context.restore_libraries(&sources, policy)?;
    out.ok();
    Ok(())
}
