//! The proposer's prompts. They are short, so that a small model can complete them.

use crate::signature;

/// Each proposal gets the next of these, so that even a model that never samples varies.
pub(super) const STYLES: [&str; 7] = [
    "Say how to tell the hard cases apart.",
    "List each right output, and say which inputs get it.",
    "Give a guideline for each kind of input, with the exact values.",
    "Be brief and direct.",
    "Open with a role, as in \"You are ...\".",
    "Give the steps to follow.",
    "Warn of the likeliest mistake.",
];
/// A rewrite from feedback gets only this many of the first styles. Under the others, a small model
/// leaves out what the feedback said.
pub(super) const REVISION_STYLES: usize = 3;

/// In two sentences, say what these examples have in common and what the task is.
#[signature]
pub(super) struct DescribeData {
    #[input]
    examples: Vec<String>,
    #[output(max_len = 400)]
    description: String,
}

/// Write a better instruction for a model that does this task. That model will not see the
/// background. State each rule that the examples follow as "When <kind of input>, <what to give>",
/// with the exact names and values. It must suit any input, not only the examples.
#[signature]
pub(super) struct WriteInstruction {
    #[input]
    task: String,
    #[input]
    background: Vec<String>,
    #[input]
    current_instruction: String,
    #[input]
    style: String,
    #[output(max_len = 800)]
    instruction: String,
}

/// A model followed the current instruction and got this feedback. Write it a new instruction that
/// prevents these mistakes on new inputs. That model will not see the feedback. State each rule that
/// the feedback reveals as "When <kind of input>, <what to give>", with the exact names and values.
/// Keep the rules that the current instruction has.
#[signature]
pub(super) struct ReviseInstruction {
    #[input]
    task: String,
    #[input]
    current_instruction: String,
    #[input]
    cases: Vec<Case>,
    #[input]
    style: String,
    #[output(max_len = 2000)]
    instruction: String,
}

/// For each case, write a rule that leads a model to the right output on similar inputs. Give the topic of
/// the input in a few general words. Then say in a plain sentence what the case shows to be right,
/// with the exact names and values in quotes.
#[signature]
pub(super) struct WriteRules {
    #[input]
    task: String,
    #[input]
    current_instruction: String,
    #[input]
    cases: Vec<String>,
    #[output]
    rules: Vec<Rule>,
}

// Each field's name is one word, because a small model imitates snake case in its values.
#[signature]
pub(super) struct Rule {
    #[field(max_len = 200)]
    pub about: String,
    #[field(max_len = 300)]
    pub then: String,
}

/// Compare these attempts at one input. Give one general rule that would lead to a higher score.
#[signature]
pub(super) struct GiveAdvice {
    #[input]
    task: String,
    #[input]
    current_instruction: String,
    #[input]
    cases: Vec<Case>,
    #[output(max_len = 300)]
    advice: String,
}

// This has no doc comment, because that would become part of the proposer's prompt.
#[signature]
pub(super) struct Case {
    pub input: String,
    pub output: String,
    pub score: f64,
    pub feedback: String,
}
