// SPDX-License-Identifier: GPL-2.0

//! How root and the members of the device's group share the targets and the counters.
//!
//! Each member has limits of their own, and takes nothing from those of root. Root can take counters
//! from the members, but a member can take none from anyone, and must leave one for the next.

use super::{request::Request, target::Target};
use crate::{
    abi::{
        columns::{Columns, SlotSet},
        limits,
        refusal::Refusal,
    },
    pmu::Forecast,
};
use kernel::{alloc::AllocError, prelude::*, sync::Arc};

/// The slots that some `targets` count with.
fn slots_of<'a>(targets: impl Iterator<Item = &'a Arc<Target>>) -> SlotSet {
    SlotSet(targets.fold(0, |slots, target| slots | target.columns().slot_set().0))
}

/// The slots that the `live` targets of `user` count with. `None` is root.
fn slots_of_user<'a>(live: impl Iterator<Item = &'a Arc<Target>>, user: Option<u32>) -> SlotSet {
    slots_of(live.filter(|target| target.quota().user() == user))
}

/// The slots that only the members' targets count with, among the `live` ones.
pub(super) fn only_members_slots<'a>(
    live: impl Iterator<Item = &'a Arc<Target>> + Clone,
) -> SlotSet {
    SlotSet(slots_of(live.clone()).0 & !slots_of_user(live, None).0)
}

/// Refuses `request` if its user has too many of the `targets`, or would count too many events.
pub(super) fn check_limits<'a>(
    targets: impl Iterator<Item = &'a Arc<Target>> + Clone,
    request: &Request,
) -> Result<(), Refusal> {
    let user = request.quota.user();
    let own = targets.filter(|target| target.quota().user() == user);
    if user.is_none() {
        if own.count() >= limits::TARGETS {
            return Err(Refusal::TooManyTargets);
        }
        return Ok(());
    }
    if own.clone().count() >= limits::USER_TARGETS {
        return Err(Refusal::UserLimit("targets", limits::USER_TARGETS as u32));
    }
    let live = own.filter(|target| target.is_live());
    let is_new = |event: &&_| {
        live.clone()
            .all(|target| !target.columns().events.contains(event))
    };
    let new_events = request.events.iter().filter(is_new).count();
    if slots_of(live).iter().count() + new_events > limits::USER_EVENTS {
        return Err(Refusal::TooManyUserEvents);
    }
    Ok(())
}

/// Refuses a member's `request` if its `columns`, which have just been started, have taken the last free
/// counter. The exception is the member's only general counter, so that everyone can count something.
pub(super) fn check_share<'a>(
    live: impl Iterator<Item = &'a Arc<Target>> + Clone,
    request: &Request,
    columns: &Columns,
    pmu: Forecast<'_>,
) -> Result<(), Refusal> {
    let Some(user) = request.quota.user() else {
        return Ok(());
    };
    let (general, wanted) = (pmu.general_slots().0, columns.slot_set().0);
    let in_use = slots_of(live.clone()).0 & general;
    let held = (wanted | slots_of_user(live.clone(), Some(user)).0) & general;
    let beyond_roots = held & !slots_of_user(live, None).0;
    let takes_one = wanted & general & !in_use != 0 && beyond_roots.count_ones() > 1;
    // A member who shared the only counter that is not theirs would be left with them all.
    let has_all = held.count_ones() > 1 && in_use & !held == 0;
    if (takes_one || has_all) && !pmu.has_free_counter() {
        return Err(Refusal::LastCounter);
    }
    Ok(())
}

/// The members' slots without which root's `request` would get its counters, if there are any such.
pub(super) fn slots_to_free<'a>(
    live: impl Iterator<Item = &'a Arc<Target>> + Clone,
    request: &Request,
    pmu: Forecast<'_>,
) -> Option<SlotSet> {
    let evictable = only_members_slots(live);
    if evictable == SlotSet::default() {
        return None;
    }
    pmu.room_for(&request.events, evictable)
}

/// Each user whose `live` targets hold counters, and how many they hold. `None` is root.
pub(super) fn holders<'a>(
    live: impl Iterator<Item = &'a Arc<Target>> + Clone,
) -> Result<KVec<(Option<u32>, usize)>, AllocError> {
    let mut holders = KVec::<(Option<u32>, usize)>::new();
    for user in live.clone().map(|target| target.quota().user()) {
        if holders.iter().all(|&(known, _)| known != user) {
            holders.push(
                (user, slots_of_user(live.clone(), user).iter().count()),
                GFP_KERNEL,
            )?;
        }
    }
    holders.retain(|&mut (_, count)| count != 0);
    Ok(holders)
}
