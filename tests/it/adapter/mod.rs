//! How a signature, demos and an input become messages.

mod prompts;
mod unordered;
