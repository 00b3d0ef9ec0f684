//! Writes the many methods of a serde serialiser or deserialiser as a table, with one row for each.

/// A row is `method(arguments) -> container => body;`. The module that uses it names its result type `Outcome`.
macro_rules! serialize_methods {
    (#[$inline:meta] $self:ident; $($method:ident$(<$T:ident>)?($($name:tt: $type:ty),*) $(-> $next:ty)? => $body:expr;)+) => {$(
        #[$inline]
        fn $method$(<$T: Serialize + ?Sized>)?($self, $($name: $type),*) -> Outcome$(<$next>)? {
            $body
        }
    )+};
}

/// A row is `method(arguments) => body;`, and each method takes the visitor as its last argument.
macro_rules! deserialize_methods {
    ($self:ident, $visitor:ident; $($method:ident($($name:tt: $type:ty),*) => $body:expr;)+) => {$(
        fn $method<V: Visitor<'de>>($self, $($name: $type,)* $visitor: V) -> Result<V::Value, Self::Error> {
            $body
        }
    )+};
}

pub(super) use {deserialize_methods, serialize_methods};
