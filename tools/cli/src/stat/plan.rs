// SPDX-License-Identifier: GPL-2.0

//! Deals the wanted events out to passes. Only the module knows what fits, so each event is tried.

use super::{
    manner::Mistake,
    wanted::{Need, Wanted},
};
use crate::{
    abi::{
        code::Code,
        encoding::{Named, Privilege},
        event::Event,
    },
    events::{distinct, named, only, Labelled, Source},
    module::{Module, Refused, Scope, Settings, Target},
};
use anyhow::{anyhow, Result};

/// Why a line has no count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    Unsupported,
    Uncounted,
}

/// What has become of a wanted event.
#[derive(Clone)]
pub enum Fate {
    /// It is counted in the pass with this number. Software events are in the first.
    Pass(usize),
    /// It can't be counted at all, for this reason.
    LeftOut(Missing, String),
    /// The events before it have taken the counters, as this sentence says.
    NoRoom(String),
}

impl Fate {
    /// The number of the pass in which the event is counted, or 0 if it is not.
    pub fn pass(&self) -> usize {
        match self {
            Self::Pass(pass) => *pass,
            _ => 0,
        }
    }
}

/// The events of a report, and the runs of the command that count them.
pub struct Plan {
    pub events: Vec<(Wanted, Fate)>,
    /// The hardware events of each pass. There is at least one pass.
    pub passes: Vec<Vec<Event>>,
    /// With `--passes`, the event that every pass counts.
    pub anchor: Option<Event>,
}

/// The events that can be the anchor, the most repeatable first.
const ANCHORS: [Event; 3] = [
    only(Privilege::User, named(Named::Instructions)),
    named(Named::Instructions),
    Event::CYCLES,
];

/// Whether `error` says that there are more events than counters.
fn is_lack_of_room(error: &anyhow::Error) -> bool {
    matches!(
        Refused::code(error),
        Some(Code::CountersTaken | Code::TooManyEvents)
    )
}

/// Tries sets of events on the module.
struct Fitter<'a> {
    module: &'a Module,
    settings: Settings,
    /// A target with the events of the pass so far. It keeps their counters, and counts no task.
    held: Option<Target<'a>>,
}

impl Fitter<'_> {
    fn events_of(target: Option<&Target<'_>>) -> Vec<Event> {
        target
            .map(|target| target.events.clone())
            .unwrap_or_default()
    }

    /// Adds the members of one group to the pass, except those that can't be counted at all. Returns
    /// the refusal of each of those, or else the refusal that says that the group does not fit.
    fn fit(&mut self, group: &[&Wanted]) -> Result<Result<Vec<Option<anyhow::Error>>>> {
        let (mut grown, mut refusals) = (None, Vec::new());
        for member in group {
            let mut events = Self::events_of(grown.as_ref().or(self.held.as_ref()));
            events.extend(member.event());
            let outcome = self
                .module
                .add(Scope::commands(), &distinct(events), self.settings);
            let label = member.event().map(|event| Labelled {
                label: member.label.clone(),
                event,
            });
            match outcome.map_err(|error| Refused::with_labels(error, label.as_slice())) {
                Ok(target) => {
                    grown = Some(target);
                    refusals.push(None);
                }
                Err(error) if is_lack_of_room(&error) => return Ok(Err(error)),
                Err(error) => {
                    match Refused::code(&error) {
                        Some(
                            Code::UnsupportedEvent | Code::NeedsSharedMode | Code::PmuNotWorking,
                        ) if member.need != Need::Required => refusals.push(Some(error)),
                        _ => return Err(error),
                    }
                }
            }
        }
        self.held = grown.or(self.held.take());
        Ok(Ok(refusals))
    }
}

fn left_out(error: &anyhow::Error) -> Fate {
    let why = match Refused::is(error, rustix::io::Errno::INVAL) {
        true => Missing::Unsupported,
        false => Missing::Uncounted,
    };
    Fate::LeftOut(why, error.to_string())
}

/// Adds the remedy to a refusal for lack of counters.
pub fn suggest_passes(error: anyhow::Error) -> anyhow::Error {
    match is_lack_of_room(&error) {
        true => {
            anyhow!("{error}; or give --passes, which runs the command once for each set that fits")
        }
        false => error,
    }
}

impl Plan {
    /// The plan that counts all of `wanted` in one pass, without asking whether they fit.
    pub fn untried(wanted: Vec<Wanted>) -> Self {
        let fate = |each: &Wanted| match each.source {
            Source::Unavailable(why) => Fate::LeftOut(Missing::Unsupported, why.into()),
            _ => Fate::Pass(0),
        };
        Self {
            passes: vec![distinct(wanted.iter().filter_map(Wanted::event))],
            events: wanted
                .into_iter()
                .map(|each| (each.clone(), fate(&each)))
                .collect(),
            anchor: None,
        }
    }

    /// Finds out which of `wanted` can be counted, and with `has_passes` in which pass. Also returns a
    /// target that keeps the module counting, which makes the next target quicker to add.
    pub fn fit(
        module: &Module,
        settings: Settings,
        wanted: Vec<Wanted>,
        has_passes: bool,
    ) -> Result<(Self, Option<Target<'_>>)> {
        let mut plan = Self::untried(wanted);
        if !has_passes
            && plan
                .events
                .iter()
                .all(|(each, _)| each.need == Need::Required)
        {
            return Ok((plan, None));
        }
        let hold = |event| module.add(Scope::commands(), &[event], settings);
        let anchor = has_passes.then(|| {
            hold(ANCHORS[0])
                .or_else(|_| hold(ANCHORS[1]))
                .or_else(|_| hold(ANCHORS[2]))
        });
        let anchor = anchor.transpose()?;
        plan.anchor = anchor.as_ref().map(|target| target.events[0]);
        plan.passes.clear();
        let hardware = plan
            .events
            .iter()
            .filter(|(each, _)| each.event().is_some());
        let mut groups = distinct(hardware.map(|(each, _)| each.group));
        let mut fitter = Fitter {
            module,
            settings,
            held: None,
        };
        while plan.passes.is_empty() || !groups.is_empty() {
            fitter.held = None;
            fitter.held = plan.anchor.map(hold).transpose()?;
            groups = plan.fill_pass(&mut fitter, groups)?;
        }
        plan.passes.truncate(plan.last_pass() + 1);
        if let Some(Fate::LeftOut(_, why)) = plan.nothing_counted() {
            return Err(Mistake::Other(format!("no event can be counted: {why}")).into());
        }
        Ok((plan, anchor.or(fitter.held)))
    }

    /// Makes one more pass from `groups`, and returns those that are left for the next.
    fn fill_pass(&mut self, fitter: &mut Fitter<'_>, groups: Vec<usize>) -> Result<Vec<usize>> {
        let (pass, mut later, mut is_empty) = (self.passes.len(), Vec::new(), true);
        for group in groups {
            let is_member =
                |(each, _): &&mut (Wanted, Fate)| each.group == group && each.event().is_some();
            let (members, fates): (Vec<_>, Vec<_>) = self
                .events
                .iter_mut()
                .filter(is_member)
                .map(|(each, fate)| (&*each, fate))
                .unzip();
            match fitter.fit(&members)? {
                Ok(refusals) => {
                    for (fate, refusal) in fates.into_iter().zip(refusals) {
                        is_empty &= refusal.is_some();
                        *fate = refusal.as_ref().map_or(Fate::Pass(pass), left_out);
                    }
                }
                Err(_) if self.anchor.is_some() && !is_empty => later.push(group),
                Err(error) if members[0].need != Need::Required => fates
                    .into_iter()
                    .for_each(|fate| *fate = Fate::NoRoom(error.to_string())),
                Err(error) if self.anchor.is_some() => {
                    return Err(error.context("a group does not fit in one pass"))
                }
                Err(error) => return Err(suggest_passes(error)),
            }
        }
        self.passes.push(Fitter::events_of(fitter.held.as_ref()));
        Ok(later)
    }

    /// The number of the last pass that counts a wanted event.
    fn last_pass(&self) -> usize {
        self.events
            .iter()
            .map(|(_, fate)| fate.pass())
            .max()
            .unwrap_or(0)
    }

    /// The fate of the first event, if the machine supports none of them.
    fn nothing_counted(&self) -> Option<&Fate> {
        let mut fates = self.events.iter().map(|(_, fate)| fate);
        let first = fates.clone().next();
        first.filter(|_| fates.all(|fate| matches!(fate, Fate::LeftOut(Missing::Unsupported, _))))
    }

    /// The hardware events of `pass`, with the labels of those that have one.
    pub fn labelled(&self, pass: usize) -> Vec<Labelled> {
        let label = |&event: &Event| match self
            .events
            .iter()
            .find(|(each, _)| each.event() == Some(event))
        {
            Some((each, _)) => Labelled {
                label: each.label.clone(),
                event,
            },
            None => event.into(),
        };
        self.passes[pass].iter().map(label).collect()
    }
}
