// SPDX-License-Identifier: GPL-2.0

//! The manager's methods that read a target's counts, one for each of its files.

use super::{
    cgroup_tree::CgroupTable,
    manager::Manager,
    programs::ProgramTable,
    request::TargetId,
    system_wide,
    target::{CoreTable, CpuTable, FunctionResult, Scope, Totals},
};
use crate::abi::{
    columns::Columns,
    report::{Row, SystemWideValidity},
    tally::ByKind,
};
use crate::span::RegionTable;
use kernel::{prelude::*, sync::Arc};

impl Manager {
    /// A process target's totals, up to this moment.
    pub(crate) fn totals(&self, id: TargetId) -> Result<Totals> {
        self.lock()
            .refreshed(id)
            .and_then(|target| target.totals(|_| ()))
            .ok_or(ESRCH)
    }

    /// A process target's totals, and the rows of the threads that they are the sum of.
    #[inline(never)]
    pub(crate) fn threads(&self, id: TargetId) -> Result<(Totals, KVVec<Row>)> {
        let mut table = self.lock();
        let target = table.refreshed(id).ok_or(ESRCH)?;
        let Scope::Process(scope) = &target.scope else {
            return Err(ESRCH);
        };
        let mut rows = KVVec::with_capacity(scope.row_count(), GFP_KERNEL)?;
        let totals = target.totals(|row| _ = rows.push_within_capacity(*row));
        Ok((totals.ok_or(ESRCH)?, rows))
    }

    /// The calls of a target's function with this `index`, up to this moment.
    #[inline(never)]
    pub(crate) fn calls(&self, id: TargetId, index: usize) -> Result<KBox<FunctionResult>> {
        self.lock().refreshed(id).ok_or(ESRCH)?.calls(index)
    }

    /// A target's regions.
    pub(crate) fn regions(&self, id: TargetId) -> Result<RegionTable> {
        let mut table = self.lock();
        let target = table.refreshed(id).ok_or(ESRCH)?;
        let regions = target
            .scope
            .followed()
            .and_then(|(_, family)| family?.regions.as_ref());
        Ok(RegionTable {
            regions: regions.ok_or(ESRCH)?.clone(),
            columns: target.columns.clone(),
            flaw: target.flaw,
        })
    }

    /// A system-wide target's processes, and its rows for ended tasks, idle and the CPUs, at one
    /// cut.
    #[inline(never)]
    pub(crate) fn processes(&self, id: TargetId) -> Result<KBox<system_wide::Table>> {
        let mut table = self.lock();
        let (mut rows, target) =
            table.with_cut(id, |scope, columns, cut| scope.table_at(cut, columns))?;
        rows.flaw = target.flaw;
        Ok(rows)
    }

    /// A target's totals for each kind of core, up to this moment.
    #[inline(never)]
    pub(crate) fn cores(&self, id: TargetId) -> Result<KBox<CoreTable>> {
        let mut table = self.lock();
        let (counts, target) = if let Some((Scope::SystemWide(_), _)) = table.live_scope(id) {
            table.with_cut(id, |scope, _, cut| scope.kinds_at(cut))?
        } else {
            let mut counts = KBox::new_uninit(GFP_KERNEL)?.write(ByKind::default());
            let target = table.refreshed(id).ok_or(ESRCH)?;
            if let Scope::Process(scope) = &mut target.scope {
                scope.add_by_kind(&mut counts);
            }
            (counts, target)
        };
        Ok(target.core_table(&self.settings.cores.kinds(), &counts)?)
    }

    /// A system-wide target's totals for each CPU, at one cut.
    #[inline(never)]
    pub(crate) fn cpus(&self, id: TargetId) -> Result<CpuTable> {
        let mut table = self.lock();
        let ((rows, knows_faults), target) =
            table.with_cut(id, |scope, _, cut| scope.cpus_at(cut))?;
        Ok(CpuTable {
            columns: target.columns.clone(),
            flaw: target.flaw,
            kinds: target.core_rows(&self.settings.cores.kinds()),
            rows,
            knows_faults,
        })
    }

    /// How far a target's result can be trusted, as far as the checks so far have found.
    pub(crate) fn validity(&self, id: TargetId) -> Result<SystemWideValidity<Arc<Columns>>> {
        let mut table = self.lock();
        if let Some((target, engine)) = table.live_target(id) {
            target.note_counters(engine);
        }
        let target = table.targets.get_mut(id).ok_or(ESRCH)?;
        Ok(SystemWideValidity {
            flaw: target.flaw,
            columns: target.columns.clone(),
            unproven: target.unproven,
        })
    }

    /// A target's totals for each program, up to this moment.
    #[inline(never)]
    pub(crate) fn programs(&self, id: TargetId) -> Result<KBox<ProgramTable>> {
        let mut table = self.lock();
        if let Some((Scope::SystemWide(_), _)) = table.live_scope(id) {
            let (mut programs, target) =
                table.with_cut(id, |scope, columns, cut| scope.programs_at(cut, columns))?;
            programs.flaw = target.flaw_of_labels();
            return Ok(programs);
        }
        let ((), readings, scope) = table.with_readings(id, |scope| Ok(((), scope.readings()?)))?;
        let sum = scope.by_program(&readings)?;
        let target = table.targets.get_mut(id).ok_or(ESRCH)?;
        Ok(sum.into_table(&target.columns, target.flaw_of_labels(), None)?)
    }

    /// A system-wide target's totals for each cgroup that exists, or each that has been removed, at one
    /// cut.
    #[inline(never)]
    pub(crate) fn cgroups(&self, id: TargetId, of_removed: bool) -> Result<KBox<CgroupTable>> {
        let mut table = self.lock();
        let (mut cgroups, target) = table.with_cut(id, |scope, columns, cut| {
            scope.cgroups_at(cut, columns, of_removed)
        })?;
        cgroups.flaw = target.flaw_of_labels();
        Ok(cgroups)
    }
}
