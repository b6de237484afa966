//! One typed call and its attempts.

mod contracts;
mod failover;
mod logprobs;
mod majority;
mod probabilities;
mod real_model;
mod reasoning_field;
mod streaming;
