use dspy::prelude::*;

use std::collections::{BTreeMap, HashMap};

#[signature]
struct Point {
    x: i32,
    y: i32,
}

type Layers = Vec<BTreeMap<(u8, u8), String>>;

#[signature]
struct Board {
    names: HashMap<Point, String>,
    layers: Option<Layers>,
    weights: HashMap<f64, String>,
}

fn main() {}
