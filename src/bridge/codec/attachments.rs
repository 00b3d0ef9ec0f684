//! The large data that travels beside a record, and how a `Bulk` deep inside a value gets at it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use bytes::Bytes;
use scopeguard::ScopeGuard;

/// A queue of attachments. The queue is nearly always empty, and is then a null pointer that is free to move or drop.
#[derive(Clone, Default)]
#[expect(clippy::box_collection)]
pub(crate) struct Attachments(Option<Box<VecDeque<Bytes>>>);

impl Attachments {
    pub const NONE: Self = Self(None);

    #[inline]
    pub fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |queue| queue.len())
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &Bytes> {
        self.0.iter().flat_map(|queue| queue.iter())
    }

    /// Returns the total size in bytes.
    #[inline]
    pub fn size(&self) -> u64 {
        self.0.as_ref().map_or(0, |queue| queue.iter().map(|bytes| bytes.len() as u64).sum())
    }

    pub fn push(&mut self, bytes: Bytes) {
        self.0.get_or_insert_default().push_back(bytes);
    }

    pub fn pop_first(&mut self) -> Option<Bytes> {
        self.0.as_mut()?.pop_front()
    }

    pub fn pop_last(&mut self) -> Option<Bytes> {
        self.0.as_mut()?.pop_back()
    }

    #[inline]
    pub fn append(&mut self, other: Self) {
        if let Some(other) = other.0 {
            self.0.get_or_insert_default().extend(*other);
        }
    }

    #[inline]
    pub fn take(&mut self) -> Self {
        Self(self.0.take())
    }

    #[inline]
    pub fn take_first(&mut self, count: usize) -> Self {
        if count == 0 { Self::NONE } else { self.split(count) }
    }

    fn split(&mut self, count: usize) -> Self {
        Self(self.0.as_mut().map(|queue| Box::new(queue.drain(..count).collect())))
    }
}

// serde has no other way to pass state to a part of a value. A value with no `Bulk` touches only `ATTACHED`.
thread_local! {
    /// One more than the number of attachments of the value that is being encoded, or 0 if no value is.
    static ATTACHED: Cell<usize> = const { Cell::new(0) };
    /// A stack, since encoding one value may encode another.
    static OUTGOING: RefCell<Vec<Bytes>> = const { RefCell::new(Vec::new()) };
    static INCOMING: RefCell<Attachments> = const { RefCell::new(Attachments::NONE) };
}

/// Runs an encoder, and returns its result and what it attached.
#[inline(always)]
pub(crate) fn collecting<R>(encode: impl FnOnce() -> R) -> (R, Attachments) {
    let outer = ATTACHED.with(|attached| attached.replace(1));
    // The program may catch a panic of its `Serialize` and continue, so a panic restores the outer state too.
    let unwinding = scopeguard::guard(outer, |outer| drop(collect(ATTACHED.replace(outer) - 1)));
    let result = encode();
    let outer = ScopeGuard::into_inner(unwinding);
    match ATTACHED.with(|attached| attached.replace(outer)) {
        0 | 1 => (result, Attachments::NONE),
        count => (result, collect(count - 1)),
    }
}

#[cold]
fn collect(count: usize) -> Attachments {
    OUTGOING.with_borrow_mut(|stack| Attachments(Some(Box::new(stack.split_off(stack.len() - count).into()))))
}

/// Adds an attachment to the value being encoded, and returns its number, or `None` under any serialiser but ranktor's.
pub(crate) fn attach(bytes: &Bytes) -> Option<usize> {
    let number = ATTACHED.get().checked_sub(1)?;
    ATTACHED.set(number + 2);
    OUTGOING.with_borrow_mut(|stack| stack.push(bytes.clone()));
    Some(number)
}

/// Runs a decoder, which can take these attachments.
pub(crate) fn offering<R>(attachments: Attachments, decode: impl FnOnce() -> R) -> R {
    let _outer = scopeguard::guard(INCOMING.replace(attachments), |outer| INCOMING.set(outer));
    decode()
}

/// Takes the next attachment of the value being decoded.
pub(crate) fn detach() -> Option<Bytes> {
    INCOMING.with_borrow_mut(Attachments::pop_first)
}

/// Returns an attachment of the value being decoded, without removing it: serde may read a self-describing value twice,
/// and in any order.
pub(crate) fn attachment(number: usize) -> Option<Bytes> {
    INCOMING.with_borrow(|incoming| incoming.0.as_ref()?.get(number).cloned())
}
