use dspy::prelude::*;

struct Counter(std::cell::Cell<u32>);

#[toolset]
impl Counter {
    /// Read the count.
    #[tool]
    fn get(&self) -> u32 {
        self.0.get()
    }

    /// Reset the count.
    #[tool]
    async fn reset(&self) {
        self.0.set(0);
    }
}

fn main() {}
