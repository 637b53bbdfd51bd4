//! `TENANT`, with which an operator manages tenants.

use shards::{Counter, Quota};

use super::prelude::*;
use super::{Change, ServerHandler, deferred, text};
use crate::config;
use crate::tenancy::{Assignment, Origin};

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let shows = |name, arity, handler: ServerHandler| {
        Command::new(name, arity, ADMIN | OPERATOR, Keys::None, with_server(server, handler))
    };
    let changes = |name, arity, handler: Change| {
        Command::new(name, arity, ADMIN | OPERATOR | NO_MULTI | SECRET, Keys::None, deferred(server, handler))
    };
    vec![
        shows("tenant|list", Exactly(2), list).help("", "Name the tenants."),
        shows("tenant|info", Exactly(3), info)
            .help("<name>", "Show a tenant's state, figures, settings and users."),
        changes("tenant|create", AtLeast(3), |server, _, args, out| {
            server.create_tenant(text(&args[2])?, &assignments(&args[3..])?).map(|()| out.ok())
        })
        .help(
            "<name> [<setting> <value> ...]",
            "Make a tenant. ACL SETUSER <user> tenant=<name> gives it a user.",
        ),
        changes("tenant|set", AtLeast(5), |server, _, args, out| {
            server.set_tenant(text(&args[2])?, &assignments(&args[3..])?).map(|()| out.ok())
        })
        .help(
            "<name> <setting> <value> [...]",
            "Change its settings, all or none. The value DEFAULT removes one.",
        ),
        changes("tenant|suspend", Exactly(3), |server, _, args, out| {
            server.suspend_tenant(text(&args[2])?, true).map(|()| out.ok())
        })
        .help("<name>", "Refuse its logins and requests, and kill its scripts. It keeps its data."),
        changes("tenant|resume", Exactly(3), |server, _, args, out| {
            server.suspend_tenant(text(&args[2])?, false).map(|()| out.ok())
        })
        .help("<name>", "End a suspension."),
        changes("tenant|drop", Exactly(3), |server, own, args, out| {
            server.drop_tenant(text(&args[2])?, own).map(|()| out.ok())
        })
        .help("<name>", "Destroy a tenant, with its users and all of its data."),
    ]
}

fn assignments(words: &[Vec<u8>]) -> Result<Vec<Assignment>, String> {
    let (pairs, []) = words.as_chunks() else { return Err("syntax error".into()) };
    let assignment = |[name, value]: &[Vec<u8>; 2]| {
        Ok((text(name)?.to_owned(), Some(text(value)?.to_owned()).filter(|_| !is(value, "default"))))
    };
    pairs.iter().map(assignment).collect()
}

fn list(server: &Server, _: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let roster = server.roster();
    out.array(roster.names().count());
    roster.names().for_each(|name| out.text(name));
    Ok(())
}

fn info(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.publish_figures();
    let (roster, name) = (server.roster(), printable(args[2]));
    let Some(member) = roster.member(&name) else {
        if !roster.has(&name) {
            return Err(format!("ERR no such tenant '{name}'").into());
        }
        out.map(2);
        ["name", &name, "state", "undeclared"].into_iter().for_each(|text| out.text(text));
        return Ok(());
    };
    let (tenant, totals) = (&member.tenant, member.tenant.totals());
    let (state, origin) = match member.origin {
        None => ("undeclared", "file"),
        Some(origin) => (
            if tenant.is_suspended() { "suspended" } else { "active" },
            match origin {
                Origin::Implicit => "implicit",
                Origin::File => "file",
                Origin::Command => "command",
            },
        ),
    };
    let figures = [
        ("port", member.door.as_ref().map_or(0, |door| door.port.into())),
        ("connections", tenant.client_count()),
        ("keys", tenant.key_count()),
        ("used_memory", tenant.memory_bytes()),
        ("used_memory_clients", tenant.buffer_bytes()),
        ("used_memory_lua", tenant.lua_bytes()),
        ("requests", totals[Counter::Requests] as usize),
        ("cpu_us", (totals[Counter::BusyNanos] / 1000) as usize),
    ];
    out.map(6 + figures.len());
    ["name", &name, "state", state, "origin", origin].into_iter().for_each(|text| out.text(text));
    for (name, figure) in figures {
        out.text(name);
        out.count(figure);
    }
    out.text("refusals");
    out.map(Quota::ALL.len());
    for (quota, name) in Quota::ALL {
        out.text(name);
        out.count(totals.refusals(quota) as usize);
    }
    let settings = || config::settings().iter().filter(|setting| setting.is_per_tenant && !setting.is_secret);
    out.text("settings");
    out.map(settings().count());
    settings().for_each(|setting| {
        [setting.name, &setting.get(&member.config)].into_iter().for_each(|text| out.text(text))
    });
    out.text("users");
    out.map(member.users.len());
    for (name, user) in &member.users {
        out.text(name);
        out.text(&user.profile().to_string());
    }
    Ok(())
}
