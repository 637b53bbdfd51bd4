//! The `CLIENT` subcommands that pick connections out, to describe or to close them.

use resp::number::parse_i64;
use shards::{Client, Engine, Link, Moment};

use super::acl::own_user;
use super::prelude::*;

pub(super) fn commands(server: &Arc<Server>) -> Vec<Row> {
    vec![
        Command::new("client|info", Exactly(2), RANDOM, Keys::None, Action::wire(info)).help("", "Describe this connection."),
        Command::new("client|list", AtLeast(2), ADMIN | RANDOM, Keys::None, Action::wire(list))
            .help("[TYPE <type>] [ID <id> ...]", "Describe connections, one on each line."),
        Command::new("client|kill", AtLeast(3), ADMIN, Keys::None, with_server(server, kill)).help(
            "<ip:port> | [ID <id>] [TYPE <type>] [USER <name>] [ADDR <ip:port>] [LADDR <ip:port>] [MAXAGE <seconds>] [SKIPME YES|NO]",
            "Close the connections that match every filter.",
        ),
    ]
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Normal,
    PubSub,
    Primary,
    Replica,
}

impl Type {
    fn parse(name: &[u8]) -> Result<Self, CommandError> {
        let types = [
            ("normal", Self::Normal),
            ("pubsub", Self::PubSub),
            ("master", Self::Primary),
            ("replica", Self::Replica),
            ("slave", Self::Replica),
        ];
        let found = types.into_iter().find(|(known, _)| is(name, known)).map(|(_, kind)| kind);
        found.ok_or_else(|| format!("ERR Unknown client type '{}'", printable(name)).into())
    }

    fn of(client: &Client) -> Self {
        let link = client.labels().link;
        match link {
            Some(Link::Primary) => Self::Primary,
            Some(Link::Replica) => Self::Replica,
            None if client.activity().is_subscribed() => Self::PubSub,
            None => Self::Normal,
        }
    }
}

pub(super) fn describe(engine: &Engine, client: &Client) -> String {
    let (activity, labels, now) = (client.activity(), client.labels().clone(), Moment::now());
    let flags = [
        ('M', labels.link == Some(Link::Primary)),
        ('S', labels.link == Some(Link::Replica)),
        ('O', activity.is_monitor),
        ('P', activity.is_subscribed()),
        ('x', activity.queued.is_some()),
        ('b', client.is_blocked()),
        ('e', labels.no_evict),
    ];
    let flags: String = flags.into_iter().filter(|(_, is_set)| *is_set).map(|(letter, _)| letter).collect();
    let [sub, psub, ssub] = activity.subscriptions;
    let (qbuf, obl, omem) = (activity.input_bytes, activity.output_bytes, client.mail_bytes());
    // Client libraries parse the fields that mean nothing here too.
    format!(
        "id={} addr={} laddr={} fd=-1 name={} age={} idle={} flags={} db={} sub={sub} psub={psub} ssub={ssub} multi={} \
         watch={} qbuf={qbuf} qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl={obl} oll=0 omem={omem} tot-mem={} \
         events=r cmd={} user={} redir=-1 resp={} lib-name={} lib-ver={}\n",
        client.id,
        client.address,
        client.local_address,
        labels.name,
        (now - client.connected_at).as_secs(),
        (now - activity.at).as_secs(),
        if flags.is_empty() { "N" } else { &flags },
        activity.database,
        activity.queued.map_or(-1, |queued| queued as i64),
        activity.watched_keys,
        qbuf + obl + omem,
        activity
            .command
            .map_or("NULL", |index| engine.catalog().commands()[index].spec.name.trim_end_matches('|')),
        labels.user,
        activity.protocol.version(),
        labels.library_name,
        labels.library_version,
    )
}

fn info(context: &mut Context<'_>, _: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.publish_activity(out);
    out.verbatim(b"txt", describe(context.engine(), &context.caller.client).as_bytes());
    Ok(())
}

fn list(context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    context.publish_activity(out);
    let clients = match &args[2..] {
        [] => context.tenant().clients(),
        [filter, name] if is(filter, "type") => {
            let wanted = Type::parse(name)?;
            context.tenant().clients().into_iter().filter(|client| Type::of(client) == wanted).collect()
        }
        [filter, ids @ ..] if is(filter, "id") && !ids.is_empty() => {
            let ids = ids
                .iter()
                .map(|id| parse_i64(id).ok_or("ERR Invalid client ID"))
                .collect::<Result<Vec<_>, _>>()?;
            ids.into_iter()
                .inspect(|_| context.pace(1))
                .filter_map(|id| context.tenant().client(id as u64))
                .collect()
        }
        _ => Err(CommandError::Syntax)?,
    };
    let (mut lines, most_bytes) = (String::new(), context.tenant().settings().max_reply_size);
    for client in clients.iter().filter(|client| !client.is_killed()) {
        // An id may be repeated without end. The reply is then refused for its size.
        if lines.len() > most_bytes {
            break;
        }
        lines += &describe(context.engine(), client);
        context.pace(16);
    }
    out.verbatim(b"txt", lines.as_bytes());
    Ok(())
}

type Filter<'a> = Box<dyn Fn(&Client) -> bool + 'a>;

fn parse_filter<'a>(name: &[u8], value: &'a [u8]) -> Result<Filter<'a>, CommandError> {
    let positive = |error: &'static str| {
        parse_i64(value).filter(|&number| number > 0).map(|number| number as u64).ok_or(error)
    };
    Ok(match &name.to_ascii_lowercase()[..] {
        b"id" => {
            let id = positive("ERR client-id should be greater than 0")?;
            Box::new(move |client| client.id == id)
        }
        b"maxage" => {
            parse_i64(value).ok_or("ERR maxage is not an integer or out of range")?;
            let seconds = positive("ERR maxage should be greater than 0")?;
            Box::new(move |client| (Moment::now() - client.connected_at).as_secs() >= seconds)
        }
        b"type" => {
            let wanted = Type::parse(value)?;
            Box::new(move |client| Type::of(client) == wanted)
        }
        b"addr" => Box::new(move |client| client.address.as_bytes() == value),
        b"laddr" => Box::new(move |client| client.local_address.as_bytes() == value),
        b"user" => Box::new(move |client| client.labels().user.as_bytes() == value),
        _ => Err(CommandError::Syntax)?,
    })
}

fn kill(server: &Server, context: &mut Context<'_>, args: &[&[u8]], out: &mut RespWriter) -> Outcome {
    let is_old_form = args.len() == 3;
    let (mut filters, mut skips_caller) = (Vec::new(), !is_old_form);
    for pair in args[2..].chunks(2) {
        match *pair {
            [address] if is_old_form => filters.push(parse_filter(b"addr", address)?),
            [name, value] if is(name, "skipme") && (is(value, "yes") || is(value, "no")) => {
                skips_caller = is(value, "yes")
            }
            [name, user] if is(name, "user") && own_user(server, context, user).is_none() => {
                Err(format!("ERR No such user '{}'", printable(user)))?
            }
            [name, value] => filters.push(parse_filter(name, value)?),
            _ => Err(CommandError::Syntax)?,
        }
    }
    let mut count = 0;
    for client in context.tenant().clients() {
        context.pace(filters.len());
        let is_caller = client.id == context.caller.client.id;
        let is_spared = client.is_killed() || is_caller && skips_caller;
        if !is_spared && filters.iter().all(|filter| filter(&client)) {
            // The caller gets its reply first.
            if is_caller {
                context.caller.is_closing = true
            } else {
                client.kill()
            }
            count += 1;
        }
    }
    match (is_old_form, count) {
        (true, 0) => Err("ERR No such client")?,
        (true, _) => out.ok(),
        (false, _) => out.count(count),
    }
    Ok(())
}
