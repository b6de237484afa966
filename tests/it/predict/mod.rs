//! One typed call and its attempts.

mod contracts;
mod real_model;
mod streaming;
