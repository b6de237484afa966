//! Names compared at compile time, so that flattening or a list of tools cannot repeat one.

/// An object's own names, and those of the objects flattened into it.
#[derive(Debug, Clone, Copy)]
pub struct Names(pub &'static [&'static str], pub &'static [Names]);

impl Names {
    /// For a type whose names cannot be seen.
    pub const UNKNOWN: Self = Self(&[], &[]);

    /// Whether the two have a name in common.
    pub const fn overlap(self, other: Self) -> bool {
        let Self(mut own, mut inner) = self;
        while let [first, rest @ ..] = own {
            if other.has(first) {
                return true;
            }
            own = rest;
        }
        while let [first, rest @ ..] = inner {
            if first.overlap(other) {
                return true;
            }
            inner = rest;
        }
        false
    }

    const fn has(self, name: &str) -> bool {
        let Self(mut own, mut inner) = self;
        while let [first, rest @ ..] = own {
            if same(first.as_bytes(), name.as_bytes()) {
                return true;
            }
            own = rest;
        }
        while let [first, rest @ ..] = inner {
            if first.has(name) {
                return true;
            }
            inner = rest;
        }
        false
    }
}

/// `==`, which a constant cannot call.
const fn same(mut left: &[u8], mut right: &[u8]) -> bool {
    while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right)
        && *a == *b
    {
        (left, right) = (left_rest, right_rest);
    }
    left.is_empty() && right.is_empty()
}
