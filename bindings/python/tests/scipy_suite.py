"""A pytest plug-in that runs SciPy's own installed tests of `spsolve`, `cg` and `bicgstab` on hotloop's.

pytest -p scipy_suite --pyargs scipy.sparse.linalg._isolve.tests.test_iterative \
    scipy.sparse.linalg._dsolve.tests.test_linsolve
"""

import functools

import hotloop
import pytest
from scipy._lib import _array_api
from scipy.sparse import linalg
from scipy.sparse.linalg import _dsolve, _isolve

# docs/python.md explains each.
DIFFERENCES = {
    "test_nD": "the message has other words",
    "test_singular": "a singular matrix raises",
    "test_maxiter[rand-diag-bicgstab": "Jacobi solves a diagonal matrix at once",
    "test_maxiter[rand-diag-F-bicgstab": "Jacobi solves a diagonal matrix at once",
}

calls = []


def counted(function):
    @functools.wraps(function)
    def call(*arguments, **options):
        calls.append(function)
        return function(*arguments, **options)

    return call


OURS = {name: counted(getattr(hotloop, name)) for name in ("spsolve", "cg", "bicgstab")}
# Newer tests look up what each function supports.
capabilities = getattr(_array_api, "xp_capabilities_table", {})
for name, function in OURS.items():
    capabilities[function] = capabilities.get(getattr(linalg, name))
_dsolve.spsolve, _isolve.cg, _isolve.bicgstab = OURS.values()


def is_about_ours(item):
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    solver = parameters.get("solver") or getattr(parameters.get("case"), "solver", None)
    if solver:
        return solver in OURS.values() and item.originalname != "test_show"
    if item.originalname == "test_precond_inverse":
        return True
    return (
        item.cls is not None
        and item.cls.__name__ == "TestLinsolve"
        and "gssv" not in item.name
    )


def pytest_collection_modifyitems(items):
    items[:] = filter(is_about_ours, items)
    for item in items:
        for prefix, reason in DIFFERENCES.items():
            if item.name.startswith(prefix):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    calls.clear()
    result = yield
    assert calls, "this test passed without calling hotloop"
    return result
