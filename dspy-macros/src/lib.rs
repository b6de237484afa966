//! The procedural macros of `dspy`. Depend on that crate, which documents and re-exports them.
