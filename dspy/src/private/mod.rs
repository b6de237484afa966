//! Support for the code that the macros generate. Not part of the public API.

mod constraints;
mod fields;
mod label;
mod names;
mod object;
mod parts;
mod quote_search;
mod range;
mod references;
mod try_clone;
mod walk;

pub use constraints::{length, pattern, unique};
pub use dspy_macros::{Configured, KeepAttributes, erase, list_tools};
pub use fields::{Checked, clone, debug, default, default_text, eq, payload};
pub use label::label;
pub use names::{Foreign, NamesOf};
pub use object::{Payload, Required, list_labels, no_fields, no_type_name, type_name};
pub use parts::part;
pub use quote_search::{Depth, FullDepth, HoldsQuote, QuoteIn, QuoteSearch, Unsearchable};
pub use range::{Bound, Number, Range, range};
pub use references::{SingleLabel, labels, one_of, quoted_input, quotes};
pub use try_clone::{CloneProbe, TryClone};
pub use walk::{Contract, Key, NotKey, field, walk};

pub use crate::program::partial::{FromDraft, has_partial};
pub use crate::schema::attach_rule;
pub use crate::schema::const_names::Names;
pub use crate::schema::draft::Draft;
pub use crate::tool::approval::with_approval_rule;
pub use crate::tool::glue::{async_tool, distinct, listed, probe, sendable, sync_tool};
pub use crate::tool::thread::ToolThreads;
