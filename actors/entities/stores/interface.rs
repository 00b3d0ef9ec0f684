//! The trait of a store.

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::base::BoxError;

/// What a [`Store`] keeps for one key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    /// Counts the writes of this key, from 1.
    pub version: u64,
    /// The entity's encoded state, which the store need not understand.
    pub state: Vec<u8>,
}

/// A database for [`Entities`](crate::Entities). One store can serve entities of several names.
///
/// Each rank calls the methods on its own thread, so they must not block. It has one load and one write of a name under
/// way at most, and never both for one key. A call that cannot succeed should fail in time, since requests wait for it.
pub trait Store: 'static {
    /// Returns what is stored for each of these keys, in their order.
    fn load(&self, name: &str, keys: &[String]) -> impl Future<Output = Result<Vec<Option<Stored>>, BoxError>>;

    /// Stores each state whose version is one more than the stored one, or is 1 for a key that has none. Returns for
    /// each whether that was so, once the states are durable. After an error, any of them may have been stored.
    fn write(&self, name: &str, states: &[(String, Stored)]) -> impl Future<Output = Result<Vec<bool>, BoxError>>;

    /// Whether only ranks on one host can share the store. A job on several hosts then refuses it.
    fn is_for_one_host(&self) -> bool {
        false
    }
}

type Pending<'a, T> = LocalBoxFuture<'a, Result<Vec<T>, BoxError>>;

/// A [`Store`] with its type erased.
pub(crate) trait AnyStore {
    fn load<'a>(&'a self, name: &'a str, keys: &'a [String]) -> Pending<'a, Option<Stored>>;
    fn write<'a>(&'a self, name: &'a str, states: &'a [(String, Stored)]) -> Pending<'a, bool>;
    fn is_for_one_host(&self) -> bool;
}

impl<S: Store> AnyStore for S {
    fn load<'a>(&'a self, name: &'a str, keys: &'a [String]) -> Pending<'a, Option<Stored>> {
        Store::load(self, name, keys).boxed_local()
    }

    fn write<'a>(&'a self, name: &'a str, states: &'a [(String, Stored)]) -> Pending<'a, bool> {
        Store::write(self, name, states).boxed_local()
    }

    fn is_for_one_host(&self) -> bool {
        Store::is_for_one_host(self)
    }
}
