//! One typed call and its attempts.

mod contracts;
mod failover;
mod majority;
mod real_model;
mod reasoning_field;
mod streaming;
