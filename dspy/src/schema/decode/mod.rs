//! From a reply's text to its one reading, or to an error.

mod root;
mod selector;

use bumpalo::Bump;

use self::root::Root;
use self::selector::Selector;
use super::align::Mode;
use super::node::Graph;
use super::read::{Fault, final_channel, scan};
use super::{MAX_DEPTH, MAX_REPLY_BYTES};
use crate::error::{Error, ErrorKind, Result};
use crate::record::Failure;

/// The reply's one reading, as JSON.
pub(super) fn decode(graph: &Graph, reply: &str, mode: Mode) -> Result<Vec<u8>> {
    if reply.len() > MAX_REPLY_BYTES {
        let message =
            format!("the reply has {} bytes; at most {MAX_REPLY_BYTES} are read", reply.len());
        return Err(Error::new(ErrorKind::TooLarge, message));
    }
    let text = reply.trim_start_matches('\u{feff}').trim();
    let root = Root::new(graph);
    let unquoted = root.object().and_then(|_| unquote(text));
    let text = unquoted.as_deref().map_or(text, str::trim);
    let arena = Bump::with_capacity(text.len());
    let mut selector = Selector::new(graph, &root, mode, text.len());
    let result = final_channel(text).and_then(|text| {
        if root.is_scalar() {
            return selector.scalar(text);
        }
        match selector.fitting_scalar(text) {
            Some(reading) => Ok(reading),
            None => scan(text, &arena, &root).map(|found| selector.among(&found)),
        }
    });
    let failures = match result {
        Ok(Ok(json)) => return Ok(json),
        Ok(Err(failures)) => failures,
        Err(Fault::CutOff) => vec![Failure::new("a complete answer", "one that is cut off")],
        Err(Fault::Expected(expected)) => vec![Failure::new(expected, "text that cannot be read")],
        Err(Fault::TooDeep) => {
            let message = format!("the reply nests more than {MAX_DEPTH} levels deep");
            return Err(Error::new(ErrorKind::TooLarge, message).with_raw_reply(reply));
        }
    };
    Err(Error::unfit(failures).with_raw_reply(reply))
}

/// The content of a reply that was encoded whole as a JSON string. Read in place, its escapes and
/// closing quote would end up in the text of a field.
fn unquote(text: &str) -> Option<String> {
    let is_encoded = text.starts_with('"') && (text.contains('\\') || text.contains("[["));
    is_encoded.then(|| serde_json::from_str(text).ok())?
}
