//! Unpacks gzip files, up to a limit.

use std::io::Read;

use flate2::read::MultiGzDecoder;

use super::error::{LoadError, LoadResult};

/// The content of a gzip file. Any other bytes are returned as they are.
pub(super) fn unpack(bytes: Vec<u8>, limit: u64) -> LoadResult<Vec<u8>> {
    if !bytes.starts_with(&[0x1F, 0x8B]) {
        return Ok(bytes);
    }
    let mut content = Vec::new();
    // Files that were joined with `cat` have several members, and a plain decoder reads only one.
    let mut decoder = MultiGzDecoder::new(&bytes[..]).take(limit.saturating_add(1));
    if let Err(cause) = decoder.read_to_end(&mut content) {
        return Err(LoadError::new(format!("its gzip data is damaged or cut off ({cause})")));
    }
    if content.len() as u64 > limit {
        return Err(LoadError::too_large(limit));
    }
    Ok(content)
}
