//! Explicit halo exchanges, and accumulation, which adds halo cells back into their owners.

use std::pin::Pin;
use std::rc::Rc;

use super::field::{Field, FieldState};
use super::pattern::{Member, Motion, Pattern};
use super::transfer::{Arrival, Transfer};
use crate::actors::device::Event;
use crate::actors::geometry::{Directions, three_axes};
use crate::actors::kernel::{Element, Number, Type};
use crate::base::{Result, Site, error};

/// An exchange that has not started, from [`Field::exchange`] or, with `ADDS`, from [`Field::accumulate`]. Awaiting it
/// runs the whole exchange.
///
/// Every rank makes the same exchanges, with the same fields and directions. Two exchanges that write different cells
/// may start in any order; others need the same order on all ranks.
///
/// ```
/// use ranktor::prelude::*;
///
/// ranktor::run(async |world| {
///     let grid = Grid::builder("ring", [40]).periodic([true]).build(&world)?;
///     let u = grid.field::<u32>("u").halo(2).build()?;
///     u.fill(|[x]| x as u32).await?;
///
///     let arrival = u.exchange().start().await?;
///     let own: u32 = u.owned().await?.sum(); // overlaps with the messages
///     arrival.await?;
///
///     if world.rank() == 0 {
///         assert_eq!(u.read().await?[0], 38);
///     }
///     assert_eq!(world.all_reduce(own, |a, b| a + b).await?, 780);
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[must_use = "an exchange does nothing until it is started or awaited"]
pub struct Exchange<const D: usize, const ADDS: bool = false> {
    transfer: Transfer,
}

impl<const D: usize> Exchange<D> {
    /// Adds another field of the same grid. Each neighbour gets one message for all the fields.
    pub fn and<T: Element>(self, field: &Field<T, D>) -> Self {
        let motion = self.transfer.pattern.0[0].motion;
        self.with(field, motion)
    }

    /// Requires only the faces. Halo cells that lie outside the block along two or three axes may then hold anything.
    pub fn faces(self) -> Self {
        self.moving(|_| Motion::AtLeast(Directions::faces()))
    }
}

impl<const D: usize> Exchange<D, true> {
    /// Adds another field of the same grid. Each neighbour gets one message for all the fields.
    pub fn and<T: Number>(self, field: &Field<T, D>) -> Self {
        let Motion::Back(directions, _) = self.transfer.pattern.0[0].motion else { unreachable!("it adds") };
        self.with(field, Motion::Back(directions, Type::of::<T>()))
    }
}

impl<const D: usize, const ADDS: bool> Exchange<D, ADDS> {
    fn with<T>(mut self, field: &Field<T, D>, motion: Motion) -> Self {
        let Transfer { grid, pattern, mistake, .. } = &mut self.transfer;
        let new = &field.state.description;
        if !Rc::ptr_eq(&field.state.grid, grid) {
            *mistake = Some(error!(Invalid, "an exchange on {} cannot take {field:?} along", grid.label));
        } else if pattern.0.iter().all(|member| member.to.store.id != new.store.id) {
            pattern.0.push(Member::new(new, motion));
        }
        self
    }

    fn moving(mut self, change: impl Fn(Motion) -> Motion) -> Self {
        self.transfer.pattern.0.iter_mut().for_each(|member| member.motion = change(member.motion));
        self
    }

    /// Restricts the exchange to these parts of the halo. The other parts are not touched, so an exchange of those is
    /// independent of this one.
    ///
    /// A direction has -1, 0 or 1 along each axis: `[1, 0]` is the face beyond the high end of axis 0, and `[1, -1]` a
    /// corner. A field with an [`Edge::Extrapolate`](crate::Edge::Extrapolate) is exchanged in all directions even so,
    /// and the exchanges of a staggered field with a Dirichlet edge all depend on each other.
    pub fn directions(mut self, directions: impl IntoIterator<Item = [isize; D]>) -> Self {
        let Transfer { pattern, mistake, .. } = &mut self.transfer;
        let is_valid = |direction: &[isize; D]| {
            let is_valid = *direction != [0; D] && direction.iter().all(|along| (-1..=1).contains(along));
            if !is_valid {
                let rule = "it has -1, 0 or 1 along each axis, and not only zeros";
                *mistake = Some(error!(Invalid, "{}: {direction:?} is no direction; {rule}", pattern.label()));
            }
            is_valid
        };
        let chosen = directions.into_iter().filter(is_valid).map(|direction| three_axes(direction, 0)).collect();
        self.moving(|motion| match motion {
            Motion::Back(_, of) => Motion::Back(chosen, of),
            _ => Motion::Exactly(chosen),
        })
    }

    /// Makes the exchange wait for an event of any device. The exchange fails if the event does.
    pub fn after(mut self, event: &Event) -> Self {
        self.transfer.after = Some(Event::all(self.transfer.after.iter().chain([event])));
        self
    }

    /// Submits the exchange to the device, which fixes its order among the operations, and returns at once.
    pub fn enqueue(self) -> Arrival {
        self.transfer.enqueue()
    }

    /// Starts the exchange, and waits until the [source is free](Arrival::source_free): everything is packed and
    /// posted.
    ///
    /// While the exchange is in flight, only operations on the cells that it writes have to wait.
    pub async fn start(self) -> Result<Arrival> {
        let arrival = self.enqueue();
        arrival.source_free().finished().await.map(|()| arrival)
    }
}

impl<const D: usize, const ADDS: bool> IntoFuture for Exchange<D, ADDS> {
    type Output = Result<()>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<()>>>>;

    fn into_future(self) -> Self::IntoFuture {
        self.transfer.whole()
    }
}

/// Fills the halos of fields of any types, with one exchange for each run of fields on the same grid.
pub(crate) async fn exchange_all(fields: &[&Rc<FieldState>], site: Site) -> Result<()> {
    for fields in fields.chunk_by(|one, other| Rc::ptr_eq(&one.grid, &other.grid)) {
        let members = fields.iter().map(|field| Member::new(&field.description, Motion::AtLeast(Directions::ALL)));
        let grid = fields[0].grid.clone();
        Transfer { grid, pattern: Pattern(members.collect()), mistake: None, after: None, site }.whole().await?;
    }
    Ok(())
}

impl<T: Element, const D: usize> Field<T, D> {
    /// Fills the halo from the neighbours and the edges, in all directions.
    #[track_caller]
    pub fn exchange(&self) -> Exchange<D> {
        Exchange { transfer: Transfer::new(&self.state, Motion::AtLeast(Directions::ALL)) }
    }

    /// Reverses an exchange: adds each halo cell into the cell that it is a copy of, on whichever rank. Beyond a wall,
    /// only the cells of a mirror or a Neumann edge are added. The halo itself stays as it is, until [`Self::clear`].
    ///
    /// The order of the additions depends only on the domain decomposition.
    #[track_caller]
    pub fn accumulate(&self) -> Exchange<D, true>
    where
        T: Number,
    {
        Exchange { transfer: Transfer::new(&self.state, Motion::Back(Directions::ALL, Type::of::<T>())) }
    }
}
