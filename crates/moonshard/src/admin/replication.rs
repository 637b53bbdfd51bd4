//! The commands that change a tenant's role, or wait for its replicas.

use std::time::Duration;

use commands::parse::parse_i64;
use replication::{Address, FailoverPlan, Host, Role};
use shards::DEMOTED;

use super::prelude::*;
use crate::replicating::Replicator;

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    let row = |name, arity, flags, handler| {
        Command::new(name, arity, flags, Keys::None, with_server(server, handler))
    };
    let (guarded, shared) = (ADMIN | OPERATOR | FAILOVER, server.clone());
    let wait = Action::shared(move |context, args, out| wait(&shared, context, args, out));
    vec![
        row("replicaof", AtLeast(3), guarded | ALL_SLICES, replicaof),
        row("slaveof", AtLeast(3), guarded | ALL_SLICES, replicaof),
        row("failover", AtLeast(1), guarded, failover),
        row("role", Exactly(1), FAST | DANGEROUS, super::replication_info::role),
        Command::new("wait", Exactly(3), RANDOM, Keys::None, wait),
        row("config|rewrite", Exactly(2), guarded, rewrite)
            .help("", "Succeed. Roles, tenants and users are stored as they change."),
    ]
}

pub(super) fn replicator(server: &Server, context: &Context<'_>) -> Result<Arc<Replicator>, CommandError> {
    server.replication.of(context.tenant()).ok_or(DROPPED.into())
}

pub(super) fn address(host: &[u8], port: &[u8]) -> Result<Address, CommandError> {
    let port = parse_i64(port).ok().and_then(|port| port.try_into().ok()).ok_or("ERR Invalid master port")?;
    let host =
        str::from_utf8(host).ok().filter(|host| Address::is_host(host)).ok_or("ERR Invalid master host")?;
    Ok(Address { host: host.into(), port })
}

fn rewrite(_: &Server, _: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    out.ok();
    Ok(())
}

fn replicaof(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let is_promotion = is(args[1], "no") && is(args[2], "one");
    let role = if is_promotion { Role::Primary } else { Role::Replica(address(args[1], args[2])?) };
    let replicator = replicator(server, context)?;
    match &role {
        Role::Replica(primary) if context.caller.is_operator() => server.replication.vouch_for(primary),
        Role::Replica(primary) if !server.replication.may_name(server, &replicator, primary) => {
            return Err(
                "NOPERM only an operator may name a primary that is not among replication-peers".into()
            );
        }
        _ => {}
    }
    match args[3..] {
        [] => {}
        [word] if is(word, "all") => return change_all_roles(server, context, role),
        _ => {
            return Err(
                CommandError::arity(if is(args[0], "slaveof") { "slaveof" } else { "replicaof" }).into()
            );
        }
    }
    context.stand_alone()?;
    if replicator.is_failing_over() {
        return Err("ERR REPLICAOF not allowed while failing over.".into());
    }
    if replicator.role() == role {
        out.status(if is_promotion { b"OK" } else { b"OK Already connected to specified master" });
        return Ok(());
    }
    let (change, host, stored) = (replicator.begin_change()?, replicator.host().clone(), role.clone());
    let outcome =
        context.wait_in_place(server.replication.runtime.spawn_blocking(move || host.store_role(&stored)));
    outcome
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(|error| format!("ERR the role cannot be stored: {error}"))?;
    context.tenant().set_replica(!is_promotion);
    change.take_role(role);
    out.ok();
    Ok(())
}

/// One tenant after another, whether or not the client stays. The reply is the first error, if there is any.
fn change_all_roles(server: &Server, context: &mut Context<'_>, role: Role) -> Outcome {
    if !context.caller.is_operator() {
        return Err("NOPERM only an operator may change the roles of all tenants".into());
    }
    if !context.may_wait() {
        return Err("ERR the roles of all tenants cannot change inside a transaction".into());
    }
    let replicators = server.replication.all();
    let done = server.replication.runtime.spawn(async move {
        let (mut out, mut failure) = (RespWriter::default(), None);
        for replicator in replicators.iter().filter(|replicator| replicator.role() != role) {
            let problem = match replicator.change_role_if(role.clone(), |it| !it.is_failing_over()).await {
                Ok(true) => continue,
                Ok(false) => "ERR REPLICAOF not allowed while failing over.".into(),
                Err(line) => line,
            };
            failure.get_or_insert(format!("{problem} (tenant '{}')", replicator.host().tenant_name()));
        }
        match failure {
            Some(line) => out.error(line.as_bytes()),
            None => out.ok(),
        }
        out
    });
    context.caller.wait_briefly(async { done.await.unwrap_or_default() });
    Ok(())
}

fn failover(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let (replicator, mut plan, mut words) =
        (replicator(server, context)?, FailoverPlan::default(), &args[1..]);
    if matches!(words, [word] if is(word, "abort")) {
        return replicator.abort_failover().then(|| out.ok()).ok_or("ERR No failover in progress.".into());
    }
    while !words.is_empty() {
        words = match words {
            [word, time, rest @ ..] if is(word, "timeout") && plan.timeout.is_none() => {
                let time_ms = u64::try_from(parse_i64(time)?).ok().filter(|&time_ms| time_ms > 0);
                plan.timeout = Some(Duration::from_millis(
                    time_ms.ok_or("ERR FAILOVER timeout must be greater than 0")?,
                ));
                rest
            }
            [word, host, port, rest @ ..] if is(word, "to") && plan.target.is_none() => {
                parse_i64(port)?;
                plan.target = Some(address(host, port)?);
                rest
            }
            [word, rest @ ..] if is(word, "force") && !plan.is_forced => {
                plan.is_forced = true;
                rest
            }
            _ => return Err(CommandError::Syntax.into()),
        };
    }
    replicator.begin_failover(plan)?;
    out.ok();
    Ok(())
}

fn wait(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    let replicator = replicator(server, context)?;
    if !replicator.is_primary() {
        return Err(
            "ERR WAIT cannot be used with replica instances. Please also note that writes to replicas are \
                    just local and are not propagated."
                .into(),
        );
    }
    let wanted = usize::try_from(parse_i64(args[1])?).unwrap_or(0);
    let timeout =
        Some(super::parse_timeout(args[2])?).filter(|time| !time.is_zero()).unwrap_or(Duration::MAX);
    context.record_commits();
    let count = replicator.replicas_up_to_date();
    if count >= wanted || !context.may_wait() || out.feeds_script() {
        out.count(count);
        return Ok(());
    }
    let (counted, mut reply) =
        (replicator.wait(wanted, tokio::time::sleep(timeout)), RespWriter::new(out.protocol()));
    context.caller.wait = Some(Box::pin(async move {
        match counted.await {
            Some(count) => reply.count(count),
            None => reply.error(DEMOTED.as_bytes()),
        }
        reply
    }));
    Ok(())
}
