//! The compile errors, as a user reads them. After a change, renew the snapshots with
//! `TRYBUILD=overwrite cargo test -p dspy-tests ui::` and read the difference.

#[test]
fn each_mistake_gives_one_clear_error() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}
