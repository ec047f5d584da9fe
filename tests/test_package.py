import ast
import os
import subprocess
import sys

import pandas as pd
import pytest

from cxrgate.errors import InputError
from cxrgate.fingerprints import PACKAGE, SOURCES, source_files
from cxrgate.io.tables import load_table, save_table

LAYERS = (
    "cli registry paper render gates labeller audit training inference models evaluation cohorts "
    "stats imaging"
)
# These shape no result, or reach a stage only as params, which DVC tracks itself.
INERT = {
    "errors",
    "io",
    "runtime",
    "fingerprints",
    "layout",
    "config",
    "registry",
    "cli",
}


def imports_of(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return plain + [
        f"{node.module}.{alias.name}" if node.module == "cxrgate" else node.module
        for node in nodes
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    ]


def importers_of(library):
    return {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if any(name.split(".")[0] == library for name in imports_of(path))
    }


def python(code, **environment):
    run = [sys.executable, "-c", code]
    return subprocess.check_output(run, text=True, env=os.environ | environment).strip()


def test_imports_point_down_the_layers():
    layers = LAYERS.split()
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0]
        above = layers[: layers.index(own)] if own in layers else layers
        used = {name.split(".")[1] for name in imports_of(path) if name.startswith("cxrgate.")}
        assert own == "config" or not used & set(above), path


def test_detectron2_and_mlflow_each_stay_in_one_place():
    assert importers_of("detectron2") == {"models/chexdet/detectron2_engine.py"}
    assert {path.split("/")[0] for path in importers_of("mlflow")} == {"registry"}


@pytest.mark.parametrize("group", ["phantoms", "cohorts", "models"])
def test_a_fingerprint_covers_the_modules_that_its_code_imports(group):
    covered = set(source_files(group))
    for path in covered:
        for name in imports_of(path):
            parts = name.split(".")
            module = PACKAGE.joinpath(*parts[1:]).with_suffix(".py")
            if parts[0] == "cxrgate" and parts[1] not in INERT and module.exists():
                assert module in covered, f"{path} imports {name}"


def test_gate_code_is_in_no_fingerprint_but_the_gates():
    checks = PACKAGE / "gates" / "checks.py"
    assert [group for group in SOURCES if checks in source_files(group)] == ["gates"]


def test_evaluation_and_gates_import_no_torch():
    modules = "cxrgate.evaluation.appraisal, cxrgate.render.results, cxrgate.gates.judge"
    assert python(f"import sys, {modules}; print('torch' in sys.modules)") == "False"


def test_help_loads_no_heavy_library():
    assert python("import sys, cxrgate.cli; print('numpy' in sys.modules)") == "False"


def test_importing_cxrgate_switches_telemetry_off():
    code = "import cxrgate, os; print(os.environ['MLFLOW_DISABLE_TELEMETRY'])"
    assert python(code, MLFLOW_DISABLE_TELEMETRY="false") == "true"


def test_a_table_from_a_newer_release_is_refused(tmp_path):
    table = pd.DataFrame({"image_id": ["00123"]})
    save_table(table, tmp_path / "now.parquet")
    assert pd.read_parquet(tmp_path / "now.parquet").attrs == {"format_version": 1}
    table.attrs = {"format_version": 2}
    table.to_parquet(tmp_path / "later.parquet")
    with pytest.raises(InputError, match="newer cxrgate"):
        load_table(tmp_path / "later.parquet")
