//! One emulated thread, and the calls through which the intrinsics reach it.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::vec::Vec;
use std::{iter, mem, ptr, thread_local};

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};

use crate::Arch;
use crate::intrinsics::target::Place;
use crate::intrinsics::warp::WARP_SIZE;

const STACK_BYTES: usize = 256 << 10;

/// Why a thread is not running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Ready,
    Exchange,
    Barrier,
    Returned,
}

type Mailbox = Cell<[u128; 4]>;

/// What the threads of a block share.
pub(super) struct BlockMemory {
    shared: Vec<Cell<u128>>,
    shared_bytes: usize,
    /// Two for each thread, used in turn, since a lane may post again before the others have read.
    mailboxes: Vec<[Mailbox; 2]>,
}

impl BlockMemory {
    pub(super) fn new(threads: usize, shared_bytes: usize) -> Self {
        Self {
            shared: std::vec![Cell::new(u128::MAX); shared_bytes.div_ceil(16)],
            shared_bytes,
            mailboxes: iter::repeat_with(Default::default).take(threads).collect(),
        }
    }
}

type Copies = Vec<(u32, [u64; 2])>;

/// Lives on the coroutine's stack.
struct State<'a> {
    place: Place,
    memory: &'a BlockMemory,
    yielder: &'a Yielder<(), Stop>,
    turn: Cell<usize>,
    open_copies: RefCell<Copies>,
    committed_copies: RefCell<VecDeque<Copies>>,
}

thread_local! {
    static RUNNING: Cell<*const ()> = const { Cell::new(ptr::null()) };
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

pub(super) struct Thread<'a> {
    pub(super) stop: Stop,
    coroutine: Option<Coroutine<(), Stop, ()>>,
    borrow: PhantomData<&'a BlockMemory>,
}

impl<'a> Thread<'a> {
    pub(super) fn new(place: Place, memory: &'a BlockMemory, kernel: &'a dyn Fn()) -> Self {
        let stack = SPARE_STACKS.with_borrow_mut(Vec::pop);
        let stack = stack.unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("memory for a stack"));
        let body = move |yielder: &Yielder<(), Stop>, ()| {
            let (turn, open_copies, committed_copies) = Default::default();
            let state = State { place, memory, yielder, turn, open_copies, committed_copies };
            RUNNING.set((&raw const state).cast());
            kernel();
        };
        // SAFETY: `borrow` keeps the coroutine from outliving what `body` borrows.
        let coroutine = unsafe { Coroutine::with_stack_unchecked(stack, body) };
        Self { stop: Stop::Ready, coroutine: Some(coroutine), borrow: PhantomData }
    }

    pub(super) fn resume(&mut self) {
        self.stop = match self.coroutine.as_mut().expect("taken only by drop").resume(()) {
            CoroutineResult::Yield(stop) => stop,
            CoroutineResult::Return(()) => Stop::Returned,
        };
        RUNNING.set(ptr::null());
    }
}

impl Drop for Thread<'_> {
    fn drop(&mut self) {
        RUNNING.set(ptr::null());
        if let Some(mut coroutine) = self.coroutine.take() {
            // SAFETY: unfinished only after a panic; nothing points into its stack, so it can be abandoned.
            unsafe { coroutine.force_reset() };
            SPARE_STACKS.with_borrow_mut(|stacks| stacks.push(coroutine.into_stack()));
        }
    }
}

#[inline]
fn with_state<R>(work: impl FnOnce(&State) -> R) -> R {
    // SAFETY: when not null, RUNNING points at the state on the stack of the coroutine that is calling.
    work(unsafe { RUNNING.get().cast::<State>().as_ref() }.expect("a kernel was called outside a launch"))
}

impl State<'_> {
    #[inline]
    fn suspend(&self, stop: Stop) {
        self.yielder.suspend(stop);
        RUNNING.set(ptr::from_ref(self).cast());
    }
}

#[inline]
pub fn place() -> Place {
    with_state(|state| state.place)
}

pub fn barrier() {
    with_state(|state| state.suspend(Stop::Barrier))
}

pub fn spin() {
    with_state(|state| state.suspend(Stop::Ready))
}

/// Posts `value`, waits for the warp, and lets `read` look up what any lane posted.
#[inline]
pub fn exchange<T: Copy, R>(value: T, read: impl FnOnce(&dyn Fn(usize) -> T) -> R) -> R {
    const { assert!(size_of::<T>() <= size_of::<Mailbox>() && align_of::<T>() <= align_of::<Mailbox>()) };
    with_state(|state| {
        let turn = state.turn.replace(state.turn.get() ^ 1);
        let warp = &state.memory.mailboxes[state.place.thread / WARP_SIZE * WARP_SIZE..][..WARP_SIZE];
        let mailbox = |lane: usize| warp[lane][turn].as_ptr().cast::<T>();
        // SAFETY: a mailbox is large enough and aligned, as asserted above.
        unsafe { mailbox(state.place.thread % WARP_SIZE).write(value) };
        state.suspend(Stop::Exchange);
        // SAFETY: as above; the intrinsics exchange only plain numbers, for which any bits are valid.
        read(&|lane| unsafe { mailbox(lane).read() })
    })
}

/// The host address of `bytes` bytes of shared memory.
#[inline]
pub fn shared(at: u32, bytes: usize) -> *mut u8 {
    with_state(|state| {
        assert!(at as usize + bytes <= state.memory.shared_bytes, "past the shared memory declared");
        state.memory.shared.as_ptr().cast::<u8>().cast_mut().wrapping_add(at as usize)
    })
}

fn land(to: u32, pair: [u64; 2]) {
    // SAFETY: `shared` has checked the range, which lies in cells.
    unsafe { shared(to, 16).cast::<[u64; 2]>().write_unaligned(pair) }
}

pub fn queue_copy(to: u32, pair: [u64; 2]) {
    if place().arch == Arch::Sm70 {
        return land(to, pair);
    }
    land(to, [u64::MAX; 2]);
    with_state(|state| state.open_copies.borrow_mut().push((to, pair)))
}

pub fn commit_copies() {
    with_state(|state| {
        state.committed_copies.borrow_mut().push_back(mem::take(&mut state.open_copies.borrow_mut()))
    })
}

pub fn wait_for_copies(pending: usize) {
    with_state(|state| {
        let mut groups = state.committed_copies.borrow_mut();
        let finished = groups.len().saturating_sub(pending);
        groups.drain(..finished).flatten().for_each(|(to, pair)| land(to, pair));
    })
}
