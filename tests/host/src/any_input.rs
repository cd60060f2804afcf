// SPDX-License-Identifier: GPL-2.0

//! What holds for any bytes that a user writes. The fuzzer in `tests/fuzz` checks this too.

use crate::abi::{
    command::Command,
    encoding::Kind,
    event::{self, Event, EventList},
    refusal::Refusal,
    site::Site,
    terms::{self, Term},
};

pub(crate) fn parse_events(text: &[u8], terms: &[Term]) -> Result<EventList, Refusal> {
    let mut events = EventList::EMPTY;
    events.parse_into(text, terms).map(|()| events)
}

pub(crate) fn check(input: &[u8]) {
    let command = Command::parse(input);
    check_refusal(command.err());
    check_events(input);
    match command {
        Ok(Command::Reset(name) | Command::Remove(name)) => assert_eq!(
            Command::parse(format!("reset {name}").as_bytes()),
            Ok(Command::Reset(name))
        ),
        Ok(Command::Add(_, options) | Command::AddAll(options)) => {
            options.events.into_iter().for_each(check_events)
        }
        Ok(Command::Probe(_, _, sites, _)) => Site::list(sites).for_each(|site| {
            let text = site.unwrap().to_string();
            assert!(Site::list(text.as_bytes()).eq([site]));
        }),
        _ => {}
    }
}

fn check_refusal(refusal: Option<Refusal>) {
    let text = refusal
        .map(|refusal| refusal.to_string())
        .unwrap_or_default();
    assert!(text.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
}

fn check_events(text: &[u8]) {
    // Arm's one term is as x86's first, so x86's cover it.
    let parsed = parse_events(text, terms::x86::TERMS);
    check_refusal(parsed.err());
    let Some(events) = parsed.ok().filter(|events| !events.is_empty()) else {
        return;
    };
    let names: Vec<_> = events.iter().map(Event::to_string).collect();
    assert_eq!(
        parse_events(names.join(",").as_bytes(), terms::x86::TERMS),
        parsed
    );
    for event in events.iter() {
        let decoded = event::decode(event.code());
        let fits = |kind: Kind| !matches!(kind, Kind::Cache(_)) && kind.config1() == 0;
        match event.uniform().filter(|encoding| fits(encoding.kind)) {
            Some(encoding) => assert_eq!(decoded, encoding),
            None => assert_eq!(decoded.privilege, event.privilege),
        }
    }
}
