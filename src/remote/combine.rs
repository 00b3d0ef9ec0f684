//! Replies that can be combined, for reductions.

use std::marker::PhantomData;
use std::ops::Add;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::bridge::{Combiner, Parcel, ReplyFold, decode};

/// A term of a sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sum<T>(pub T);

/// A candidate for a minimum. If any candidate is NaN, so is the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Min<T>(pub T);

/// A candidate for a maximum. If any candidate is NaN, so is the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Max<T>(pub T);

crate::remote::is_own_response!(Sum);
crate::remote::is_own_response!(Min);
crate::remote::is_own_response!(Max);

/// A reply that [`Section::reduce`](crate::Section::reduce) can combine with those of other members.
///
/// [`Sum`], [`Min`] and [`Max`] implement this trait. `Vec`s are concatenated, pairs are combined component by
/// component, and `Result`s yield the first error if there is one.
#[diagnostic::on_unimplemented(
    message = "replies of the type `{Self}` cannot be combined",
    note = "wrap the reply in `Sum`, `Min`, `Max` or a `Vec`, or implement `Combine` for it"
)]
pub trait Combine: Sized {
    /// Combines two replies. The operation must be associative, and need not be commutative.
    fn combine(self, later: Self) -> Self;
}

impl Combine for () {
    fn combine(self, (): Self) {}
}

impl<T: Add<Output = T>> Combine for Sum<T> {
    fn combine(self, later: Self) -> Self {
        Self(self.0 + later.0)
    }
}

fn is_nan<T: PartialOrd>(number: &T) -> bool {
    number.partial_cmp(number).is_none()
}

impl<T: PartialOrd> Combine for Min<T> {
    fn combine(self, later: Self) -> Self {
        if later.0 < self.0 || is_nan(&later.0) { later } else { self }
    }
}

impl<T: PartialOrd> Combine for Max<T> {
    fn combine(self, later: Self) -> Self {
        if later.0 > self.0 || is_nan(&later.0) { later } else { self }
    }
}

impl<T> Combine for Vec<T> {
    fn combine(mut self, mut later: Self) -> Self {
        self.append(&mut later);
        self
    }
}

impl<A: Combine, B: Combine> Combine for (A, B) {
    fn combine(self, later: Self) -> Self {
        (self.0.combine(later.0), self.1.combine(later.1))
    }
}

impl<T: Combine, E> Combine for Result<T, E> {
    fn combine(self, later: Self) -> Self {
        Ok(self?.combine(later?))
    }
}

/// Lets [`remote!`](crate::remote!) find out whether a reply can be combined. Rust picks the inherent `combiner` where
/// its bounds hold, and that of [`NotCombined`] elsewhere.
#[doc(hidden)]
pub struct Replies<R>(PhantomData<R>);

impl<R: Combine + Serialize + DeserializeOwned + 'static> Replies<R> {
    pub fn combiner() -> Option<Combiner> {
        Some(Combiner(|| Box::new(Total::<R> { lone: None, combined: None })))
    }
}

/// The replies so far. A lone one is passed on without being decoded.
struct Total<R> {
    lone: Option<Parcel>,
    combined: Option<R>,
}

impl<R: Combine + Serialize + DeserializeOwned> Total<R> {
    /// Takes the first or the second reply.
    #[cold]
    fn start(&mut self, reply: &mut Parcel) -> Result<()> {
        let reply = std::mem::take(reply);
        match self.lone.take() {
            Some(first) => self.combined = Some(first.decode::<R>()?.combine(reply.decode()?)),
            None => self.lone = Some(reply),
        }
        Ok(())
    }
}

impl<R: Combine + Serialize + DeserializeOwned> ReplyFold for Total<R> {
    fn add(&mut self, reply: &mut Parcel) -> Result<()> {
        let Some(earlier) = self.combined.take() else { return self.start(reply) };
        self.combined = Some(earlier.combine(decode(&reply.record, reply.attachments.take())?));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Option<Parcel>> {
        self.combined.map_or(Ok(self.lone), |total| Parcel::of(&total).map(Some))
    }
}

#[doc(hidden)]
pub trait NotCombined {
    fn combiner() -> Option<Combiner> {
        None
    }
}

impl<R> NotCombined for Replies<R> {}
