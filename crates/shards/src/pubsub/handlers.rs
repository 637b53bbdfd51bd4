//! The pub/sub commands. Channels belong to no slice, so these never wait for one.

use commands::Arity::{AtLeast, Exactly};
use commands::flags::*;
use commands::{Command, CommandError, Keys};
use resp::{Reply, RespWriter};

use super::Scope::{self, Channel, Pattern, ShardChannel};
use super::{Outgoing, Subscriptions};
use crate::executor::{Context, Outcome};
use crate::table::{Action, Row};

const MAX_SUBSCRIPTION_BYTES: usize = 1 << 30;

pub(crate) fn commands() -> Vec<Row> {
    type Wire = fn(Scope, &mut Context<'_>, &[&[u8]], &mut RespWriter) -> Outcome;
    type Shared = fn(Scope, &mut Context<'_>, &[&[u8]], &mut dyn Reply) -> Outcome;
    let wire =
        |handler: Wire, scope| Action::wire(move |context, args, out| handler(scope, context, args, out));
    let shared =
        |handler: Shared, scope| Action::shared(move |context, args, out| handler(scope, context, args, out));
    let publishes = FAST | REPLICATES | UNDOABLE;
    vec![
        Command::new("subscribe", AtLeast(2), SUBSCRIBED, Keys::None, wire(subscribe, Channel)),
        Command::new("psubscribe", AtLeast(2), SUBSCRIBED, Keys::None, wire(subscribe, Pattern)),
        Command::new("ssubscribe", AtLeast(2), SUBSCRIBED, Keys::None, wire(subscribe, ShardChannel)),
        Command::new("unsubscribe", AtLeast(1), SUBSCRIBED, Keys::None, wire(unsubscribe, Channel)),
        Command::new("punsubscribe", AtLeast(1), SUBSCRIBED, Keys::None, wire(unsubscribe, Pattern)),
        Command::new("sunsubscribe", AtLeast(1), SUBSCRIBED, Keys::None, wire(unsubscribe, ShardChannel)),
        Command::new("publish", Exactly(3), publishes, Keys::None, shared(publish, Channel)),
        Command::new("spublish", Exactly(3), publishes, Keys::None, shared(publish, ShardChannel)),
        Command::new("pubsub|channels", AtLeast(2), NONE, Keys::None, shared(channels, Channel))
            .help("[<pattern>]", "List the channels that have subscribers."),
        Command::new("pubsub|shardchannels", AtLeast(2), NONE, Keys::None, shared(channels, ShardChannel))
            .help("[<pattern>]", "List the shard channels that have subscribers."),
        Command::new("pubsub|numsub", AtLeast(2), NONE, Keys::None, shared(numsub, Channel))
            .help("[<channel> ...]", "Count each channel's subscribers."),
        Command::new("pubsub|shardnumsub", AtLeast(2), NONE, Keys::None, shared(numsub, ShardChannel))
            .help("[<channel> ...]", "Count each shard channel's subscribers."),
        Command::new("pubsub|numpat", Exactly(2), NONE, Keys::None, Action::shared(numpat))
            .help("", "Count the patterns that have subscribers."),
    ]
}

fn confirm(
    kind: &str,
    name: Option<&[u8]>,
    scope: Scope,
    subscriptions: &Subscriptions,
    out: &mut RespWriter,
) {
    let [channels, patterns, shard_channels] = subscriptions.counts();
    out.push(3);
    out.text(kind);
    out.bulk_or_null(name);
    out.count(if scope == ShardChannel { shard_channels } else { channels + patterns });
}

fn subscribe(
    scope: Scope,
    Context { executor, caller }: &mut Context<'_>,
    args: &[&[u8]],
    out: &mut RespWriter,
) -> Outcome {
    if caller.subscriptions.bytes > MAX_SUBSCRIPTION_BYTES {
        return Err("ERR this connection's subscriptions take more than 1 GB".into());
    }
    for name in &args[1..] {
        executor.db.pace(16);
        caller.subscriptions.add(&caller.tenant, &caller.client, scope, name);
        confirm(
            scope.word(["subscribe", "psubscribe", "ssubscribe"]),
            Some(name),
            scope,
            &caller.subscriptions,
            out,
        );
    }
    Ok(())
}

fn unsubscribe(
    scope: Scope,
    Context { executor, caller }: &mut Context<'_>,
    args: &[&[u8]],
    out: &mut RespWriter,
) -> Outcome {
    let kind = scope.word(["unsubscribe", "punsubscribe", "sunsubscribe"]);
    let names: Vec<Box<[u8]>> = match &args[1..] {
        [] => caller.subscriptions.names[scope as usize].iter().cloned().collect(),
        named => named.iter().map(|&name| name.into()).collect(),
    };
    if names.is_empty() {
        confirm(kind, None, scope, &caller.subscriptions, out);
    }
    for name in names {
        executor.db.pace(16);
        caller.subscriptions.remove(&caller.tenant, &caller.client, scope, &name);
        // No message may follow the confirmation, nor land in the middle of EXEC's reply.
        if !executor.in_transaction {
            caller.client.collect_mail(out);
        }
        confirm(kind, Some(&name), scope, &caller.subscriptions, out);
    }
    Ok(())
}

fn publish(
    scope: Scope,
    Context { executor, .. }: &mut Context<'_>,
    args: &[&[u8]],
    out: &mut dyn Reply,
) -> Outcome {
    let (channel, payload) = (args[1], args[2]);
    executor.db.effect_for_replicas(args);
    // Outside a script or transaction there is nothing to undo.
    if !executor.is_under_way {
        executor.append_records();
        out.count(executor.broadcast(scope, channel, payload));
        return Ok(());
    }
    out.count(executor.audience_size(scope, channel));
    executor.collect_events();
    executor.outbox.push(Outgoing::Message { scope, channel: channel.into(), payload: payload.into() });
    Ok(())
}

fn channels(scope: Scope, context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    if args.len() > 3 {
        return Err(CommandError::subcommand_syntax(args).into());
    }
    let mut names = Vec::new();
    context.tenant().for_each_name(scope, |name| {
        context.pace(1);
        if args.get(2).is_none_or(|pattern| context.matches(pattern, name)) {
            names.push(name.clone());
        }
    });
    out.array(names.len());
    for name in names {
        out.bulk(&name);
        context.pace(1);
    }
    Ok(())
}

fn numsub(scope: Scope, context: &mut Context<'_>, args: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    out.array((args.len() - 2) * 2);
    for &name in &args[2..] {
        out.bulk(name);
        out.count(context.tenant().subscriber_count(scope, name));
        context.pace(4);
    }
    Ok(())
}

fn numpat(context: &mut Context<'_>, _: &[&[u8]], out: &mut dyn Reply) -> Outcome {
    out.count(context.tenant().channels.read().of(Pattern).len());
    Ok(())
}
