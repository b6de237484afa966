//! Writes a value as JSON, but refuses NaN and infinity, which `serde_json` turns into null.

use serde::Serialize;
use serde::ser::{self, Error as _, Serializer};
use serde_json::{Error, Result};

pub(crate) fn to_json_text(value: &impl Serialize) -> Result<String> {
    let json = crate::util::canonical::to_string(value)?;
    if json.contains("null") {
        serde_path_to_error::serialize(value, Finite).map_err(|error| {
            match error.path().iter().next() {
                Some(_) => Error::custom(error),
                None => error.into_inner(),
            }
        })?;
    }
    Ok(json)
}

/// Walks a value and writes nothing.
struct Finite;

macro_rules! accept {
    ($($method:ident($($argument:ty),*)),* -> $output:ty = $value:expr) => {$(
        fn $method(self $(, _: $argument)*) -> Result<$output> {
            Ok($value)
        }
    )*};
}

macro_rules! descend {
    ($receiver:ty: $($method:ident($($argument:ty),*)),*) => {$(
        fn $method<T>(self: $receiver, $(_: $argument,)* value: &T) -> Result<()>
        where
            T: Serialize + ?Sized,
        {
            value.serialize(Finite)
        }
    )*};
}

type Name = &'static str;

impl Serializer for Finite {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, number: f32) -> Result<()> {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Result<()> {
        if number.is_finite() {
            return Ok(());
        }
        Err(Error::custom(format_args!("expected a finite number, found {number}")))
    }

    accept! {
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_i128(i128), serialize_u128(u128), serialize_bool(bool), serialize_char(char),
        serialize_str(&str), serialize_bytes(&[u8]), serialize_none(), serialize_unit(),
        serialize_unit_struct(Name), serialize_unit_variant(Name, u32, Name) -> () = ()
    }

    accept! {
        serialize_seq(Option<usize>), serialize_map(Option<usize>), serialize_tuple(usize),
        serialize_tuple_struct(Name, usize), serialize_tuple_variant(Name, u32, Name, usize),
        serialize_struct(Name, usize), serialize_struct_variant(Name, u32, Name, usize)
        -> Self = Self
    }

    descend! {
        Self: serialize_some(), serialize_newtype_struct(Name),
        serialize_newtype_variant(Name, u32, Name)
    }
}

macro_rules! compound {
    ($($kind:ident { $($methods:tt)* })*) => {$(
        impl ser::$kind for Finite {
            type Ok = ();
            type Error = Error;

            descend!(&mut Self: $($methods)*);
            accept!(end() -> () = ());
        }
    )*};
}

compound! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
