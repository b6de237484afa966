//! The model writes a program in place of doing arithmetic, and a sandbox runs it.
//!
//! `cargo run --release --features code --example code_math -- "What is 1234 times 5678?"`

use dspy::Step;
use dspy::prelude::*;

/// Solve the problem.
#[signature]
struct Solve {
    #[input]
    problem: String,
    #[output]
    answer: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let problem = dspy_examples::argument_or(
        "What is the sum of the squares of the whole numbers from 1 to 100?",
    );
    let cx = Context::new(dspy_examples::lm()?);
    let mut solve = ProgramOfThought::<Solve>::new().max_tokens(300);
    // A small model needs to be shown a program before it writes one.
    solve.visit_mut("", &mut |_, predictor| predictor.tuning_mut().demos = demos());

    let out = solve.call(&cx, SolveInput::new(problem)).await;
    let out = out.inspect_err(|error| show(error.trajectory()))?;
    show(out.trajectory());
    println!("{} ({} tokens)", out.answer, out.usage().total_tokens());
    Ok(())
}

fn demos() -> Vec<dspy::Demo> {
    let demo = |problem: &str, reasoning: &str, code: &str| dspy::Demo {
        input: [("problem".into(), problem.into())].into_iter().collect(),
        output: [("reasoning".into(), reasoning.into()), ("generated_code".into(), code.into())]
            .into_iter()
            .collect(),
    };
    vec![
        demo(
            "Pens cost 3 dollars each. I buy 4 and pay with 20 dollars. What is my change?",
            "Subtract the cost of the pens from the payment.",
            "const cost = 3 * 4; submit({answer: 20 - cost});",
        ),
        demo(
            "What is the sum of the whole numbers from 5 to 40?",
            "Add each number in a loop.",
            "let sum = 0; for (let n = 5; n <= 40; n++) sum += n; submit({answer: sum});",
        ),
    ]
}

fn show(steps: &[Step]) {
    for step in steps {
        println!(
            "{}\n=> {}\n",
            step.arguments["code"].as_str().unwrap_or_default(),
            step.observation
        );
    }
}
