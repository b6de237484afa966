//! Right answers, side effects and tokens of `ReAct` on a real model, in a small shop:
//!
//! ```sh
//! cargo bench -p dspy --bench agent -- http://127.0.0.1:8080/v1 TASKS_FILE native|text
//! cargo bench -p dspy -F local --bench agent -- local/OWNER/MODEL TASKS_FILE text
//! ```
//!
//! The agent's wording was chosen on `tuning.jsonl`, so measure on `held_out.jsonl`. A task is right
//! if the answer has the expected word or number, and the cart is as it was asked for.
//! `python_dspy.py` does the same with Python DSPy.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use dspy::prelude::*;
use serde::Deserialize;

sig!(
    /// Help the customer of a shop.
    Help: question -> answer
);

/// How many there are of each item.
type Cart = BTreeMap<String, u32>;

#[derive(Deserialize)]
struct Task {
    question: String,
    answer: String,
    cart: Cart,
}

#[derive(Deserialize)]
struct Item {
    stock: u32,
    cents: u32,
}

struct Shop {
    catalogue: BTreeMap<String, Item>,
    cart: Mutex<Cart>,
}

#[toolset]
impl Shop {
    /// Return how many of an item are in stock.
    #[tool(name = "stock")]
    async fn stock(&self, item: String) -> Result<u32, String> {
        Ok(self.item(&item)?.stock)
    }

    /// Return the price of one item in cents.
    #[tool(name = "price")]
    async fn price(&self, item: String) -> Result<u32, String> {
        Ok(self.item(&item)?.cents)
    }

    /// Add items to the cart.
    #[tool(name = "cart_add")]
    async fn cart_add(&self, item: String, quantity: u32) -> Result<String, String> {
        let stock = self.item(&item)?.stock;
        let mut cart = self.cart();
        let total = cart.get(&item).unwrap_or(&0).saturating_add(quantity);
        if total > stock {
            return Err(format!("only {stock} are in stock"));
        }
        if total > 0 {
            cart.insert(item.clone(), total);
        }
        Ok(format!("added {quantity} {item}"))
    }

    /// Return the total of the cart in cents.
    #[tool(name = "cart_total")]
    async fn cart_total(&self) -> u32 {
        self.cart().iter().map(|(item, quantity)| self.catalogue[item].cents * quantity).sum()
    }

    fn item(&self, name: &str) -> Result<&Item, String> {
        self.catalogue.get(name).ok_or_else(|| {
            let names = Vec::from_iter(self.catalogue.keys().map(String::as_str));
            format!("no item is called {name}; the items are {}", names.join(", "))
        })
    }

    fn cart(&self) -> MutexGuard<'_, Cart> {
        self.cart.lock().expect("no tool panics")
    }
}

#[derive(Debug, Default)]
struct Totals {
    tasks: u64,
    right: u64,
    errors: u64,
    /// The tasks that left something in the cart that was not asked for.
    unrequested: u64,
    requests: usize,
    prompt_tokens: u64,
    reply_tokens: u64,
}

/// Whether the expected number or word, or its plural, is among the answer's words.
fn has_answer(given: &str, expected: &str) -> bool {
    let given = given.to_lowercase().replace(',', "");
    let mut words = given.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.any(|word| word == expected || word.strip_suffix('s') == Some(expected))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|text| text != "--bench").collect();
    let [model, file, style] = &arguments[..] else {
        println!("give a server's URL or a `local` model, a file of tasks, and `native` or `text`");
        return Ok(());
    };
    let lm = if model.starts_with("local") {
        Lm::builder(model)
    } else {
        Lm::builder("openai-compatible/model").base_url(model).supports_tools(style == "native")
    };
    let lm = lm.temperature(0.0).max_tokens(300).timeout(Duration::from_secs(1800));
    let cx = Context::new(lm.build()?);
    let catalogue = serde_json::from_str(include_str!("catalogue.json"))?;
    let shop = Arc::new(Shop { catalogue, cart: Mutex::default() });
    let agent = ReAct::<Help>::new(Arc::clone(&shop))?;

    let mut totals = Totals::default();
    for line in std::fs::read_to_string(file)?.lines() {
        let task: Task = serde_json::from_str(line)?;
        let result = agent.call(&cx, HelpInput::new(&task.question)).await;
        let cart = std::mem::take(&mut *shop.cart());
        let (usage, requests) = match &result {
            Ok(out) => (out.usage(), out.attempts().len()),
            Err(error) => (error.usage(), error.attempts().len()),
        };
        let answer = result.map(|out| out.into_inner().answer);
        let is_answered = answer.as_ref().is_ok_and(|answer| has_answer(answer, &task.answer));
        let is_unrequested =
            |(item, quantity)| task.cart.get(item).is_none_or(|asked| quantity > asked);
        totals.tasks += 1;
        totals.right += u64::from(is_answered && cart == task.cart);
        totals.errors += u64::from(answer.is_err());
        totals.unrequested += u64::from(cart.iter().any(is_unrequested));
        totals.requests += requests;
        totals.prompt_tokens += usage.input_tokens;
        totals.reply_tokens += usage.output_tokens;
        println!("{}\n  {answer:?}, cart {cart:?}\n  {totals:?}", task.question);
    }
    Ok(())
}
