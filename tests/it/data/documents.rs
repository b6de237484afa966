//! Folders of documents.

use std::fs;

use dspy::ErrorKind;
use dspy::data::{Folder, SkipReason};

use super::assert_refused;

#[test]
fn every_file_is_read_or_listed() {
    let root = tempfile::tempdir().unwrap();
    let utf16: Vec<u8> = "\u{FEFF}Café".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, content) in [
        ("._a.txt", &b"\0\x05\x16\x07\xFF"[..]),
        (".git/notes.txt", b"Hidden."),
        ("B.TXT", &utf16),
        ("a.txt", b"\xEF\xBB\xBFOne. Two."),
        ("blank.md", b" \n"),
        ("deep/c.md", b"Three."),
        ("latin.txt", b"Caf\xE9"),
        ("scan.pdf", b"%PDF"),
    ] {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let folder = Folder::new(&root).read().unwrap();
    let passages = folder.passages(6).unwrap();
    let passages: Vec<_> =
        passages.iter().map(|passage| format!("{} {}", passage.id, passage.text)).collect();
    assert_eq!(passages, ["B.TXT#1 Café", "a.txt#1 One.", "a.txt#2 Two.", "deep/c.md#1 Three."]);
    let skipped: Vec<_> = folder.skipped.iter().map(|skipped| skipped.source.as_str()).collect();
    assert_eq!(skipped, ["._a.txt", ".git", "blank.md", "latin.txt", "scan.pdf"]);
    assert!(folder.skipped[3].to_string().contains("not UTF-8"));
    assert_eq!(folder.skipped[4].reason, SkipReason::Extension);

    assert_eq!(Folder::new(&root).extensions([".pdf"]).read().unwrap().documents[0].text, "%PDF");
    assert_refused(Folder::new(&root).extensions(["rs"]).read(), &["no text", "`scan.pdf`"]);
    assert_eq!(Folder::new(root.path().join("none")).read().unwrap_err().kind(), ErrorKind::Io);
}

#[cfg(unix)]
#[test]
fn links_neither_loop_nor_repeat_a_document() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("a.txt"), "One.").unwrap();
    for (target, link) in [("a.txt", "b.txt"), (".", "loop"), ("gone.txt", "stale.txt")] {
        std::os::unix::fs::symlink(target, root.path().join(link)).unwrap();
    }
    let folder = Folder::new(&root).read().unwrap();
    assert_eq!(folder.documents.len(), 1);
    let reasons: Vec<_> = folder.skipped.iter().map(|skipped| &skipped.reason).collect();
    assert!(matches!(
        reasons[..],
        [SkipReason::Duplicate, SkipReason::Duplicate, SkipReason::Unreadable(_)]
    ));
}
