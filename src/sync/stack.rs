// SPDX-License-Identifier: GPL-2.0

//! A stack of values that were allocated beforehand, so that pushing one cannot fail.

use kernel::{
    alloc::{AllocError, Flags},
    prelude::*,
};

/// A value, and its link in a [`Stack`].
pub(crate) struct Node<T> {
    pub(crate) value: T,
    below: Option<KBox<Self>>,
}

impl<T> Node<T> {
    /// Allocates a node that is in no stack.
    pub(crate) fn new(value: T, flags: Flags) -> Result<KBox<Self>, AllocError> {
        Ok(KBox::new_uninit(flags)?.write(Self { value, below: None }))
    }
}

/// Iterating pops the nodes, the newest first.
pub(crate) struct Stack<T> {
    top: Option<KBox<Node<T>>>,
    length: usize,
}

impl<T> Default for Stack<T> {
    fn default() -> Self {
        Self {
            top: None,
            length: 0,
        }
    }
}

impl<T> Stack<T> {
    /// Puts `node` on top.
    pub(crate) fn push(&mut self, mut node: KBox<Node<T>>) {
        node.below = self.top.take();
        self.top = Some(node);
        self.length += 1;
    }

    /// The number of nodes.
    pub(crate) fn len(&self) -> usize {
        self.length
    }

    /// The newest value that `is_wanted` accepts.
    pub(crate) fn find_mut(&mut self, is_wanted: impl Fn(&T) -> bool) -> Option<&mut T> {
        let mut node = self.top.as_deref_mut()?;
        while !is_wanted(&node.value) {
            node = node.below.as_deref_mut()?;
        }
        Some(&mut node.value)
    }

    /// Pops the nodes in the order in which they were pushed. The caller can sleep.
    pub(crate) fn oldest_first(self) -> impl Iterator<Item = KBox<Node<T>>> {
        let mut reversed = Self::default();
        for node in self {
            kernel::task::might_sleep();
            reversed.push(node);
        }
        reversed.inspect(|_| kernel::task::might_sleep())
    }
}

impl<T> Iterator for Stack<T> {
    type Item = KBox<Node<T>>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut node = self.top.take()?;
        self.top = node.below.take();
        self.length -= 1;
        Some(node)
    }
}

impl<T> Drop for Stack<T> {
    fn drop(&mut self) {
        // Dropping the top of a long chain would recurse through all of it.
        self.by_ref().for_each(drop);
    }
}
