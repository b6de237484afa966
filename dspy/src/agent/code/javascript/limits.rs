//! Holds an engine to its memory, and stops it when told to.
//!
//! QuickJS's own limits fall short. Its out-of-memory error can be caught, and it looks for an
//! interrupt only every 10,000 jumps, which is most of an hour if each multiplies huge integers.
//! Slow operations allocate, so an allocator can stop them at once.
//!
//! Its compiler overlooks a refused allocation, and then loops or crashes. So at the limit the
//! engine is left with no stack, which ends calls and parsing in an orderly way, and is given room
//! to finish the operation that it is in. Only a large new block, which it checks for, is refused.
//!
//! `rquickjs` has no safe way to do this: `Allocator` is an unsafe trait, and its safe
//! `set_max_stack_size` takes a lock that is held for as long as code runs.

#![expect(unsafe_code, reason = "the engine's allocator and stack limit have only unsafe APIs")]

use std::cell::{Cell, OnceCell};
use std::ptr::null_mut;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use rquickjs::allocator::{Allocator, RustAllocator};
use rquickjs::context::intrinsic::{
    Date, Eval, Json, MapSet, Promise, RegExp, RegExpCompiler, TypedArrays,
};
use rquickjs::{Context, Runtime, qjs};

/// The engine keeps small values in blocks of about this size, and needs some to unwind.
const SMALL_BLOCK: usize = 4200;
/// The least room past the limit.
const FINISHING_ROOM: usize = 8 << 20;
/// An interrupt cannot be caught only if there is room for its error.
const UNWINDING_ROOM: usize = 64 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum StopReason {
    Time,
    Memory,
}

/// The first reason to stop, shared by an engine and its caller. There is no going on after one.
#[derive(Clone, Default)]
pub(super) struct StopSignal(Arc<OnceLock<StopReason>>);

impl StopSignal {
    pub fn raise(&self, stop: StopReason) {
        self.0.get_or_init(|| stop);
    }

    pub fn reason(&self) -> Option<StopReason> {
        self.0.get().copied()
    }

    /// An engine with the language's own objects and nothing else. `prepare` runs before the limits
    /// start.
    pub fn engine(
        &self,
        max_memory_bytes: usize,
        prepare: impl FnOnce(&Context) -> rquickjs::Result<()>,
    ) -> rquickjs::Result<Context> {
        let limits = Rc::new(OnceCell::new());
        let runtime = Runtime::new_with_alloc(Metered { used: 0, limits: Rc::clone(&limits) })?;
        runtime.set_max_stack_size(super::MAX_STACK_BYTES);
        type Builtins = (Date, Eval, RegExpCompiler, RegExp, Json, MapSet, TypedArrays, Promise);
        let context = Context::custom::<Builtins>(&runtime)?;
        prepare(&context)?;
        // The compiler's buffers grow by half.
        let ceiling = max_memory_bytes.saturating_add(FINISHING_ROOM.max(max_memory_bytes / 2));
        limits.get_or_init(|| Limits {
            stop_signal: self.clone(),
            runtime: context.get_runtime_ptr(),
            max_memory_bytes,
            ceiling: ceiling.min(isize::MAX as usize / 2).into(),
        });
        runtime.set_interrupt_handler(Some(Box::new(move || {
            let stopped = limits.get().filter(|limits| limits.halt_if_stopped());
            stopped
                .inspect(|limits| {
                    limits.ceiling.update(|bytes| bytes.saturating_add(UNWINDING_ROOM))
                })
                .is_some()
        })));
        Ok(context)
    }
}

/// Used only in calls that the engine makes: to its allocator and its interrupt handler.
struct Limits {
    stop_signal: StopSignal,
    runtime: *mut qjs::JSRuntime,
    max_memory_bytes: usize,
    /// What the engine may hold while it stops.
    ceiling: Cell<usize>,
}

impl Limits {
    /// With no stack, no function can be called, not even `new Promise`, which swallows an interrupt.
    fn halt_if_stopped(&self) -> bool {
        let is_stopped = self.stop_signal.reason().is_some();
        if is_stopped {
            // SAFETY: the runtime is alive and on this thread, for it is asking for memory or for
            // an interrupt. This only stores two numbers in it.
            unsafe { qjs::JS_SetMaxStackSize(self.runtime, 1) };
        }
        is_stopped
    }

    fn allow(&self, total: usize, is_large_and_new: bool) -> bool {
        if total > self.max_memory_bytes {
            self.stop_signal.raise(StopReason::Memory);
        }
        !(self.halt_if_stopped() && is_large_and_new) && total <= self.ceiling.get()
    }
}

struct Metered {
    used: usize,
    /// Set once the engine is made.
    limits: Rc<OnceCell<Limits>>,
}

impl Metered {
    /// Replaces a block of `old` bytes with the one of `new` bytes that `allocate` gives, if allowed.
    fn grant(&mut self, old: usize, new: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        let others = self.used - old;
        if let Some(limits) = self.limits.get().filter(|_| new > old)
            && !limits.allow(others.saturating_add(new), old == 0 && new > SMALL_BLOCK)
        {
            return null_mut();
        }
        let block = allocate();
        if !block.is_null() {
            // SAFETY: every `allocate` gives a block of `RustAllocator`.
            self.used = others + unsafe { RustAllocator::usable_size(block) };
        }
        block
    }
}

// SAFETY: each method gives null or what `RustAllocator` does, and hands it only its own blocks.
unsafe impl Allocator for Metered {
    fn alloc(&mut self, size: usize) -> *mut u8 {
        self.grant(0, size, || RustAllocator.alloc(size))
    }

    fn calloc(&mut self, count: usize, size: usize) -> *mut u8 {
        self.grant(0, count.saturating_mul(size), || RustAllocator.calloc(count, size))
    }

    unsafe fn dealloc(&mut self, block: *mut u8) {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe {
            self.used -= Self::usable_size(block);
            RustAllocator.dealloc(block);
        }
    }

    unsafe fn realloc(&mut self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() {
            return self.alloc(size);
        }
        // SAFETY: the caller passes a live block of this allocator.
        unsafe { self.grant(Self::usable_size(block), size, || RustAllocator.realloc(block, size)) }
    }

    unsafe fn usable_size(block: *mut u8) -> usize {
        // SAFETY: the caller passes a live block of this allocator.
        unsafe { RustAllocator::usable_size(block) }
    }
}
