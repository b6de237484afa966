//! Gives each step an id that is the same whenever the program is run on the same input.
//!
//! Steps form a tree: a predictor's call holds its model calls and tool calls, and a tool call
//! holds whatever the tool does. A step's id is a hash of its parent's id, its subject (such as a
//! tool's name and arguments), and how many siblings with that subject came before it. So the
//! timing of parallel branches matters only between calls that are identical.

use std::collections::HashMap;
use std::fmt;
use std::iter::successors;
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::history::Slot;
use super::order::ReplayOrder;
use super::{Journal, Pass};
use crate::context::Context;
use crate::util::stored::sha256;
use crate::util::sync::lock;

/// It is written as 32 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct StepId([u8; 16]);

impl StepId {
    pub const ROOT: Self = Self([0; 16]);

    pub fn child(self, subject: &impl Serialize) -> Self {
        let mut bytes = self.0.to_vec();
        // A subject is made of strings, numbers and JSON values, which always serialize.
        let _ = serde_json::to_writer(&mut bytes, subject);
        Self(sha256(bytes).first_chunk().copied().unwrap_or_default())
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl FromStr for StepId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u128::from_str_radix(text, 16).map(|number| Self(number.to_be_bytes()))
    }
}

impl TryFrom<String> for StepId {
    type Error = ParseIntError;

    fn try_from(text: String) -> Result<Self, ParseIntError> {
        text.parse()
    }
}

impl From<StepId> for String {
    fn from(id: StepId) -> Self {
        id.to_string()
    }
}

/// A node of the tree.
pub(super) struct Frame {
    pub id: StepId,
    pub is_predictor: bool,
    /// `None` at the root.
    origin: Option<Origin>,
    children: Mutex<HashMap<StepId, Occurrences>>,
    /// The requests that were paid for under it.
    paid_calls: AtomicU64,
    /// Whether it is a step that is in progress, and not waiting for the run to stop.
    pub is_active: AtomicBool,
    /// While its tool runs, where to note that the tool was suspended.
    pub suspension_slot: Mutex<Option<Slot>>,
    pub has_waiting_call: AtomicBool,
}

struct Origin {
    parent: Arc<Frame>,
    subject: StepId,
    occurrence: u32,
}

/// The numbers that the children with one subject have had.
#[derive(Default)]
struct Occurrences {
    next: u32,
    released: Vec<u32>,
}

impl Occurrences {
    fn take(&mut self) -> u32 {
        self.released.sort_unstable_by(|first, second| second.cmp(first));
        self.released.pop().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }
}

impl Frame {
    fn new(id: StepId, origin: Option<Origin>) -> Self {
        Self {
            id,
            is_predictor: false,
            origin,
            children: Mutex::default(),
            paid_calls: AtomicU64::new(0),
            is_active: AtomicBool::new(false),
            suspension_slot: Mutex::default(),
            has_waiting_call: AtomicBool::new(false),
        }
    }

    /// This frame and those that it is under.
    pub fn lineage(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        successors(Some(self), |frame| frame.origin.as_ref().map(|origin| &origin.parent))
    }

    /// Lets the next call with the same subject have this frame's id.
    pub fn release(&self) {
        if let Some(Origin { parent, subject, occurrence }) = &self.origin {
            let mut children = lock(&parent.children);
            let released = &mut children.entry(*subject).or_default().released;
            if !released.contains(occurrence) {
                released.push(*occurrence);
            }
        }
    }

    pub fn count_paid_calls(self: &Arc<Self>, calls: u64) {
        for frame in self.lineage() {
            frame.paid_calls.fetch_add(calls, Ordering::Relaxed);
        }
    }

    pub fn paid_calls(&self) -> u64 {
        self.paid_calls.load(Ordering::Relaxed)
    }
}

/// Where a context stands in a journal. It is a value on the context.
#[derive(Clone)]
pub(crate) struct Cursor {
    pub journal: Journal,
    pub(super) order: Arc<ReplayOrder>,
    pub(super) frame: Arc<Frame>,
    /// `None` outside any call.
    pub(super) pass: Option<Arc<Pass>>,
}

impl Cursor {
    pub fn new(journal: Journal, root: StepId) -> Self {
        Self { journal, order: Arc::default(), frame: Arc::new(Frame::new(root, None)), pass: None }
    }

    pub fn id(&self) -> StepId {
        self.frame.id
    }

    /// The cursor of the next step with this subject.
    pub fn child(&self, subject: &impl Serialize) -> Self {
        self.at(self.child_frame(subject))
    }

    /// Lets the next step with the same subject go on with this one.
    pub fn release(&self) {
        self.frame.release();
    }

    fn child_frame(&self, subject: &impl Serialize) -> Frame {
        let subject = self.frame.id.child(subject);
        let occurrence = lock(&self.frame.children).entry(subject).or_default().take();
        let origin = Origin { parent: Arc::clone(&self.frame), subject, occurrence };
        Frame::new(subject.child(&occurrence), Some(origin))
    }

    fn at(&self, frame: Frame) -> Self {
        let frame = Arc::new(frame);
        if let Some(pass) = &self.pass
            && self.frame.origin.is_none()
        {
            pass.note_outermost(&frame);
        }
        Self { frame, ..self.clone() }
    }
}

impl Context {
    /// The context for the model calls of one call of a predictor or an agent.
    pub(crate) fn at_predictor_step(self, predictor: &str, input: &str) -> Self {
        let Some(cursor) = self.value::<Cursor>() else { return self };
        let frame = cursor.child_frame(&("predictor", predictor, input, self.sample()));
        self.with_value(cursor.at(Frame { is_predictor: true, ..frame }))
    }

    /// Puts what is done under the context in the same place of the journal as `other` does.
    pub(crate) fn at_step_of(self, other: &Self) -> Self {
        match other.value::<Cursor>() {
            Some(cursor) => self.with_value(cursor.clone()),
            None => self,
        }
    }
}
