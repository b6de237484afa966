//! What a context does around a call: budgets, the cache and events.

mod budgets;
mod cache;
mod events;
mod load;
mod overruns;
mod readers;
mod shared_calls;
mod values;
