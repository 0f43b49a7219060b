"""The kernel cache, in a copy of the package's base modules and in fresh processes."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import lookalike
from lookalike.jit.precompilation import SIGNATURES_PATH

CALLEE = """
from lookalike.jit import kernel
@kernel()
def add_step(x):
    return x + {step}
"""
CALLER = """
from lookalike.callee import add_step
from lookalike.jit import kernel
@kernel()
def add_two_steps(x):
    return add_step(add_step(x))
"""
IMPORT = "import os, sys; from lookalike.caller import add_two_steps;"
IGNORE_CACHES = shutil.ignore_patterns("__pycache__")
CALL = "print(add_two_steps(10), sum(add_two_steps.stats.cache_hits.values()))"


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "lookalike"
    directory.mkdir()
    for path in Path(lookalike.__file__).parent.glob("*.py"):
        shutil.copy(path, directory)
    shutil.copytree(Path(lookalike.__file__).parent / "jit", directory / "jit", ignore=IGNORE_CACHES)
    (directory / "callee.py").write_text(CALLEE.format(step=1))
    (directory / "caller.py").write_text(CALLER)
    return directory


def run_python(package, code):
    command = [sys.executable, "-B", "-c", IMPORT + code]
    environment = os.environ | {"PYTHON_CPU_COUNT": "2"}
    result = subprocess.run(command, cwd=package.parent, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_importing_a_kernel_does_not_import_numba(package):
    assert run_python(package, "print('numba' in sys.modules)") == ["False"]


def test_a_change_to_the_file_of_a_callee_invalidates_the_cache_of_its_caller(package):
    assert run_python(package, CALL) == ["12", "0"]
    assert run_python(package, CALL) == ["12", "1"]
    (package / "callee.py").write_text(CALLEE.format(step=5))
    assert run_python(package, CALL) == ["20", "0"]


def test_a_program_that_runs_during_an_upgrade_leaves_no_stale_code(package):
    (package.parent / "upgrade.py").write_text(CALLEE.format(step=5))
    assert run_python(package, f"os.replace('upgrade.py', 'lookalike/callee.py'); {CALL}") == ["12", "0"]
    assert run_python(package, CALL) == ["20", "0"]


def test_listed_kernels_are_compiled_in_other_processes_despite_stale_entries(package):
    (package / "extra.py").write_text(CALLEE.format(step=2))
    (package / "unused.py").write_text(CALLEE.format(step=3))
    (package / "broken.py").write_text(CALLEE.format(step=4))
    entries = {f"{module}:add_step": "(int64,)" for module in ("callee", "extra", "unused")}
    entries |= {
        "caller:add_two_steps": "(int64,)",
        "caller:deleted": "(int64,)",
        "broken:add_step": "(typo,)",
    }
    lines = (f'"lookalike.{name}" = ["{signature}"]\n' for name, signature in entries.items())
    (package / "jit/signatures.toml").write_text("".join(lines))
    code = f"from lookalike import broken, extra; {CALL}; print(broken.add_step(10))"
    assert run_python(package, code) == ["12", "1", "14"]  # The first call was a cache hit.
    cached_modules = {path.name.split(".")[0] for path in package.rglob("*.nbi")}
    assert cached_modules == {"caller", "callee", "extra", "broken"}


def test_loading_a_cached_kernel_does_not_import_scipy_linalg(package):
    (package / "callee.py").write_text("import numpy as np" + CALLEE.format(step="np.arange(2).argmax()"))
    assert run_python(package, CALL) == ["12", "0"]
    assert run_python(package, CALL + "; print('scipy.linalg' in sys.modules)") == ["12", "1", "False"]


def test_the_list_of_signatures_is_current():
    """If this fails, run the script as its docstring says."""
    script = Path(__file__).parents[1] / "scripts/record_kernel_signatures.py"
    recorded = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True).stdout
    assert tomllib.loads(recorded) == tomllib.loads(SIGNATURES_PATH.read_text("utf-8"))
