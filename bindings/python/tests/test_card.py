"""CuPy's and PyTorch's arrays. These need a GPU."""

import json

import hotloop
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import free_chain, harmonic, hermitian, poisson, residual, waves, wind

cupy = pytest.importorskip("cupy", reason="needs a GPU, and CuPy")
sparse = pytest.importorskip("cupyx.scipy.sparse")
torch = pytest.importorskip("torch", reason="needs a GPU, and PyTorch")

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")


class CuPy:
    array = cupy.asarray
    matrix = sparse.csr_matrix

    @staticmethod
    def back(x):
        assert isinstance(x, cupy.ndarray)
        return x.get()


class Torch:
    device = "cuda"

    @classmethod
    def array(cls, host):
        return torch.tensor(host, device=cls.device)

    @classmethod
    def matrix(cls, a):
        a = a.tocoo()
        places = cls.array(np.array([a.row, a.col]))
        return torch.sparse_coo_tensor(
            places, cls.array(a.data), a.shape, check_invariants=True
        )

    @classmethod
    def back(cls, x):
        assert x.device.type == cls.device
        return x.cpu().numpy()


class TorchOnTheHost(Torch):
    device = "cpu"


@pytest.fixture(params=[CuPy, Torch, TorchOnTheHost])
def kind(request):
    return request.param


@pytest.mark.parametrize("build", [poisson, wind, harmonic, hermitian])
@pytest.mark.parametrize("backend", ["auto", "cpu"])
def test_factors_take_and_give_the_same_kind(kind, build, backend):
    a, loads = build(20), waves(400, 6)
    for given in a, kind.matrix(a), kind.array(a.toarray()):
        factors = hotloop.factorize(given, backend=backend)
        for b in loads, loads * (1 + 2j):
            for part in np.s_[:, 1], np.s_[:, ::2], np.s_[:, :0]:
                x = kind.back(factors.solve(kind.array(b)[part], trans="H"))
                assert_allclose(a.conj().T @ x, b[part], atol=1e-11)
        assert (factors.backend == "gpu") == (
            backend == "auto" and kind is not TorchOnTheHost
        )
        for other in kind.matrix(2 * a), 2 * a, kind.matrix(2 * a):
            assert residual(2 * a, factors.refactor(other).solve(loads), loads) < 1e-12
    assert_allclose(
        kind.back(factors.schur([3, 9])), hotloop.schur(2 * a, [3, 9]), atol=1e-12
    )
    x = kind.back(hotloop.spsolve(kind.matrix(a), kind.array(loads[:, :1]).conj()))
    assert residual(a, x, loads[:, 0]) < 1e-12


@pytest.mark.parametrize(
    ("solve", "build"),
    [
        (hotloop.cg, poisson),
        (hotloop.cg, hermitian),
        (hotloop.cg, wind),
        (hotloop.bicgstab, wind),
        (hotloop.bicgstab, harmonic),
    ],
)
def test_iterations_take_and_give_the_same_kind(kind, solve, build):
    a, b = build(70), waves(4900)
    preconditioners = [None, hotloop.factorize(a)] + (
        [] if np.iscomplexobj(a) else [hotloop.amg(kind.matrix(a))]
    )
    for given in a, kind.matrix(a):
        for m in preconditioners:
            iterates = []
            x, info = solve(
                given,
                kind.array(b),
                b,
                rtol=1e-9,
                atol=1e-12,
                M=m,
                callback=iterates.append,
            )
            assert info == 0 and residual(a, kind.back(x), b) <= 1e-9
            assert_allclose(kind.back(iterates[-1]), kind.back(x), 1e-9)


def test_a_hierarchy_follows_values_and_single_precision_comes_back(kind):
    a, b = poisson(30), waves(900)
    solver = hotloop.amg(a)
    assert (
        residual(
            2 * a, kind.back(solver.update(kind.matrix(2 * a)).solve(kind.array(b))), b
        )
        <= 1e-8
    )
    assert (
        residual(
            3 * a, kind.back(solver.update(kind.matrix(3 * a)).solve(kind.array(b))), b
        )
        <= 1e-8
    )
    assert_allclose(kind.back(solver @ kind.array(b)), solver @ b)
    x = hotloop.spsolve(kind.matrix(a.astype("f")), kind.array(b.astype("f")))
    assert kind.back(x).dtype == np.float32


def test_unsorted_and_repeated_entries_on_the_card():
    offsets, columns = np.int32([0, 3, 5]), np.int32([1, 0, 0, 1, 0])
    values, b = np.array([1.0, 2, 2, 3, 1]), np.array([5.0, 4])
    for kind, a in {
        CuPy: sparse.csr_matrix(tuple(map(CuPy.array, (values, columns, offsets)))),
        Torch: torch.sparse_csr_tensor(
            *map(Torch.array, (offsets, columns, values)), check_invariants=False
        ),
    }.items():
        assert_allclose(kind.back(hotloop.spsolve(a, kind.array(b))), 1)
        assert_allclose(kind.back(hotloop.cg(a, kind.array(b))[0]), 1)


def test_faults_raise(kind):
    b = kind.array(np.array([1, np.nan, 1, 1]))
    for solve in hotloop.spsolve, hotloop.cg:
        with pytest.raises(hotloop.InputError, match="finite"):
            solve(kind.matrix(poisson(2)), b)
    with pytest.raises(hotloop.SingularError):
        hotloop.factorize(kind.matrix(free_chain(9)))
    with pytest.raises(hotloop.InputError, match="gradients"):
        hotloop.spsolve(poisson(2), torch.ones(4, requires_grad=True))


def test_a_solve_waits_for_the_callers_stream():
    a, ones = poisson(30), np.ones(900)
    for solver in hotloop.factorize(a, backend="gpu"), hotloop.amg(a, backend="gpu"):
        solver.solve(ones)
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream), cupy.cuda.Stream.from_external(stream):
            for kind in Torch, CuPy:
                b = kind.array(0 * ones)
                torch.cuda._sleep(200_000_000)
                b += 1
                assert residual(a, kind.back(solver.solve(b)), ones) <= 1e-8


def bytes_over_the_bus(work, trace):
    """By the driver's own record of this process's copies."""

    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CUDA]
    ) as profile:
        work()
    profile.export_chrome_trace(str(trace))
    copies = [
        event
        for event in json.loads(trace.read_text())["traceEvents"]
        if event.get("cat") == "gpu_memcpy"
    ]
    return sum(
        event["args"]["bytes"] for event in copies if "DtoD" not in event["name"]
    )


@pytest.mark.filterwarnings("ignore:.*[Pp]rofiler.*")
def test_no_vector_crosses_the_bus(tmp_path):
    host = poisson(1000)
    a, b = sparse.csr_matrix(host), cupy.ones(1000**2)
    factors, solver = hotloop.factorize(a), hotloop.amg(a)
    assert (
        bytes_over_the_bus(lambda: factors.solve(b.get()), tmp_path / "host")
        >= 2 * b.nbytes
    )
    for name, work in {
        "solve": lambda: factors.solve(b),
        "refactor": lambda: factors.refactor(a).solve(b),
        "update": lambda: solver.update(a).solve(b),
        "cg": lambda: hotloop.cg(a, b),
    }.items():
        crossed = bytes_over_the_bus(work, tmp_path / name)
        print(name, crossed, "bytes crossed; b has", b.nbytes)
        assert 0 < crossed < b.nbytes / 8
