//! The templates reach every command that writes. Otherwise its undo and its effects would go untested.

use std::collections::BTreeSet;

use moonshard_commands::{Catalog, Flags, Unmatched};
use resp::RespWriter;
use testkit::Templates;

use crate::server::Server;

const SAMPLES_PER_FILE: usize = 3000;

#[test]
fn the_templates_make_every_write_command_change_data() {
    let catalog = Catalog::new(moonshard_commands::all::<RespWriter>());
    let specs = catalog.commands().iter().map(|command| command.spec);
    let mut unreached: BTreeSet<_> =
        specs.filter(|spec| spec.flags.contains(Flags::WRITE)).map(|spec| spec.name).collect();
    for (file, templates) in Templates::all() {
        for name in templates.command_names().into_iter().filter(|name| name != "select") {
            assert_ne!(catalog.identify(&[name.as_bytes()]), Err(Unmatched::Command), "{name} in {file}");
        }
        let mut server = Server::new(1, 1);
        for sample in templates.samples(1).take(SAMPLES_PER_FILE) {
            let args: Vec<&[u8]> = sample.words.iter().map(Vec::as_slice).collect();
            server.run(&args);
            if let (Ok((_, command)), true) = (catalog.find(&args), server.db.has_changes()) {
                unreached.remove(command.spec.name);
            }
            server.db.commit();
        }
    }
    assert!(unreached.is_empty(), "no template in tests/templates changes data with {unreached:?}");
}
