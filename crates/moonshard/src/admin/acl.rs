//! `ACL`. What shows users or refusals shows only those of the caller's tenant.

use commands::Unmatched;
use commands::parse::parse_i64;
use shards::Moment;
use shards::access::{self, Place, Selector, User};

use super::client_list::describe;
use super::prelude::*;
use super::{Change, ServerHandler, deferred, text};
use crate::tenancy::Refusal;

const TENANT_RULE: &[u8] = b"tenant=";

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let row = |name, arity, flags, handler: ServerHandler| {
        Command::new(name, arity, flags, Keys::None, with_server(server, handler))
    };
    let changes = |name, flags, handler: Change| {
        Command::new(
            name,
            AtLeast(3),
            flags | ADMIN | OPERATOR | NO_MULTI,
            Keys::None,
            deferred(server, handler),
        )
    };
    vec![
        row("acl|whoami", Exactly(2), NONE, whoami).help("", "Name this connection's user."),
        row("acl|cat", AtLeast(2), NONE, cat)
            .help("[<category>]", "Name the categories, or the commands in one."),
        row("acl|genpass", AtLeast(2), RANDOM, genpass).help("[<bits>]", "Make a random password."),
        row("acl|users", Exactly(2), ADMIN, users).help("", "Name the tenant's users."),
        row("acl|list", Exactly(2), ADMIN, list).help("", "Show the tenant's users with their rules."),
        row("acl|getuser", Exactly(3), ADMIN, getuser).help("<user>", "Describe a user."),
        row("acl|dryrun", AtLeast(4), ADMIN | SECRET, dryrun)
            .help("<user> <command> [<arg> ...]", "Tell whether the user may run the command."),
        row("acl|log", AtLeast(2), ADMIN, log)
            .help("[<count> | RESET]", "Show or forget the latest refusals."),
        changes("acl|setuser", SECRET, setuser).help(
            "<user> [tenant=<name>] [<rule> ...]",
            "Make or change a user. The rule 'operator' makes it one.",
        ),
        changes("acl|deluser", NONE, |server, _, args, out| {
            let names: Vec<_> = args[2..].iter().map(|name| printable(name).into_owned()).collect();
            server.delete_users(&names).map(|count| out.count(count))
        })
        .help("<user> [<user> ...]", "Remove users, and close their connections."),
    ]
}

fn setuser(server: &Server, own_tenant: &str, args: &[Vec<u8>], out: &mut RespWriter) -> Result<(), Refusal> {
    let (tenants, rules): (Vec<_>, Vec<_>) = args[3..].iter().cloned().partition(|rule| {
        rule.get(..TENANT_RULE.len()).is_some_and(|start| start.eq_ignore_ascii_case(TENANT_RULE))
    });
    let tenant = tenants.last().map(|rule| text(&rule[TENANT_RULE.len()..])).transpose()?;
    server.set_user(text(&args[2])?, tenant, own_tenant, &rules).map(|()| out.ok())
}

fn own_users(server: &Server, context: &Context<'_>) -> Vec<Arc<User>> {
    let roster = server.roster();
    roster
        .member(context.tenant().name())
        .map_or(Vec::new(), |member| member.users.values().cloned().collect())
}

pub(super) fn own_user(server: &Server, context: &Context<'_>, name: &[u8]) -> Option<Arc<User>> {
    server.roster().user(name).filter(|user| Arc::ptr_eq(user.tenant(), context.tenant())).cloned()
}

fn texts(items: impl IntoIterator<Item: AsRef<str>, IntoIter: ExactSizeIterator>, out: &mut RespWriter) {
    let items = items.into_iter();
    out.array(items.len());
    items.for_each(|item| out.text(item.as_ref()));
}

fn whoami(_: &Server, context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    out.bulk_or_null(context.caller.user().map(|user| user.name().as_bytes()));
    Ok(())
}

fn cat(_: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let catalog = context.engine().catalog();
    match args[2..] {
        [] => texts(access::categories(catalog), out),
        [category] => {
            let specs = catalog.commands().iter().map(|row| &row.spec);
            let members = specs.filter(|spec| spec.categories().iter().any(|name| is(category, name)));
            let names: Vec<_> = members.map(|spec| spec.name.trim_end_matches('|')).collect();
            if names.is_empty() {
                return Err(format!("ERR Unknown category '{}'", printable(category)).into());
            }
            texts(names, out);
        }
        _ => Err(CommandError::subcommand_syntax(args))?,
    }
    Ok(())
}

fn genpass(_: &Server, _: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let bits = match args[2..] {
        [] => 256,
        [bits] => parse_i64(bits)?,
        _ => Err(CommandError::subcommand_syntax(args))?,
    };
    let bits = usize::try_from(bits).ok().filter(|bits| (1..=4096).contains(bits)).ok_or(
        "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096",
    )?;
    let mut bytes = vec![0; bits.div_ceil(8)];
    getrandom::fill(&mut bytes).map_err(|error| format!("ERR cannot get random bytes: {error}"))?;
    out.text(&hex::encode(bytes)[..bits.div_ceil(4)]);
    Ok(())
}

fn users(server: &Server, context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    texts(own_users(server, context).iter().map(|user| user.name()), out);
    Ok(())
}

fn list(server: &Server, context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    texts(
        own_users(server, context).iter().map(|user| format!("user {} {}", user.name(), user.profile())),
        out,
    );
    Ok(())
}

fn getuser(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let Some(profile) = own_user(server, context, args[2]).map(|user| user.profile()) else {
        out.null();
        return Ok(());
    };
    let write_rules = |selector: &Selector, out: &mut RespWriter| {
        let (commands, keys, channels) =
            (selector.command_rules(), selector.key_rules(), selector.channel_rules());
        ["commands", &commands, "keys", &keys, "channels", &channels]
            .into_iter()
            .for_each(|text| out.text(text));
    };
    let selectors: Vec<_> = profile.selectors().collect();
    out.map(6);
    out.text("flags");
    out.set(profile.flags().len());
    profile.flags().into_iter().for_each(|flag| out.text(flag));
    out.text("passwords");
    texts(profile.passwords().iter().map(ToString::to_string), out);
    write_rules(selectors[0], out);
    out.text("selectors");
    out.array(selectors.len() - 1);
    for selector in &selectors[1..] {
        out.map(3);
        write_rules(selector, out);
    }
    Ok(())
}

fn dryrun(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let user = own_user(server, context, args[2])
        .ok_or_else(|| format!("ERR User '{}' not found", printable(args[2])))?;
    let args = &args[3..];
    let (index, row) = context.engine().catalog().find(args).map_err(|unmatched| match unmatched {
        Unmatched::Command | Unmatched::Subcommand => {
            format!("ERR Command '{}' not found", printable(args[0])).into()
        }
        _ => unmatched.error(args),
    })?;
    match user.profile().check(index, &row.spec, args) {
        Ok(()) => out.ok(),
        Err(denial) => out.text(&denial.explanation(user.name(), &row.spec)),
    }
    Ok(())
}

fn log(_: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let count = match args[2..] {
        [] => 10,
        [word] if is(word, "reset") => {
            context.tenant().reset_access_log();
            out.ok();
            return Ok(());
        }
        [count] => parse_i64(count)?.try_into().unwrap_or(0),
        _ => Err(CommandError::subcommand_syntax(args))?,
    };
    let mut entries = context.tenant().access_log();
    entries.truncate(count);
    out.array(entries.len());
    for entry in entries {
        let place = match entry.place {
            Place::Request => "toplevel",
            Place::Transaction => "multi",
            Place::Script => "lua",
        };
        out.map(10);
        out.text("count");
        out.integer(entry.count as i64);
        ["reason", entry.reason, "context", place, "object"].into_iter().for_each(|text| out.text(text));
        out.bulk(&entry.object);
        ["username", &entry.user, "age-seconds"].into_iter().for_each(|text| out.text(text));
        out.double((Moment::now() - entry.updated).as_millis() as f64 / 1000.0);
        out.text("client-info");
        out.text(describe(context.engine(), &entry.client).trim_end_matches('\n'));
        let figures = [
            ("entry-id", entry.id as i64),
            ("timestamp-created", entry.created.unix_us() / 1000),
            ("timestamp-last-updated", entry.updated.unix_us() / 1000),
        ];
        for (name, figure) in figures {
            out.text(name);
            out.integer(figure);
        }
        context.pace(32);
    }
    Ok(())
}
