"""Writes the NumPy and SciPy files in `fixtures`. CalculiX 2.20 wrote the others, for one brick."""

from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

FOLDER = Path(__file__).parent / "fixtures"
A = np.array(
    [[4, 1, 0, 0, 0, 7], [2, 5, 0, 0, 0, 0], [0, 0, 6, 3, 0, 0], [9, 0, 0, 8, 0, 1]]
)
REAL = A.astype(float)
COMPLEX = A * (1 - 2j)

sparse = {
    "csr": sp.csr_array(REAL),
    "csc_f32": sp.csc_matrix(A.astype("f4")),
    "coo_i16": sp.coo_array(A.astype("i2")),
    "bsr": sp.bsr_array(REAL, blocksize=(2, 3)),
    "dia": sp.dia_array(REAL),
    "complex_csr": sp.csr_array(COMPLEX),
    "complex_coo_c8": sp.coo_array(COMPLEX.astype("c8")),
    "pattern_bool": sp.csr_array(A != 0),
    "vector_coo": sp.coo_array(REAL[:, 0]),
}
for name, matrix in sparse.items():
    sp.save_npz(FOLDER / f"{name}.npz", matrix)

values = np.array([7.0, 3, 1, 1, 5, 2, 3, 6, 1, 8, 9])
columns = np.array([5, 0, 1, 0, 1, 0, 3, 2, 5, 3, 0], dtype="i8")
offsets = np.array([0, 4, 6, 8, 11], dtype="i8")
untidy = sp.csr_array((values, columns, offsets), shape=A.shape)
sp.save_npz(FOLDER / "csr_untidy_i64.npz", untidy, compressed=False)

np.savez_compressed(FOLDER / "dense.npz", a=REAL)
np.save(FOLDER / "c_order.npy", REAL)
np.save(FOLDER / "fortran_big_f4.npy", np.asfortranarray(A.astype(">f4")))
np.save(FOLDER / "u16.npy", A.astype("u2"))
np.save(FOLDER / "complex_big.npy", COMPLEX.astype(">c16"))
np.save(FOLDER / "vector.npy", A[:, 0])
np.savetxt(FOLDER / "savetxt.txt", REAL, header="a b c d e f")
np.savetxt(FOLDER / "complex_savetxt.txt", COMPLEX)
scipy.io.mmwrite(FOLDER / "unsigned.mtx", sp.coo_array(A.astype("u8")))
scipy.io.mmwrite(FOLDER / "single.mtx", sp.coo_array(A.astype("f4")))
scipy.io.mmwrite(FOLDER / "complex_array.mtx", COMPLEX)
