//! `moonshard top`: a live view of a daemon's tenants, shards and scripts, over RESP.

mod link;
mod sample;
mod screen;
mod state;
mod units;

use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::{Arg, ArgMatches, Command, value_parser};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event;

use self::link::Link;
use self::state::{Request, State};
use crate::cli::flags;

/// Read in place of `--password`, which other users of the machine can see.
const PASSWORD_VARIABLE: &str = "MOONSHARD_PASSWORD";

const EXAMPLES: &str = "\
Examples:
  moonshard top
  moonshard top redis://acme:change-me@127.0.0.1:6379
  moonshard top rediss://db1:6380 --tls-ca-cert-file ca.crt --tls-cert-file ops.crt --tls-key-file ops.key
  MOONSHARD_PASSWORD=change-me moonshard top --port 6380 --user ops --once";

pub(crate) fn command() -> Command {
    let option = |name: &'static str, value: &'static str| Arg::new(name).long(name).value_name(value);
    let file = |name| flags::path(name, "FILE").long(name);
    Command::new("top")
        .about("Watch tenants, shards and scripts, and kill a script. An operator sees every tenant")
        .after_help(EXAMPLES)
        .args([
            Arg::new("url")
                .value_name("URL")
                .conflicts_with_all(["host", "port"])
                .help("redis://[USER:PASSWORD@]HOST[:PORT], or rediss:// for TLS"),
            option("host", "HOST").default_value("127.0.0.1").help("The daemon's address"),
            option("port", "PORT")
                .short('p')
                .default_value("6379")
                .value_parser(value_parser!(u16))
                .help("Its RESP port"),
            option("user", "NAME").help("The user to log in as"),
            option("password", "PASSWORD").help(format!("Its password. {PASSWORD_VARIABLE} is safer")),
            flags::switch("tls").help("Connect with TLS. Each of the three files below implies it"),
            file("tls-ca-cert-file")
                .help("Whose certificates to accept, in place of the system's authorities"),
            file("tls-cert-file").requires("tls-key-file").help("A certificate to show the daemon"),
            file("tls-key-file").requires("tls-cert-file").help("Its key"),
            option("interval", "TIME")
                .default_value("1s")
                .value_parser(interval)
                .help("The time between samples"),
            flags::switch("once").help("Print one screen and end, as when the output is not a terminal"),
        ])
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let interval = humantime::parse_duration(text).ok();
    interval
        .filter(|interval| (Duration::from_millis(10)..=Duration::from_secs(3600)).contains(interval))
        .ok_or("expected a time from 10ms to 1h, such as 500ms or 2s")
}

pub(crate) fn run(matches: &ArgMatches) -> Result<(), Box<dyn Error>> {
    let interval = *matches.get_one("interval").expect("it has a default");
    let mut link = Link::new(matches)?;
    let mut state = State::new(link.address(), link.sample()?);
    if matches.get_flag("once") || !io::stdout().is_terminal() {
        std::thread::sleep(interval);
        state.update(Ok(link.sample()?));
        return Ok(io::stdout().write_all(screen::as_text(&state).as_bytes())?);
    }
    let outcome = watch(&mut ratatui::try_init()?, &mut link, &mut state, interval);
    ratatui::restore();
    Ok(outcome?)
}

fn watch(
    terminal: &mut DefaultTerminal,
    link: &mut Link,
    state: &mut State,
    interval: Duration,
) -> io::Result<()> {
    let mut due = Instant::now() + interval;
    loop {
        terminal.draw(|frame| screen::draw(state, frame.area(), frame.buffer_mut()))?;
        if event::poll(due.saturating_duration_since(Instant::now()))? {
            match event::read()?.as_key_press_event().and_then(|key| state.press(key)) {
                Some(Request::Quit) => return Ok(()),
                Some(Request::Kill(victim)) => {
                    state.report_kill(&victim, link.kill(&victim));
                    due = Instant::now();
                }
                None => {}
            }
        }
        if Instant::now() >= due {
            state.update(link.sample());
            due = Instant::now() + interval;
        }
    }
}
