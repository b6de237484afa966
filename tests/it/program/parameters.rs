//! Which predictors `#[derive(Parameters)]` finds, and what it calls them.

use dspy::prelude::*;

sig!(Qa: question -> answer);

/// The paths, which both walks must agree on.
fn paths(mut program: impl Parameters) -> Vec<String> {
    let mut read = Vec::new();
    let mut written = Vec::new();
    program.visit("", &mut |path, _| read.push(path.to_owned()));
    program.visit_mut("", &mut |path, _| written.push(path.to_owned()));
    assert_eq!(read, written);
    read
}

#[derive(Parameters)]
struct Pair(Predict<Qa>, #[parameters(skip)] (), Predict<Qa>);

fn pair() -> Pair {
    Pair(Predict::new(), (), Predict::new())
}

#[test]
fn fields_are_named_by_their_path() {
    #[signature]
    enum Tone {
        Warm,
    }
    #[derive(Parameters)]
    struct Nothing;
    #[derive(Parameters)]
    struct Program {
        r#type: Predict<Qa>,
        pair: Option<Box<Pair>>,
        tone: Tone,
        nothing: Nothing,
        rounds: u32,
        #[parameters(skip)]
        _frozen: Predict<Qa>,
    }
    let program = Program {
        r#type: Predict::new(),
        pair: Some(Box::new(pair())),
        tone: Tone::Warm,
        nothing: Nothing,
        rounds: 1,
        _frozen: Predict::new(),
    };
    assert_eq!(paths(program), ["type", "pair.0", "pair.2"]);
}

#[test]
fn enums_and_generics_are_walked() {
    #[derive(Parameters)]
    enum Route<S: Signature, M> {
        Direct { ask: Predict<S> },
        Through(M),
        Retry { again: Box<Self> },
        Drop,
    }
    type Known = Route<Qa, Pair>;
    assert_eq!(paths(Known::Direct { ask: Predict::new() }), ["ask"]);
    let again = Box::new(Known::Through(pair()));
    assert_eq!(paths(Known::Retry { again }), ["again.0.0", "again.0.2"]);
    assert!(paths(Known::Drop).is_empty());
}

#[test]
fn a_predictor_that_serde_skips_is_found() {
    #[signature(no_derive(PartialEq))]
    #[derive(Parameters)]
    struct Step {
        #[serde(skip)]
        ask: Predict<Qa>,
    }
    #[signature(no_derive(PartialEq))]
    #[derive(Parameters)]
    struct Plan {
        steps: Vec<Step>,
        #[parameters(skip)]
        host: std::net::Ipv4Addr,
    }
    let plan = Plan { steps: vec![Step { ask: Predict::new() }], host: [127, 0, 0, 1].into() };
    assert_eq!(paths(plan), ["steps[0].ask"]);
}
