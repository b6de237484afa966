//! Passing traces as fine-tuning data.
