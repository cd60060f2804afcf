// SPDX-License-Identifier: GPL-2.0

//! Deals the events out to passes. Only the module knows what fits, so each set of events is tried.

use super::request::Request;
use crate::{
    abi::{
        encoding::{Named, Privilege},
        event::Event,
    },
    events::{distinct, named, only, Ratio, Selected},
    measurement::{Column, Missing},
    module::{Cause, Module, Refused, Scope, Target},
};
use anyhow::Result;
use itertools::Itertools;
use std::{collections::VecDeque, sync::Arc};

/// The events that can be the anchor, the most repeatable first.
const ANCHORS: [Event; 3] = [
    only(Privilege::User, named(Named::Instructions)),
    named(Named::Instructions),
    Event::CYCLES,
];

/// The events of a request, and the runs of the command that count them.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) columns: Arc<[Column]>,
    /// The hardware events of each pass. There is at least one pass.
    pub(super) passes: Vec<Vec<Event>>,
    /// With passes, the event that every pass counts.
    pub(super) anchor: Option<Event>,
}

/// The indices of events that are counted together.
type Bundle = Vec<usize>;

/// Puts `members` in bundles by their `key`, in the order of each bundle's first member.
fn bundled(members: &[usize], key: impl Fn(usize) -> usize) -> Vec<Bundle> {
    let with_key = |own| {
        members
            .iter()
            .copied()
            .filter(|&index| key(index) == own)
            .collect()
    };
    members
        .iter()
        .map(|&index| key(index))
        .unique()
        .map(with_key)
        .collect()
}

/// Bundles the `members` of `events` that are in one group, or that form a ratio.
fn by_group_and_ratio(events: &[Selected], members: &[usize]) -> Vec<Bundle> {
    let mut keys: Vec<_> = events.iter().map(|event| event.group).collect();
    for &index in members {
        let denominator = Ratio::of(events[index].source).map(|ratio| ratio.denominator);
        let partner = members
            .iter()
            .find(|&&other| Some(events[other].source) == denominator);
        if let Some(&partner) = partner {
            let (old, new) = (keys[index], keys[partner]);
            for key in keys.iter_mut().filter(|key| **key == old) {
                *key = new;
            }
        }
    }
    bundled(members, |index| keys[index])
}

/// Adds to the refusal of `members`, which are events of `request`, what the user has called the one at fault.
pub(super) fn with_label(
    mut error: anyhow::Error,
    module: &Module,
    request: &Request,
    members: &[&Selected],
) -> anyhow::Error {
    let cause = Cause::of(&error);
    if !matches!(cause, Some(Cause::Unsupported | Cause::NotCounting)) {
        return error;
    }
    let is_at_fault = |event| {
        let alone = Target::add(module, Scope::nothing(), &[event], request.settings(true));
        alone.is_err_and(|own| Cause::of(&own) == cause)
    };
    let events = members
        .iter()
        .filter_map(|each| Some((each.hardware()?, &each.label)));
    let found = events
        .filter(|(event, label)| event.to_string() != **label)
        .find(|&(event, _)| is_at_fault(event));
    if let (Some((event, label)), Some(refused)) = (found, error.downcast_mut::<Refused>()) {
        refused.sentence += &format!(" ({event} stands for {label})");
    }
    error
}

/// Tries sets of events on the module.
struct Planner<'a> {
    module: &'a Module,
    request: &'a Request,
    /// What has become of each event so far. Software events are in the first pass.
    fates: Vec<Result<usize, Missing>>,
    /// The events of the pass so far, and a target that keeps their counters and counts no task.
    events: Vec<Event>,
    held: Option<Target>,
}

impl Planner<'_> {
    fn hold(&self, events: &[Event], leaves_spare: bool) -> Result<Target> {
        let settings = self.request.settings(leaves_spare);
        Target::add(self.module, Scope::nothing(), events, settings)
    }

    fn members<'b>(&'b self, bundle: &'b [usize]) -> impl Iterator<Item = &'b Selected> {
        bundle.iter().map(|&index| &self.request.events[index])
    }

    /// Adds `bundle` to the pass, all at once, so that a refusal changes nothing.
    fn add(&mut self, bundle: &[usize]) -> Result<()> {
        let new = self.members(bundle).filter_map(Selected::hardware);
        let events = distinct(self.events.iter().copied().chain(new));
        let leaves_spare = self.members(bundle).any(|event| event.is_optional);
        self.held = Some(self.hold(&events, leaves_spare)?);
        self.events = events;
        Ok(())
    }

    /// Puts as many of `bundles` as fit in `pass`, and returns those that are left for the next.
    fn fill(&mut self, pass: usize, mut bundles: VecDeque<Bundle>) -> Result<VecDeque<Bundle>> {
        let (mut later, mut is_empty) = (VecDeque::new(), true);
        while let Some(bundle) = bundles.pop_front() {
            let Err(error) = self.add(&bundle) else {
                is_empty = false;
                for &index in &bundle {
                    self.fates[index] = Ok(pass);
                }
                continue;
            };
            let is_optional =
                self.request.is_lenient || self.members(&bundle).all(|event| event.is_optional);
            let groups = bundled(&bundle, |index| self.request.events[index].group);
            let can_part = groups.len() > 1 && (is_optional || self.request.passes);
            let missing = match Cause::of(&error) {
                Some(Cause::NoRoom) if !is_empty && self.request.passes => {
                    later.push_back(bundle);
                    continue;
                }
                Some(Cause::NoRoom) if !is_empty && is_optional && !self.request.is_lenient => {
                    Missing::NoCounter
                }
                // There can be no ratio, so each group is tried by itself.
                Some(Cause::NoRoom | Cause::Unsupported | Cause::NotCounting) if can_part => {
                    for group in groups.into_iter().rev() {
                        bundles.push_front(group);
                    }
                    continue;
                }
                Some(Cause::NoRoom | Cause::NotCounting) if is_optional => Missing::NoCounter,
                Some(Cause::Unsupported) if is_optional => Missing::Unsupported,
                _ => {
                    return Err(with_label(
                        error,
                        self.module,
                        self.request,
                        &self.members(&bundle).collect_vec(),
                    ))
                }
            };
            for index in bundle {
                self.fates[index] = Err(missing(error.to_string().into()));
            }
        }
        Ok(later)
    }

    /// The events that take a counter, in the order in which they are tried.
    fn bundles(&self) -> VecDeque<Bundle> {
        let events = &self.request.events;
        let hardware = events.iter().positions(|event| event.hardware().is_some());
        let (optional, required): (Bundle, Bundle) =
            hardware.partition(|&index| events[index].is_optional);
        if self.request.passes || self.request.is_lenient {
            return by_group_and_ratio(events, &[required, optional].concat()).into();
        }
        let mut bundles = VecDeque::from(by_group_and_ratio(events, &optional));
        if !required.is_empty() {
            bundles.push_front(required);
        }
        bundles
    }

    /// Takes a counter for the first of [`ANCHORS`] that can have one.
    fn hold_anchor(&self) -> Result<(Event, Target)> {
        let hold = |event| Ok((event, self.hold(&[event], true)?));
        let [first, second, third] = ANCHORS;
        hold(first)
            .or_else(|_: anyhow::Error| hold(second))
            .or_else(|_| hold(third))
    }
}

impl Plan {
    /// Finds out which events of `request` can be counted, and in which pass. Also returns any target that
    /// holds the counters of the only pass, or else the anchor's.
    pub(super) fn fit(module: &Module, request: &Request) -> Result<(Self, Option<Target>)> {
        let column = |(event, pass): (&Selected, _)| Column {
            event: event.clone(),
            pass,
        };
        // There is then nothing to choose, and the first real target is the trial.
        let has_optional = request.events.iter().any(|event| event.is_optional);
        if !request.passes && !request.is_lenient && !has_optional {
            let plan = Self {
                columns: request
                    .events
                    .iter()
                    .map(|event| column((event, Ok(0))))
                    .collect(),
                passes: vec![distinct(
                    request.events.iter().filter_map(Selected::hardware),
                )],
                anchor: None,
            };
            return Ok((plan, None));
        }
        let mut planner = Planner {
            module,
            request,
            fates: vec![Ok(0); request.events.len()],
            events: Vec::new(),
            held: None,
        };
        let (mut anchor, mut anchor_target) = (None, None);
        if request.passes {
            (anchor, anchor_target) = Some(planner.hold_anchor()?).unzip();
        }
        let (mut passes, mut bundles) = (Vec::new(), planner.bundles());
        while passes.is_empty() || !bundles.is_empty() {
            (planner.held, planner.events) = (None, Vec::from_iter(anchor));
            bundles = planner.fill(passes.len(), bundles)?;
            passes.push(planner.events.clone());
        }
        let last_pass = planner.fates.iter().flatten().max();
        passes.truncate(last_pass.unwrap_or(&0) + 1);
        let columns = request
            .events
            .iter()
            .zip(planner.fates)
            .map(column)
            .collect();
        Ok((
            Self {
                columns,
                passes,
                anchor,
            },
            anchor_target.or(planner.held),
        ))
    }

    /// Whether `pass` has no event that may take a CPU's last free general counter.
    pub(super) fn leaves_spare(&self, pass: usize) -> bool {
        let mut counted = self.columns.iter().filter(|column| column.pass == Ok(pass));
        counted.all(|column| column.event.is_optional || column.event.hardware().is_none())
    }
}
