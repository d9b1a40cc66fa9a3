import numba

import tune_rl.nn.compiled.jit  # noqa: F401  # which listens to all that numba compiles
from tests.trainers import run_python

KERNEL = "from tune_rl.nn.compiled.jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def test_a_cached_kernel_follows_the_kernels_and_numbers_that_it_imports(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    imports = "import callee\nfrom constants import OFFSET"
    (tmp_path / "caller.py").write_text(KERNEL.format(imports, "total", "callee.base() + OFFSET"))
    code = """
        import sys
        sys.path.insert(0, sys.argv[1])
        from caller import total
        print(total(), len(total.stats.cache_hits))
    """

    def total_and_cache_hits(base, offset):
        (tmp_path / "callee.py").write_text(KERNEL.format("", "base", base))
        (tmp_path / "constants.py").write_text(f"OFFSET = {offset}")
        return run_python(code, tmp_path)

    changes = [(10, 1), (10, 1), (20, 1), (20, 2)]
    assert [total_and_cache_hits(*each) for each in changes] == ["11 0", "11 1", "21 0", "22 0"]


def test_a_users_generated_function_still_compiles():
    """A simulator may build its dynamics with `exec`, as sympy does. They then have no module."""
    generated = {}
    exec("def double(x): return 2 * x", generated)
    assert numba.njit(generated["double"])(3) == 6
