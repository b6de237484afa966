//! Modules made of several calls.

mod batches;
mod built_in;
mod composition;
mod dynamic;
mod parameters;
mod save;
mod serving;
mod sharing;
