//! An agent with a function and a toolset that has state.
//!
//! `cargo run -p dspy-examples --example warehouse_agent -- "How many plates are there?"`
//!
//! Set `DSPY_NATIVE_TOOLS=0` for a served model that cannot call tools itself.

use std::sync::{Arc, Mutex};

use dspy::prelude::*;
use dspy_examples::{agent_lm, argument_or, print_steps};

/// You run a warehouse. Look facts up with the tools, and answer briefly.
#[signature]
struct Assist {
    #[input]
    request: String,
    #[output]
    answer: String,
}

#[signature]
enum Item {
    Mug,
    Plate,
    Teapot,
}

/// Return how many of an item are in the warehouse.
#[tool]
fn check_stock(item: Item) -> u32 {
    match item {
        Item::Mug => 42,
        Item::Plate => 17,
        Item::Teapot => 0,
    }
}

#[derive(Default)]
struct Orders(Mutex<Vec<(Item, u32)>>);

#[toolset]
impl Orders {
    /// Order more of an item from the supplier.
    #[tool]
    fn place(&self, item: Item, #[field(min = 1, max = 100)] quantity: u32) -> String {
        let mut orders = self.0.lock().unwrap();
        orders.push((item, quantity));
        format!("Placed as order {}.", orders.len())
    }

    /// List the orders placed so far.
    #[tool]
    fn list(&self) -> Vec<(Item, u32)> {
        self.0.lock().unwrap().clone()
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let cx = Context::new(agent_lm()?);
    let orders = Arc::new(Orders::default());
    let agent =
        ReAct::<Assist>::new(tools![check_stock, orders.clone()])?.max_iters(3).max_tokens(1000);

    let request = argument_or("How many mugs are in stock?");
    let out = agent.call(&cx, AssistInput::new(request)).await;
    print_steps(&out);
    println!("answer: {}", out?.answer);
    println!("orders: {:?}", orders.list());
    Ok(())
}
