//! The messages that can cross between ranks.

use actix::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// An actix message that serde can serialise and deserialise, as it can the reply. Every such type has this trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` or its reply cannot travel between ranks",
    note = "derive `Message`, `Serialize` and `Deserialize` for it, and the last two for the type in its `rtype`"
)]
pub trait RemoteMessage:
    Message<Result: Serialize + DeserializeOwned + Send> + Serialize + DeserializeOwned + 'static
{
}

#[diagnostic::do_not_recommend]
impl<M> RemoteMessage for M where
    M: Message<Result: Serialize + DeserializeOwned + Send> + Serialize + DeserializeOwned + 'static
{
}
