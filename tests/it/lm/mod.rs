//! Models, and the providers behind them.

mod keys;
pub mod providers;
