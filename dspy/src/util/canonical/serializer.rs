//! The serializer that builds a [`Tree`]. It lays values out as `serde_json` does.

use std::any::type_name;

use serde::Serialize;
use serde::ser::{self, Error as _, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Error, Result, Value};

use super::collection::Collection;
use super::{SortKey, Tree};
use crate::record::Quote;

/// `serde_json` passes raw JSON as the only field of a struct whose name starts with this.
const RAW_JSON: &str = "$serde_json::private::";

/// The name under which `Image`, `Document` and `Audio` serialize.
const ATTACHMENT: &str = "DspyAttachment";

type Name = &'static str;

pub(super) fn build<T: Serialize + ?Sized>(value: &T) -> Result<Tree> {
    value.serialize(TreeSerializer { type_name: type_name::<T>() })
}

struct TreeSerializer {
    /// The type that is being serialized.
    type_name: Name,
}

impl TreeSerializer {
    /// A newtype or a `serialize_with` function hides a collection's type, but the iterator that it
    /// passes on still shows it.
    fn collection_of<I>(&self) -> Collection {
        match Collection::named(type_name::<I>()) {
            Collection::Other => Collection::named(self.type_name),
            known => known,
        }
    }
}

/// Wraps the content of an enum's variant, if it is one, in an object of one entry.
fn tagged(variant: Option<Name>, content: Tree) -> Tree {
    match variant {
        Some(variant) => Tree::Object(vec![(variant.into(), content)]),
        None => content,
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty)),*) => {$(
        fn $method(self, value: $type) -> Result<Tree> {
            Ok(Tree::Scalar(value.into()))
        }
    )*};
}

impl Serializer for TreeSerializer {
    type Ok = Tree;
    type Error = Error;
    type SerializeSeq = ArrayBuilder;
    type SerializeTuple = ArrayBuilder;
    type SerializeTupleStruct = ArrayBuilder;
    type SerializeTupleVariant = ArrayBuilder;
    type SerializeMap = MapBuilder;
    type SerializeStruct = StructBuilder;
    type SerializeStructVariant = StructBuilder;

    scalars! {
        serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64),
        serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64),
        serialize_f64(f64), serialize_bool(bool), serialize_str(&str)
    }

    fn serialize_i128(self, value: i128) -> Result<Tree> {
        to_raw_value(&value).map(Tree::Raw)
    }

    fn serialize_u128(self, value: u128) -> Result<Tree> {
        to_raw_value(&value).map(Tree::Raw)
    }

    fn serialize_f32(self, value: f32) -> Result<Tree> {
        to_raw_value(&value).map(Tree::Raw)
    }

    fn serialize_char(self, value: char) -> Result<Tree> {
        Ok(Tree::Scalar(value.to_string().into()))
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<Tree> {
        self.collect_seq(bytes)
    }

    fn serialize_none(self) -> Result<Tree> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Tree> {
        build(value)
    }

    fn serialize_unit(self) -> Result<Tree> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn serialize_unit_struct(self, _: Name) -> Result<Tree> {
        self.serialize_unit()
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<Tree> {
        Ok(Tree::Variant(variant))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<Tree> {
        if name == ATTACHMENT {
            return Ok(Tree::Attachment(Box::new(build(value)?)));
        }
        if name == Quote::SERDE_NAME {
            return serde_json::from_value(serde_json::to_value(value)?).map(Tree::Quote);
        }
        build(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<Tree> {
        Ok(tagged(Some(variant), build(value)?))
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<ArrayBuilder> {
        Ok(ArrayBuilder::new(Collection::named(self.type_name), None))
    }

    fn serialize_tuple(self, _: usize) -> Result<ArrayBuilder> {
        Ok(ArrayBuilder::new(Collection::Other, None))
    }

    fn serialize_tuple_struct(self, _: Name, len: usize) -> Result<ArrayBuilder> {
        self.serialize_tuple(len)
    }

    fn serialize_tuple_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<ArrayBuilder> {
        Ok(ArrayBuilder::new(Collection::Other, Some(variant)))
    }

    fn serialize_map(self, len: Option<usize>) -> Result<MapBuilder> {
        let mut builder = MapBuilder::new(Collection::named(self.type_name));
        builder.may_be_flattened = len.is_none();
        Ok(builder)
    }

    fn serialize_struct(self, name: Name, _: usize) -> Result<StructBuilder> {
        Ok(StructBuilder { is_raw_json: name.starts_with(RAW_JSON), ..StructBuilder::default() })
    }

    fn serialize_struct_variant(
        self,
        _: Name,
        _: u32,
        variant: Name,
        _: usize,
    ) -> Result<StructBuilder> {
        Ok(StructBuilder { variant: Some(variant), ..StructBuilder::default() })
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<Tree> {
        let mut builder = ArrayBuilder::new(self.collection_of::<I>(), None);
        for item in items {
            builder.items.push(build(&item)?);
        }
        Ok(builder.finish())
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Result<Tree> {
        let mut builder = MapBuilder::new(self.collection_of::<I>());
        for (key, value) in entries {
            builder.entries.push((build_key(&key)?, build(&value)?));
        }
        ser::SerializeMap::end(builder)
    }
}

struct ArrayBuilder {
    collection: Collection,
    variant: Option<Name>,
    items: Vec<Tree>,
}

impl ArrayBuilder {
    fn new(collection: Collection, variant: Option<Name>) -> Self {
        Self { collection, variant, items: Vec::new() }
    }

    fn finish(mut self) -> Tree {
        if self.collection == Collection::Unordered {
            self.items.sort_by_cached_key(|item| SortKey::of(&item.comparable()));
        }
        match self.collection {
            Collection::Unordered | Collection::OrderedSet => Tree::Set(self.items),
            Collection::Other => tagged(self.variant, Tree::List(self.items)),
        }
    }
}

macro_rules! array_traits {
    ($($name:ident::$method:ident),*) => {$(
        impl ser::$name for ArrayBuilder {
            type Ok = Tree;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<()> {
                self.items.push(build(item)?);
                Ok(())
            }

            fn end(self) -> Result<Tree> {
                Ok(self.finish())
            }
        }
    )*};
}

array_traits! {
    SerializeSeq::serialize_element, SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field, SerializeTupleVariant::serialize_field
}

/// Builds a map, or a struct or tagged variant into which serde has flattened a map.
///
/// Serde hides the type of a flattened map, so its entries are always sorted. They are told from
/// the fields around them by the type of their keys: a field's name is a `str`, and a map's
/// iterator gives references.
struct MapBuilder {
    collection: Collection,
    may_be_flattened: bool,
    /// Where the latest entries that came from a flattened map begin.
    flattened_from: usize,
    entries: Vec<(Value, Tree)>,
    key: Option<Value>,
}

impl MapBuilder {
    fn new(collection: Collection) -> Self {
        Self { collection, may_be_flattened: false, flattened_from: 0, entries: vec![], key: None }
    }

    fn sort_from(&mut self, start: usize) {
        if let Some(entries) = self.entries.get_mut(start..) {
            entries.sort_by_cached_key(|(key, _)| SortKey::of(key));
        }
    }
}

fn build_key<T: Serialize + ?Sized>(key: &T) -> Result<Value> {
    match build(key)? {
        Tree::Scalar(key) if !key.is_null() => Ok(key),
        Tree::Variant(name) => Ok(name.into()),
        Tree::Raw(number) => Ok(number.get().into()),
        _ => Err(Error::custom("key must be a string")),
    }
}

impl ser::SerializeMap for MapBuilder {
    type Ok = Tree;
    type Error = Error;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        let key_type = type_name::<T>();
        self.may_be_flattened |= key_type == "str";
        let is_flattened = self.may_be_flattened && key_type.starts_with('&') && key_type != "&str";
        if !is_flattened {
            self.sort_from(self.flattened_from);
            self.flattened_from = self.entries.len() + 1;
        }
        self.key = Some(build_key(key)?);
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let key = self.key.take().ok_or_else(|| Error::custom("a map's value has no key"))?;
        self.entries.push((key, build(value)?));
        Ok(())
    }

    fn end(mut self) -> Result<Tree> {
        if self.collection == Collection::Unordered {
            self.sort_from(0);
        } else if self.may_be_flattened {
            self.sort_from(self.flattened_from);
        }
        Ok(Tree::Object(self.entries))
    }
}

#[derive(Default)]
struct StructBuilder {
    is_raw_json: bool,
    variant: Option<Name>,
    fields: Vec<(Value, Tree)>,
}

impl StructBuilder {
    fn finish(self) -> Result<Tree> {
        match &self.fields[..] {
            [(_, Tree::Scalar(Value::String(json)))] if self.is_raw_json => {
                RawValue::from_string(json.clone()).map(Tree::Raw)
            }
            _ => Ok(tagged(self.variant, Tree::Object(self.fields))),
        }
    }
}

macro_rules! struct_traits {
    ($($name:ident),*) => {$(
        impl ser::$name for StructBuilder {
            type Ok = Tree;
            type Error = Error;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: Name, value: &T) -> Result<()> {
                self.fields.push((name.into(), build(value)?));
                Ok(())
            }

            fn end(self) -> Result<Tree> {
                self.finish()
            }
        }
    )*};
}

struct_traits!(SerializeStruct, SerializeStructVariant);
