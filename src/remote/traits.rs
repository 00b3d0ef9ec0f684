//! [`remote!`](crate::remote!) and the traits that it implements.

use std::any::type_name;

use actix::{Actor, Addr, Context};

use super::host::{Delivery, Wake};
use crate::base::lock;
use crate::bridge::{ActorId, ActorType, ListedMessage};
use crate::rank::RankState;

/// An actor that other ranks can send to. [`remote!`](crate::remote!) implements it; do not do so by hand.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot receive messages from other ranks",
    note = "list its messages with `remote!({Self}: FirstMessage, SecondMessage);`"
)]
pub trait Remote: Actor {
    #[doc(hidden)]
    fn dispatch(&mut self, context: &mut Self::Context, delivery: &mut Delivery<'_>);

    #[doc(hidden)]
    fn wake(addr: &Addr<Self>, wake: Wake);

    /// The messages that `remote!` lists, by their method.
    #[doc(hidden)]
    const MESSAGES: &'static [ListedMessage] = &[];
}

/// An actor that ranktor can host, since it runs in a plain actix context.
pub(crate) trait Hostable: Remote<Context = Context<Self>> {}
impl<A: Remote<Context = Context<A>>> Hostable for A {}

/// An actor whose [`remote!`](crate::remote!) lists the message `M`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not accept `{M}` from other ranks",
    note = "add the message to the list that it has: `remote!({Self}: .., {M});`"
)]
pub trait Accepts<M>: Remote {
    #[doc(hidden)]
    const METHOD: u16;
}

/// Lists the messages that an actor accepts from other ranks.
///
/// Invoke the macro once for each actor, in the crate that defines the actor. Each message needs a `Handler`, and both
/// the message and its reply need serde's `Serialize` and `Deserialize`.
///
/// A message that is marked as in `remote!(Solver: Work, #[urgent] Cancel)` overtakes the actor's other messages.
/// Urgent messages keep their order only among themselves.
///
/// ```
/// use ranktor::prelude::*;
/// use serde::{Deserialize, Serialize};
///
/// struct Echo;
///
/// impl Actor for Echo {
///     type Context = Context<Self>;
/// }
///
/// #[derive(Message, Serialize, Deserialize)]
/// #[rtype(result = "String")]
/// struct Say(String);
///
/// impl Handler<Say> for Echo {
///     type Result = String;
///     fn handle(&mut self, Say(text): Say, _: &mut Context<Self>) -> String {
///         text
///     }
/// }
///
/// remote!(Echo: Say);
///
/// ranktor::run(async |world| {
///     let echoes = world.all_gather(world.publish(Echo.start())).await?;
///     assert_eq!(echoes[0].send(Say("hello".into())).await?, "hello");
///     Ok(())
/// })?;
/// # Ok::<(), ranktor::Error>(())
/// ```
#[macro_export]
macro_rules! remote {
    ($actor:ty : $($(#[$mark:ident])? $message:ty),+ $(,)?) => {
        $crate::__accepts!($actor, 0, $([$($mark)?] $message),+);

        // If only one message were accepted, the compiler would blame the type of any other, and not this list.
        #[diagnostic::do_not_recommend]
        impl $crate::Accepts<$crate::__private::Wake> for $actor {
            const METHOD: u16 = u16::MAX;
        }

        impl $crate::Remote for $actor {
            #[inline]
            fn dispatch(&mut self, context: &mut Self::Context, delivery: &mut $crate::__private::Delivery<'_>) {
                $(if delivery.method() == <Self as $crate::Accepts<$message>>::METHOD {
                    let names = const { &(::core::stringify!($actor), ::core::stringify!($message)) };
                    return delivery.handle::<Self, $message>(self, context, names);
                })+
                delivery.reject::<Self>()
            }

            fn wake(addr: &$crate::__private::Addr<Self>, wake: $crate::__private::Wake) {
                addr.do_send(wake);
            }

            const MESSAGES: &'static [$crate::__private::ListedMessage] = {
                #[allow(unused_imports)]
                use $crate::__private::NotCombined as _;
                &[$($crate::__private::ListedMessage {
                    names: (::core::stringify!($actor), ::core::stringify!($message)),
                    is_urgent: $crate::__is_urgent!($($mark)?),
                    type_name: ::core::any::type_name::<$message>,
                    combiner: $crate::__private::Replies::<<$message as $crate::__private::Message>::Result>::combiner,
                }),+]
            };
        }

        impl $crate::__private::Handler<$crate::__private::Wake> for $actor {
            type Result = ();

            fn handle(&mut self, wake: $crate::__private::Wake, context: &mut Self::Context) {
                wake.deliver(self, context, <Self as $crate::Remote>::dispatch);
            }
        }

        #[allow(unused_imports)]
        const _: () = {
            use $crate::__private::NotSpawnable as _;
            $crate::__private::submit! {
                $crate::__private::Spawnable(|| {
                    $crate::__private::Candidate::<$actor>::entry(&("spawn_on", ::core::stringify!($actor)))
                })
            }
        };
    };
}

/// Numbers the messages of [`remote!`] from 0.
#[doc(hidden)]
#[macro_export]
macro_rules! __accepts {
    ($actor:ty, $index:expr, [$($mark:ident)?] $message:ty $(, $marks:tt $rest:ty)*) => {
        impl $crate::Accepts<$message> for $actor {
            const METHOD: u16 = $crate::__private::ListedMessage::method($index, $crate::__is_urgent!($($mark)?));
        }
        $crate::__accepts!($actor, $index + 1 $(, $marks $rest)*);
    };
    ($actor:ty, $index:expr) => {};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __is_urgent {
    () => {
        false
    };
    (urgent) => {
        true
    };
    ($other:ident) => {
        ::core::compile_error!("the only mark of a message in `remote!` is `#[urgent]`")
    };
}

pub(crate) fn actor_type<A: Remote>() -> ActorType {
    ActorType { name: type_name::<A>(), messages: A::MESSAGES }
}

/// Records the type of a group or an array that has been created on this rank.
pub(crate) fn register_named<A: Remote>(rank_state: &RankState, actor: ActorId, label: String) {
    lock(&rank_state.handle.actor_types).add_named(actor, actor_type::<A>(), label);
}
