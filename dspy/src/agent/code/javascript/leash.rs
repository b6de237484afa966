//! Holds an engine to its memory, and stops it when told to.
//!
//! QuickJS's own limits fall short. Its out-of-memory error can be caught, and it looks for an
//! interrupt only every 10,000 jumps, which is most of an hour if each multiplies huge integers.
//! Slow operations allocate, so an allocator can stop them at once.
//!
//! `rquickjs` has no safe way to do either: `Allocator` is an unsafe trait, and its safe
//! `set_max_stack_size` takes a lock that is held for as long as code runs.

#![expect(unsafe_code, reason = "the engine's allocator and stack limit have only unsafe APIs")]

use std::cell::Cell;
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
/// An interrupt cannot be caught only if there is room for its error.
const UNWINDING_ROOM: usize = 64 << 10;
/// The engine cannot be made with less, and does not survive the attempt.
const STARTING_ROOM: usize = 4 << 20;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Time,
    Memory,
}

/// The first reason to stop, shared by an engine and its caller. There is no going on after one.
#[derive(Clone, Default)]
pub(super) struct Leash(Arc<OnceLock<Stop>>);

impl Leash {
    pub fn pull(&self, stop: Stop) {
        self.0.get_or_init(|| stop);
    }

    pub fn stop(&self) -> Option<Stop> {
        self.0.get().copied()
    }

    /// An engine with the language's own objects and nothing else. `prepare` runs before the limits
    /// start, so that the engine's parser never runs out of memory on our own code.
    pub fn engine(
        &self,
        max_memory: usize,
        prepare: impl FnOnce(&Context) -> rquickjs::Result<()>,
    ) -> rquickjs::Result<Context> {
        let meter = Rc::new(Meter {
            used: Cell::new(0),
            limit: Cell::new(STARTING_ROOM),
            leash: OnceLock::new(),
        });
        let runtime = Runtime::new_with_alloc(Metered(Rc::clone(&meter)))?;
        runtime.set_max_stack_size(super::MAX_STACK_BYTES);
        type Builtins = (Date, Eval, RegExpCompiler, RegExp, Json, MapSet, TypedArrays, Promise);
        let context = Context::custom::<Builtins>(&runtime)?;
        prepare(&context)?;
        meter.limit.set(max_memory);
        let leash = meter.leash.get_or_init(|| self.clone()).clone();
        let raw = context.get_runtime_ptr();
        runtime.set_interrupt_handler(Some(Box::new(move || {
            if leash.stop().is_some() {
                meter.limit.set(meter.used.get().saturating_add(UNWINDING_ROOM));
                // `new Promise` swallows an interrupt. With no stack, no function can be called.
                // SAFETY: the runtime is alive and on this thread, for it is calling this handler.
                unsafe { qjs::JS_SetMaxStackSize(raw, 1) };
            }
            leash.stop().is_some()
        })));
        Ok(context)
    }
}

struct Meter {
    used: Cell<usize>,
    limit: Cell<usize>,
    /// Set once the engine is made.
    leash: OnceLock<Leash>,
}

struct Metered(Rc<Meter>);

impl Metered {
    /// Replaces a block of `old` bytes with the one of `new` bytes that `allocate` gives, if allowed.
    fn grant(&self, old: usize, new: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
        let Meter { used, limit, leash } = &*self.0;
        let others = used.get() - old;
        if new > old {
            if others.saturating_add(new) > limit.get().min(isize::MAX as usize) {
                leash.get().inspect(|leash| leash.pull(Stop::Memory));
                return null_mut();
            }
            if new > SMALL_BLOCK && leash.get().and_then(Leash::stop).is_some() {
                return null_mut();
            }
        }
        let block = allocate();
        if !block.is_null() {
            // SAFETY: every `allocate` gives a block of `RustAllocator`.
            used.set(others + unsafe { RustAllocator::usable_size(block) });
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
            self.0.used.set(self.0.used.get() - Self::usable_size(block));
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
