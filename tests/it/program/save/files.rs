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
