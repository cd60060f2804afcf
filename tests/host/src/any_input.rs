// SPDX-License-Identifier: GPL-2.0

//! What holds for any bytes that a user writes. The fuzzer in `tests/fuzz` checks this too.

use crate::abi::{
    command::Command,
    event::{Event, EventList},
    terms,
};

pub(crate) fn check(input: &[u8]) {
    // Arm's one term is as x86's first, so x86's cover it.
    let terms = terms::X86;
    let (command, events) = (Command::parse(input, terms), EventList::parse(input, terms));
    for refusal in [command.err(), events.err()].into_iter().flatten() {
        assert!(refusal
            .to_string()
            .bytes()
            .all(|byte| (b' '..=b'~').contains(&byte)));
    }
    if let Ok(Command::Reset(name) | Command::Remove(name)) = command {
        assert_eq!(
            Command::parse(format!("reset {name}").as_bytes(), terms),
            Ok(Command::Reset(name))
        );
    }
    let given = match command {
        Ok(Command::Add(_, options) | Command::AddAll(options)) => options.events,
        _ => None,
    };
    for events in [events.ok(), given].into_iter().flatten() {
        let names: Vec<_> = events.iter().map(Event::to_string).collect();
        assert_eq!(
            EventList::parse(names.join(",").as_bytes(), terms),
            Ok(events)
        );
        assert!(events
            .iter()
            .all(|&event| Event::from_code(event.code()) == event));
    }
}
