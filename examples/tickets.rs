//! Routing an outdoor shop's support messages, with the model-labelled rows of `data/tickets.jsonl`.

use dspy::prelude::*;

#[signature]
pub enum Team {
    Billing,
    Shipping,
    Returns,
    Account,
    Product,
}

/// Choose the team that should answer the customer's message.
#[signature]
pub struct Route {
    #[input]
    message: String,
    #[output]
    team: Team,
}

pub type Ticket = ExampleOf<Route>;

/// All 240 rows. Every five of them have one for each team.
pub fn load() -> Result<Vec<Ticket>> {
    dspy::data::load(concat!(env!("CARGO_MANIFEST_DIR"), "/data/tickets.jsonl"))
}

pub fn is_right(ticket: &Ticket, out: &RouteOutput) -> bool {
    ticket.expected.team == out.team
}
