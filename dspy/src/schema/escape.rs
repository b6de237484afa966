//! JSON strings, written as serde_json writes them. It looks at one byte at a time, which was a
//! tenth of a large call's CPU time.

const BLOCK: usize = 16;

/// Appends `text` with its quotes.
pub(crate) fn write_string(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    write_escaped(out, text);
    out.push(b'"');
}

/// Appends `text` as part of a string.
pub(crate) fn write_escaped(out: &mut Vec<u8>, text: &str) {
    let mut rest = text.as_bytes();
    loop {
        let (plain, special) = rest.split_at(plain_len(rest));
        out.extend_from_slice(plain);
        let Some((&byte, after)) = special.split_first() else { return };
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(br"\n"),
            b'\r' => out.extend(br"\r"),
            b'\t' => out.extend(br"\t"),
            0x08 => out.extend(br"\b"),
            0x0C => out.extend(br"\f"),
            _ => out.extend(format!("\\u{byte:04x}").bytes()),
        }
        rest = after;
    }
}

fn plain_len(bytes: &[u8]) -> usize {
    let is_special = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    // With no early exit, this compiles to vector instructions.
    let is_plain = |block: &&[u8; BLOCK]| !block.iter().fold(false, |any, it| any | is_special(it));
    let start = bytes.as_chunks().0.iter().take_while(is_plain).count() * BLOCK;
    bytes[start..].iter().position(is_special).map_or(bytes.len(), |at| start + at)
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_text_is_written_as_serde_json_writes_it() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let next = |_| match rng.u8(..12) {
                0 => rng.char('\0'..='\u{7f}'),
                1 => rng.char(..),
                _ => 'a',
            };
            let text: String = (0..70).map(next).collect();
            let mut written = Vec::new();
            super::write_string(&mut written, &text);
            assert_eq!(written, serde_json::to_vec(&text).unwrap());
        }
    }
}
