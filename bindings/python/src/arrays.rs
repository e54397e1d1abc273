//! Flat arrays: NumPy's on the host, and DLPack's on a card. A complex one on the host comes as twice as many doubles.

use std::ffi::c_void;

use hotloop::gpu::{CallerStream, DeviceSlice, DeviceSliceMut, Plain};
use hotloop::matrix::{Csr, Scalar};
use hotloop::{Backend, Error, Result, memory};
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::boundary::{InputError, exception};

pub type Doubles<'py> = PyReadonlyArray1<'py, f64>;
pub type NewDoubles<'py> = Bound<'py, PyArray1<f64>>;

/// Another thread may change an array while the GIL is released, so what is checked has to be a copy.
pub fn copied<T: Copy>(values: &[T]) -> Result<Vec<T>> {
    memory::ensure(size_of_val(values), "a copy of an array").map(|()| values.to_vec())
}

pub fn scalars<T: Scalar>(doubles: &[f64]) -> Result<&[T]> {
    bytemuck::try_cast_slice(doubles)
        .map_err(|_| Error::Input("a complex array has an odd number of parts".into()))
}

pub fn to_numpy<T: Scalar>(py: Python<'_>, values: Vec<T>) -> NewDoubles<'_> {
    bytemuck::cast_vec::<T, f64>(values).into_pyarray(py)
}

/// The offsets, columns and values of a square matrix.
#[derive(FromPyObject)]
pub struct HostMatrix<'py>(PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, u32>, Doubles<'py>);

#[derive(Clone, Copy)]
pub struct CsrParts<'a>(&'a [u32], &'a [u32], &'a [f64]);

impl HostMatrix<'_> {
    pub fn parts(&self) -> PyResult<CsrParts<'_>> {
        Ok(CsrParts(self.0.as_slice()?, self.1.as_slice()?, self.2.as_slice()?))
    }
}

impl CsrParts<'_> {
    pub fn checked<T: Scalar>(self) -> Result<Csr<T>> {
        let Self(offsets, columns, values) = self;
        Csr::new(
            offsets.len().saturating_sub(1),
            copied(offsets)?,
            copied(columns)?,
            copied(scalars(values)?)?,
        )
    }
}

/// The start of DLPack's `DLManagedTensor`.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device: i32,
    dimensions: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// DLPack's `kDLCUDA` and `kDLCUDAManaged`.
const ON_A_CARD: [i32; 2] = [2, 13];

/// An array on a card. Its capsule, which the call's arguments hold, keeps it alive.
#[derive(Clone, Copy)]
pub struct CardArray {
    address: usize,
    len: usize,
    element_bytes: usize,
    device: u32,
}

impl<'py> FromPyObject<'_, 'py> for CardArray {
    type Error = PyErr;

    fn extract(capsule: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let tensor = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"dltensor"))?;
        // SAFETY: a capsule of this name holds such a tensor, with a size and perhaps a stride for each dimension.
        let (tensor, len, stride) = unsafe {
            let tensor = tensor.cast::<Tensor>().as_ref();
            let first = |list: *const i64| list.as_ref().filter(|_| tensor.dimensions == 1).copied();
            (tensor, first(tensor.shape), first(tensor.strides))
        };
        let is_flat = |&len: &i64| len <= 1 || stride.is_none_or(|stride| stride == 1);
        let len = len.filter(|len| is_flat(len) && ON_A_CARD.contains(&tensor.device_type));
        Ok(Self {
            address: tensor.data.addr() + tensor.byte_offset as usize,
            len: len.ok_or_else(|| InputError::new_err("the array is not a flat one on an NVIDIA card"))?
                as usize,
            element_bytes: usize::from(tensor.bits / 8) * usize::from(tensor.lanes),
            device: tensor.device as u32,
        })
    }
}

/// A backend with the number of its card.
pub struct Card<'a>(pub &'a Backend, pub u32);

impl Card<'_> {
    fn admit<T>(&self, array: CardArray) -> PyResult<&hotloop::Gpu> {
        match self {
            Self(Backend::Gpu(gpu), own) if *own == array.device && array.element_bytes == size_of::<T>() => {
                Ok(gpu)
            }
            _ => Err(exception(Error::Input(format!(
                "the array is on GPU {}, and the solver is not, or is of another type",
                array.device
            )))),
        }
    }

    pub fn input<'a, T: Plain>(&self, array: &'a CardArray) -> PyResult<DeviceSlice<'a, T>> {
        // SAFETY: the memory is on this card and alive. That no other work writes it is the user's duty, as with any array.
        self.admit::<T>(*array)
            .map(|gpu| unsafe { DeviceSlice::from_raw_parts(gpu, array.address as *mut T, array.len) })
    }

    pub fn output<'a, T: Plain>(&self, array: &'a CardArray) -> PyResult<DeviceSliceMut<'a, T>> {
        // SAFETY: as for an input, and the package has made the array for this call alone.
        self.admit::<T>(*array)
            .map(|gpu| unsafe { DeviceSliceMut::from_raw_parts(gpu, array.address as *mut T, array.len) })
    }
}

/// The handle of CuPy's or PyTorch's current stream.
#[derive(FromPyObject)]
pub struct StreamHandle(usize);

impl StreamHandle {
    pub fn stream(&self) -> CallerStream<'_> {
        // SAFETY: a stream stays alive while it is the thread's current one, and those libraries use the primary context.
        unsafe { CallerStream::from_raw(self.0 as *mut c_void) }
    }
}
