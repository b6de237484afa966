//! How a signature, demos and an input become messages.

mod demos;
mod long_numbers;
mod prompts;
mod unordered;
