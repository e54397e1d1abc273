//! Arrays and streams on a card, as a calling program holds them.
//!
//! They are addresses only. No method reads or writes an element except by a copy through the driver.

use std::ffi::c_void;
use std::marker::PhantomData;

use hotloop_device::{In, Out, Plain};

use super::{Buffer, Gpu, Stream};
use crate::process::with_threads;
use crate::{Error, Result};

/// An array that lives on a card. Dropping it waits for the card.
pub struct DeviceArray<T> {
    stream: Stream,
    buffer: Buffer<T>,
}

impl<T: Plain> DeviceArray<T> {
    /// Copies `values` to the card.
    pub fn from_slice(gpu: &Gpu, values: &[T]) -> Result<Self> {
        let stream = Stream::of(gpu).clone();
        with_threads(|| stream.upload(values)).map(|buffer| Self { stream, buffer })
    }

    pub fn zeroed(gpu: &Gpu, len: usize) -> Result<Self> {
        let stream = Stream::of(gpu).clone();
        let buffer = stream.zeroed(len)?;
        stream.synchronize().map(|()| Self { stream, buffer })
    }

    /// Copies the elements to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.stream.download(self.buffer.input())
    }

    pub fn as_slice(&self) -> DeviceSlice<'_, T> {
        DeviceSlice { span: self.span(), borrow: PhantomData }
    }

    pub fn as_mut_slice(&mut self) -> DeviceSliceMut<'_, T> {
        DeviceSliceMut { span: self.span(), borrow: PhantomData }
    }

    fn span(&self) -> Span {
        let address = self.buffer.input().address() as usize;
        Span { card: self.stream.driver.card_identity(), address, len: self.buffer.len() }
    }
}

#[derive(Clone, Copy)]
struct Span {
    card: usize,
    address: usize,
    len: usize,
}

/// An array on a card, borrowed to be read.
#[derive(Clone, Copy)]
pub struct DeviceSlice<'a, T> {
    span: Span,
    borrow: PhantomData<&'a [T]>,
}

/// An array on a card, borrowed to be read and written.
pub struct DeviceSliceMut<'a, T> {
    span: Span,
    borrow: PhantomData<&'a mut [T]>,
}

/// A square matrix on a card, with the arrays of a [`Csr`](crate::matrix::Csr).
#[derive(Clone, Copy)]
pub struct DeviceCsr<'a> {
    pub offsets: DeviceSlice<'a, u32>,
    pub columns: DeviceSlice<'a, u32>,
    pub values: DeviceSlice<'a, f64>,
}

macro_rules! slice_methods {
    ($slice:ident, $meanwhile:literal) => {
        impl<T: Plain> $slice<'_, T> {
            /// Borrows memory that the program got elsewhere, such as from `cudaMalloc`, CuPy or PyTorch.
            ///
            /// # Safety
            /// `address` must be that of `len` aligned elements in the memory of `gpu`, in its primary context. While
            #[doc = concat!("the slice lasts they must stay allocated, and ", $meanwhile)]
            /// them, except work that was queued earlier on the [`CallerStream`] that goes with the slice.
            pub unsafe fn from_raw_parts(gpu: &Gpu, address: *mut T, len: usize) -> Self {
                let card = Stream::of(gpu).driver.card_identity();
                Self { span: Span { card, address: address as usize, len }, borrow: PhantomData }
            }

            /// Where the first element lies, for the program's own kernels.
            pub fn address(&self) -> *mut T {
                self.span.address as *mut T
            }

            pub fn len(&self) -> usize {
                self.span.len
            }

            pub fn is_empty(&self) -> bool {
                self.span.len == 0
            }
        }
    };
}
slice_methods!(DeviceSlice, "nothing may write");
slice_methods!(DeviceSliceMut, "nothing else may use");

/// The CUDA stream on which a program has queued the work that fills its arrays.
///
/// A solver starts after all that is queued there, with no wait on the host. When its call returns, the result is
/// complete for every stream.
#[derive(Clone, Copy)]
pub struct CallerStream<'a> {
    handle: Option<usize>,
    borrow: PhantomData<&'a ()>,
}

impl CallerStream<'_> {
    /// The arrays are ready, as a [`DeviceArray`] is unless the program has launched kernels on it.
    pub const NONE: Self = Self { handle: None, borrow: PhantomData };

    /// # Safety
    /// `handle` must be a `CUstream` or `cudaStream_t` of the card's primary context that outlasts this value, and is
    /// not capturing a graph. Null is the default stream.
    pub unsafe fn from_raw(handle: *mut c_void) -> Self {
        Self { handle: Some(handle as usize), borrow: PhantomData }
    }
}

impl Stream {
    /// Holds back this stream's later work until all that `caller` has queued is done. Call it on the caller's thread,
    /// since a handle can mean that thread's own default stream.
    pub fn follow(&self, caller: CallerStream) -> Result<()> {
        caller.handle.map_or(Ok(()), |handle| self.after(&self.event_on(handle)?))
    }

    /// A caller's array as a kernel's input. It may be aligned to no more than its element.
    pub fn view<'a, T: Plain>(&self, slice: DeviceSlice<'a, T>) -> Result<In<'a, T>> {
        // SAFETY: the slice borrows this memory for `'a`, and it is on this card.
        self.admit::<T>(slice.span).map(|()| unsafe { In::from_raw_parts(slice.address(), slice.len()) })
    }

    /// A caller's array as a kernel's output. It may be aligned to no more than its element.
    pub fn view_mut<'a, T: Plain>(&self, slice: DeviceSliceMut<'a, T>) -> Result<Out<'a, T>> {
        // SAFETY: the slice borrows this memory alone for `'a`, and it is on this card.
        self.admit::<T>(slice.span).map(|()| unsafe { Out::from_raw_parts(slice.address(), slice.len()) })
    }

    fn admit<T>(&self, span: Span) -> Result<()> {
        if span.card != self.driver.card_identity() {
            return Err(Error::Input("the array is on another card than the solver".into()));
        }
        // Kernels load a complex number whole, which asks more than Rust's alignment.
        if !span.address.is_multiple_of(size_of::<T>()) {
            return Err(Error::Input(format!(
                "an array on the card must be aligned to {} bytes",
                size_of::<T>()
            )));
        }
        Ok(())
    }
}

/// The answer of a solver on the CPU backend to arrays on a card.
pub fn not_on_a_card() -> Error {
    Error::Input("the arrays are on a card, but the solver runs on the CPU".into())
}
