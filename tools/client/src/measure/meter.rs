// SPDX-License-Identifier: GPL-2.0

//! A request whose counters have been found, ready to be counted any number of times.

use super::{
    counting::Counting,
    plan::{with_label, Plan},
    request::{Request, Subject},
};
use crate::{
    abi::encoding::Privilege,
    events::{BadEvent, Selected, Source},
    measurement::{Column, Missing},
    module::{Cause, Module, Scope, Settings, Target},
};
use anyhow::{bail, ensure, Result};
use std::sync::Arc;

/// Counts one request. It may hold counters until it is dropped.
pub struct Meter {
    /// `None` if only the time is measured.
    module: Option<Module>,
    pub(super) request: Arc<Request>,
    pub(super) plan: Arc<Plan>,
    /// A target that keeps the counters between runs, which makes the next target quicker to add.
    held: Option<Target>,
}

/// Makes an event that names no privilege level count user mode alone, and labels it so, as perf does for
/// an unprivileged user.
fn confine_to_user_mode(selected: &mut Selected) {
    let Source::Hardware(event) = &mut selected.source else {
        return;
    };
    if event.privilege == Privilege::Both && !selected.modifiers.contains(['k', 'K']) {
        event.privilege = Privilege::User;
        let needs_colon = selected.modifiers.is_empty() && !selected.label.ends_with('/');
        selected.label += if needs_colon { ":u" } else { "u" };
    }
}

impl Meter {
    /// Decides which optional events of `request` are counted, and in which pass each event is. If there is
    /// nothing to decide, a refusal comes only when counting starts. An unprivileged user's events are confined
    /// to user mode.
    pub fn new(module: &Module, mut request: Request) -> Result<Self> {
        for event in &mut request.events {
            if request.subject.is_system_wide() && event.modifiers.contains('I') {
                bail!(BadEvent(
                    "a CPU's count includes its idle time, so leave out the modifier I".into()
                ));
            }
            if module.is_unprivileged() {
                confine_to_user_mode(event);
            }
        }
        let (plan, held) = Plan::fit(module, &request)?;
        if !request.is_lenient && plan.columns.iter().all(|column| column.pass.is_err()) {
            match plan.columns.first().map(|column| &column.pass) {
                Some(Err(Missing::NoCounter(why))) => {
                    bail!("no event can be counted: {why}; an event that is named can take any free counter")
                }
                Some(Err(why)) => bail!("no event can be counted: {why}"),
                _ => {}
            }
        }
        Ok(Self {
            module: Some(module.clone()),
            request: request.into(),
            plan: plan.into(),
            held,
        })
    }

    /// A meter that counts nothing and needs no module. It only measures how long `subject` takes.
    pub fn timer(subject: Subject) -> Self {
        let plan = Plan {
            passes: vec![Vec::new()],
            ..Plan::default()
        };
        Self {
            module: None,
            request: Arc::new(Request {
                subject,
                ..Request::default()
            }),
            plan: plan.into(),
            held: None,
        }
    }

    /// The request that is being counted.
    pub fn request(&self) -> &Request {
        &self.request
    }

    /// What has become of each of its events.
    pub fn columns(&self) -> &[Column] {
        &self.plan.columns
    }

    /// Starts counting, and leaves it to the caller to run any command. With passes, this is the first.
    ///
    /// ```
    /// # use pmccount_client::{events, fake::Fake, Meter, Module, Request, Subject};
    /// # fn main() -> anyhow::Result<()> {
    /// # let module = Module::with_device(Fake::default())?;
    /// let request = Request {
    ///     subject: Subject::tasks(&[std::process::id()], &[])?,
    ///     ..Request::new(events::select("cycles")?)
    /// };
    /// let mut counting = Meter::new(&module, request)?.start()?;
    /// let before = counting.read()?;
    /// // The work that is to be measured goes here.
    /// let interval = counting.finish()?.since(&before);
    /// println!("{} cycles", interval.totals()?[0]);
    /// # assert_eq!(interval.totals()?, [0]);
    /// # Ok(())
    /// # }
    /// ```
    pub fn start(&mut self) -> Result<Counting> {
        self.start_pass(0, self.request.scopes(), false, true)
    }

    /// Adds a target for each of `scopes`, to count the events of `pass`.
    pub(super) fn start_pass(
        &mut self,
        pass: usize,
        scopes: Vec<Scope>,
        is_paused: bool,
        is_whole_run: bool,
    ) -> Result<Counting> {
        let request = &self.request;
        // A marker that gets no answer silences its whole process, and a region cannot be paused.
        let sees_every_marker = is_whole_run && matches!(scopes[..], [Scope::CommandsOf(_)]);
        let settings = Settings {
            regions: request.regions && sees_every_marker,
            splits_interrupts: request.splits_interrupts,
            is_paused,
            ..request.settings(self.plan.leaves_spare(pass))
        };
        let mut targets = Vec::new();
        if let Some(module) = &self.module {
            for (index, &scope) in scopes.iter().enumerate() {
                let has_others = !targets.is_empty() || index + 1 < scopes.len();
                match Target::add(module, scope, &self.plan.passes[pass], settings) {
                    Ok(target) => targets.push(target),
                    // Each of a process's threads is a target, and some may have just exited.
                    Err(error)
                        if request.no_inherit
                            && has_others
                            && Cause::of(&error) == Some(Cause::Gone) =>
                    {
                        continue
                    }
                    Err(error) => {
                        return Err(with_label(
                            error,
                            module,
                            request,
                            &Vec::from_iter(&request.events),
                        ))
                    }
                }
                if !request.passes {
                    self.held = None;
                }
            }
            ensure!(
                !targets.is_empty(),
                "the process has exited; give one that is running"
            );
        }
        let what = (request.clone(), self.plan.clone(), pass);
        Counting::new(self.module.clone(), what, targets, settings.regions)
    }

    /// Takes over the counters of `counting`, which has ended. Each pass has other counters.
    pub(super) fn keep_counters(&mut self, counting: Counting) {
        if !self.request.passes {
            self.held = counting.into_first_target();
        }
    }
}
