//! One typed call and its attempts.

mod contracts;
mod majority;
mod real_model;
mod streaming;
