//! Models, and the providers behind them.

mod keys;
mod middleware;
mod pause;
pub mod providers;
