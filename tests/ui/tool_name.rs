use dspy::prelude::*;

/// Search.
#[tool(name = "web.search")]
fn search() {}

/// Count.
#[tool]
fn zählen() {}

struct Orders;

#[toolset(name = "the_orders_of_every_customer_in_every_region")]
impl Orders {
    /// Cancel.
    #[tool]
    fn cancel_and_send_a_refund(&self) {}
}

struct Notes;

#[toolset(name = "my notes")]
impl Notes {
    /// Clear.
    #[tool]
    fn clear(&self) {}
}

fn main() {}
