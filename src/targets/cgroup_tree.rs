// SPDX-License-Identifier: GPL-2.0

//! A system-wide target's copy of the cgroup hierarchy, and the adding up of its counts by cgroup.
//!
//! A cgroup's own counts are an offset plus the counts of the threads in it, just as `programs`
//! explains for a program. The tree holds IDs and names, and no reference to anything in the kernel.

use crate::{
    abi::{
        columns::Columns,
        group_report::{self, CgroupRow},
        limits,
        tally::Tally,
    },
    os::cgroup::{self, Cgroup, CgroupId},
};
use core::ops::Deref;
use kernel::{alloc::AllocError, prelude::*, rbtree::RBTree, sync::Arc};

/// The rows of a [`CgroupTable`].
pub(super) type Rows = KVVec<CgroupRow<Path>>;
/// The contents of the file `all.cgroups` or `all.cgroups.removed`.
pub(crate) type CgroupTable = group_report::CgroupTable<Arc<Columns>, Rows>;

/// A cgroup's path. It is empty if the cgroup is past a limit, and so has no row.
#[derive(Clone, Default)]
pub(crate) struct Path(Option<Arc<KVec<u8>>>);

impl Deref for Path {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |bytes| bytes)
    }
}

impl Path {
    /// The path of `name` in the folder `parent`.
    fn join(parent: &[u8], name: &[u8]) -> Result<Self, AllocError> {
        let parts = [parent.strip_suffix(b"/").unwrap_or(parent), b"/", name];
        let length = parts.iter().map(|part| part.len()).sum();
        if parent.is_empty() || length > limits::CGROUP_PATH_BYTES {
            return Ok(Self(None));
        }
        let mut bytes = KVec::with_capacity(length, GFP_KERNEL)?;
        for part in parts {
            bytes.extend_from_slice(part, GFP_KERNEL)?;
        }
        Ok(Self(Some(Arc::new(bytes, GFP_KERNEL)?)))
    }
}

/// The place of a cgroup's node. The default is the root's.
#[derive(Clone, Copy, Default)]
pub(super) struct Place(u32);

impl Place {
    fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
struct Node {
    /// For a place that is vacant, this is the next such place, or the root if there is none.
    parent: Place,
    path: Path,
    is_removed: bool,
    offset: Tally,
}

impl Node {
    /// Whether it has a row in `all.cgroups`.
    fn is_listed(&self) -> bool {
        !self.is_removed && !self.path.is_empty()
    }
}

/// Every cgroup that the kernel has not freed.
pub(super) struct CgroupTree {
    /// A parent's ID is less than its children's, so the order of this map has parents first.
    places: RBTree<CgroupId, Place>,
    nodes: KVVec<Node>,
    first_vacant: Place,
    /// How many nodes have a row, and the length of all the nodes' paths but the root's.
    listed: usize,
    path_bytes: usize,
    /// If they are wanted, the final counts of the latest cgroups to be freed, and how many there
    /// have been.
    freed: Option<(Rows, usize)>,
}

impl CgroupTree {
    /// Makes a tree that has only the root.
    #[inline(never)]
    pub(super) fn new(keeps_freed: bool) -> Result<Self, AllocError> {
        let mut tree = Self {
            places: RBTree::new(),
            nodes: KVVec::new(),
            first_vacant: Place::default(),
            listed: 1,
            path_bytes: 0,
            freed: keeps_freed.then(Default::default),
        };
        let path = Path::join(b"/", b"")?;
        tree.nodes.push(
            Node {
                path,
                ..Node::default()
            },
            GFP_KERNEL,
        )?;
        let inserted =
            tree.places
                .try_create_and_insert(cgroup::root(), Place::default(), GFP_KERNEL);
        inserted.map(|_| tree).map_err(|_| AllocError)
    }

    /// Adds the cgroups that exist. The hooks are already reporting the changes to them.
    pub(super) fn fill(&mut self) -> Result<(), AllocError> {
        cgroup::for_each(|cgroup| self.add(&cgroup))
    }

    pub(super) fn has(&self, id: CgroupId) -> bool {
        self.places.get(&id).is_some()
    }

    /// The place of a cgroup. One that is unknown was freed before the target began, or else the
    /// target knows that it has lost a change.
    pub(super) fn find(&self, id: CgroupId) -> Place {
        self.places.get(&id).copied().unwrap_or_default()
    }

    /// Adds `cgroup`, unless it is known.
    #[inline(never)]
    pub(super) fn add(&mut self, cgroup: &Cgroup) -> Result<(), AllocError> {
        if self.has(cgroup.id) {
            return Ok(());
        }
        let parent = self.find(cgroup.parent);
        let has_room =
            self.listed < limits::CGROUP_ROWS && self.path_bytes < limits::ALL_CGROUP_PATH_BYTES;
        let path = match has_room && !cgroup.is_removed {
            true => Path::join(&self.nodes[parent.index()].path, &cgroup.name)?,
            false => Path::default(),
        };
        if self.first_vacant.index() == 0 {
            self.nodes.push(Node::default(), GFP_KERNEL)?;
            self.first_vacant = Place(self.nodes.len() as u32 - 1);
        }
        let place = self.first_vacant;
        self.places
            .try_create_and_insert(cgroup.id, place, GFP_KERNEL)
            .map_err(|_| AllocError)?;
        let node = &mut self.nodes[place.index()];
        self.first_vacant = node.parent;
        (node.parent, node.path, node.is_removed) = (parent, path, cgroup.is_removed);
        self.listed += usize::from(node.is_listed());
        self.path_bytes += node.path.len();
        Ok(())
    }

    /// Takes away the row of a cgroup. Its last threads may still be in their teardown.
    pub(super) fn remove(&mut self, id: CgroupId) {
        if let Some(place) = self.places.get(&id) {
            let node = &mut self.nodes[place.index()];
            self.listed -= usize::from(node.is_listed());
            node.is_removed = true;
        }
    }

    /// Passes the counts of a cgroup, which has no threads or children left, to its parent.
    #[inline(never)]
    pub(super) fn free(&mut self, id: CgroupId) {
        self.remove(id);
        let Some(place) = self.places.remove(&id) else {
            return;
        };
        let vacancy = Node {
            parent: core::mem::replace(&mut self.first_vacant, place),
            ..Node::default()
        };
        let Node {
            parent,
            path,
            offset,
            ..
        } = core::mem::replace(&mut self.nodes[place.index()], vacancy);
        *self.offset_mut(parent) += &offset;
        self.path_bytes -= path.len();
        if let Some((rows, count)) = self.freed.as_mut().filter(|_| !path.is_empty()) {
            let row = CgroupRow {
                id,
                path,
                tally: offset,
                own: offset,
            };
            match rows.get_mut(*count % limits::FREED_CGROUP_ROWS) {
                Some(oldest) => *oldest = row,
                None => _ = rows.push(row, GFP_KERNEL),
            }
            *count = count.wrapping_add(1);
        }
    }

    pub(super) fn offset_mut(&mut self, place: Place) -> &mut Tally {
        &mut self.nodes[place.index()].offset
    }

    /// Moves a thread that has `counts` so far from the cgroup at `place` to the cgroup `id`.
    pub(super) fn transfer(&mut self, place: &mut Place, id: CgroupId, counts: &Tally) {
        *self.offset_mut(*place) += counts;
        *place = self.find(id);
        *self.offset_mut(*place) -= counts;
    }

    /// Forgets the past, as the threads' counts become zero.
    pub(super) fn reset(&mut self) {
        self.nodes
            .iter_mut()
            .for_each(|node| node.offset = Tally::default());
        self.freed
            .iter_mut()
            .for_each(|freed| *freed = Default::default());
    }

    /// A row for each cgroup, to which the caller adds the live threads. It shows the cgroups that
    /// exist, or else those that have been removed.
    #[inline(never)]
    pub(super) fn start_sum(&self, of_removed: bool) -> Result<CgroupSum<'_>, AllocError> {
        let mut sum = CgroupSum {
            tree: self,
            of_removed,
            rows: KVVec::with_capacity(self.nodes.len(), GFP_KERNEL)?,
            places: KVVec::with_capacity(self.nodes.len(), GFP_KERNEL)?,
            row_of: KVVec::from_elem(0, self.nodes.len(), GFP_KERNEL)?,
        };
        for (&id, &place) in &self.places {
            kernel::task::might_sleep();
            let node = &self.nodes[place.index()];
            sum.row_of[place.index()] = sum.rows.len() as u32;
            sum.places.push(place, GFP_KERNEL)?;
            let is_shown = node.is_removed == of_removed;
            let row = CgroupRow {
                id,
                path: if is_shown {
                    node.path.clone()
                } else {
                    Path::default()
                },
                tally: Tally::default(),
                own: Tally::default(),
            };
            sum.rows.push(row, GFP_KERNEL)?;
        }
        Ok(sum)
    }
}

/// The rows of a table that is being added up.
pub(super) struct CgroupSum<'a> {
    tree: &'a CgroupTree,
    of_removed: bool,
    /// Each row, with parents first, and the place of its cgroup.
    rows: Rows,
    places: KVVec<Place>,
    /// The index of the row for each place.
    row_of: KVVec<u32>,
}

impl CgroupSum<'_> {
    /// The own counts of the cgroup at `place`.
    #[inline]
    pub(super) fn own_mut(&mut self, place: Place) -> &mut Tally {
        &mut self.rows[self.row_of[place.index()] as usize].own
    }

    /// Adds each cgroup's offset to it, and each cgroup to its ancestors. The root's row is the first.
    #[inline(never)]
    pub(super) fn into_rows(mut self) -> Result<Rows, AllocError> {
        let node_at = |index: usize| &self.tree.nodes[self.places[index].index()];
        for (index, row) in self.rows.iter_mut().enumerate() {
            kernel::task::might_sleep();
            row.own += &node_at(index).offset;
            row.tally = row.own;
        }
        for index in (1..self.rows.len()).rev() {
            kernel::task::might_sleep();
            let (node, (earlier, later)) = (node_at(index), self.rows.split_at_mut(index));
            if let Some(parent) = earlier.get_mut(self.row_of[node.parent.index()] as usize) {
                parent.tally += &later[0].tally;
                if !node.is_listed() {
                    parent.own += &later[0].own;
                }
            }
        }
        for row in self
            .tree
            .freed
            .iter()
            .filter(|_| self.of_removed)
            .flat_map(|(rows, _)| rows.iter())
        {
            self.rows.push(
                CgroupRow {
                    path: row.path.clone(),
                    ..*row
                },
                GFP_KERNEL,
            )?;
        }
        Ok(self.rows)
    }
}
