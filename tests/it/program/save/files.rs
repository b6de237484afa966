//! What a save does to the file system.

use super::*;

#[test]
fn errors_name_the_path() {
    let missing = Scratch::new().0.join("deeper.json");
    for error in
        [Desk::default().save(&missing), Desk::default().load(&missing)].map(Result::unwrap_err)
    {
        assert_eq!(error.kind(), ErrorKind::Io);
        assert!(error.to_string().contains("deeper.json"), "{error}");
    }
}

#[test]
fn a_reader_never_sees_half_a_save() {
    let file = Scratch::saved(&Desk::default());
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..20).for_each(|_| Desk::tuned().save(&file).unwrap()));
        while !writer.is_finished() {
            State::load(&file).unwrap();
        }
    });
    assert_eq!(fs::read_dir(file.1.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_link_is_followed_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let file = Scratch::new();
    let link = file.1.path().join("current.json");
    symlink("program.json", &link).unwrap();
    Desk::default().save(&link).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    Desk::tuned().save(&link).unwrap();
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);

    fs::set_permissions(&file, fs::Permissions::from_mode(0o440)).unwrap();
    assert_eq!(Desk::default().save(&link).unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(State::load(&file).unwrap(), Desk::tuned().state());
}

#[test]
fn the_text_of_a_save_loads_with_the_same_checks() {
    sig!(Old: text -> topic);
    sig!(New: body -> topic);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.json");
    let tuned = Predict::<Old>::new().instruction("Be brief.");
    tuned.save(&path).unwrap();
    let text = std::fs::read_to_string(&path).unwrap();

    let mut served = Predict::<Old>::new();
    served.load_str(&format!("\u{feff}{text}")).unwrap();
    assert_eq!(served.state(), tuned.state());

    let mut renamed = Predict::<New>::new();
    let error = renamed.load_str(&text).unwrap_err();
    assert!(!error.failures().is_empty());
    assert_eq!(error.failures(), renamed.load(&path).unwrap_err().failures());
    for text in ["", "old.json", &text.replace(r#""version": 1"#, r#""version": 2"#)] {
        assert_eq!(served.load_str(text).unwrap_err().kind(), ErrorKind::Load);
    }
}
