//! Requests are the same however the bytes are cut, and read back once encoded or quoted.
//!
//! The first byte chooses the size of the pieces, and whether the client has logged in.
#![no_main]

use resp::{Limits, ProtocolError, Quoted, Requests, split_words};
use testkit::encoded;

const ROOMY: Limits = Limits { bulk_bytes: 1 << 20, request_bytes: 1 << 20, authenticated: true };

fn read(input: &[u8], piece_len: usize, limits: &Limits) -> (Vec<Vec<Vec<u8>>>, Option<ProtocolError>) {
    let (mut requests, mut commands) = (Requests::default(), Vec::new());
    for piece in input.chunks(piece_len) {
        requests.room().extend_from_slice(piece);
        loop {
            if let Err(error) = requests.split(limits) {
                return (commands, Some(error));
            }
            let Some(args) = requests.front() else { break };
            commands.push(args.into_iter().map(<[u8]>::to_vec).collect());
            requests.pop();
        }
        requests.take_spent();
    }
    (commands, None)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, input @ ..] = input else { return };
    let limits = Limits { bulk_bytes: 300, request_bytes: 500, authenticated: choice & 1 == 0 };
    let whole = read(input, usize::MAX, &limits);
    assert_eq!(read(input, usize::from(choice >> 1) + 1, &limits), whole);
    for command in whole.0 {
        let line: String = command.iter().map(|word| format!("{} ", Quoted(word))).collect();
        assert_eq!(split_words(line.as_bytes()).as_ref(), Some(&command));
        assert_eq!(read(&encoded(&command), usize::MAX, &ROOMY), (vec![command], None));
    }
});
