import ast
import inspect
import os
import subprocess
import sys
import tomllib
import venv
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter
from importlib import metadata

import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import cxrgate
from cxrgate import stats
from cxrgate.data.tables import load_table, save_table
from cxrgate.errors import FULL_INSTALL_ONLY, InputError
from cxrgate.study.registry import Registry
from tests import support
from tests.support import PACKAGE, ROOT

SKINNY = "skinny/pyproject.toml"
LAYERS = """
    cli study registry deployment api report monitoring gates labeller audit training models
    sampling metrics datasets imaging pages runtime data stats migrations errors
"""
# The package's own __init__.py is left out: it only loads the public names, when they are used.
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}
PUBLIC = {
    **{name: getattr(cxrgate, name) for name in cxrgate.__all__},
    **{f"stats.{name}": getattr(stats, name) for name in stats.__all__},
    **{
        f"{kind.__name__}.{name}": member
        for kind in (cxrgate.Study, Registry)
        for name, member in inspect.getmembers(kind, inspect.isfunction)
        if not name.startswith("_")
    },
}


def nodes_in(pattern="**/*.py"):
    for path in PACKAGE.glob(pattern):
        module = path.relative_to(PACKAGE).as_posix()
        for node in ast.walk(ast.parse(path.read_text())):
            yield module, node


@cache
def imports_of(path):
    """List the modules that a file imports anywhere: in functions, and for type checking too."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    plain = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return plain + [
        f"{node.module}.{alias.name}" if f"{node.module}.{alias.name}" in MODULES else node.module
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
    for module, path in MODULES.items():
        above = layers[: layers.index(module.split(".")[1])]
        used = {name.split(".")[1] for name in imports_of(path) if name.startswith("cxrgate.")}
        assert not used & set(above), path


def test_no_imports_form_a_circle():
    graph = {module: MODULES.keys() & imports_of(path) for module, path in MODULES.items()}
    assert "cxrgate.cli.scores" in graph["cxrgate.cli"]
    # This raises CycleError, with the modules of a circle.
    TopologicalSorter(graph).prepare()


def test_detectron2_and_mlflow_each_stay_in_one_place():
    assert importers_of("detectron2") == {"models/chexdet/detectron2_engine.py"}
    assert {path.split("/")[0] for path in importers_of("mlflow")} == {"registry"}


def test_only_the_command_line_prints_reads_the_working_folder_or_changes_the_process():
    banned = {"print", "cwd", "getcwd", "chdir", "execv", "keep_freed_memory", "setLevel"}
    callers = {
        module.split("/")[0]
        for module, node in nodes_in()
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).rpartition(".")[2] in banned
        # A table draws itself into a string.
        and not ast.unparse(node.func).startswith("Console(file=")
    }
    assert callers == {"cli"}


def test_the_stages_of_an_imported_model_load_no_slow_library():
    stages = ", ".join(
        f"cxrgate.study.stages.{name}" for name in ("configure", "cohorts", "models", "predict")
    )
    slow = {"torch", "mlflow", "great_expectations", "matplotlib", "pydicom"}
    assert python(f"import sys, {stages}; print(sys.modules.keys() & {slow})") == "set()"


def test_no_module_compares_an_architectures_name():
    naming = [
        module
        for module, node in nodes_in()
        if isinstance(node, ast.Constant)
        and node.value in ("chexnet", "chexdet")
        and not module.startswith("migrations/")
    ]
    assert naming == []


def test_no_name_stands_for_two_classes():
    classes = Counter(node.name for _, node in nodes_in() if isinstance(node, ast.ClassDef))
    assert [name for name, count in classes.items() if count > 1 and name[0] != "_"] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_documents_its_arguments_result_and_errors_with_an_example(name):
    member, text = PUBLIC[name], inspect.getdoc(PUBLIC[name])
    assert ">>>" in text
    if inspect.isfunction(member):
        arguments = inspect.signature(member).parameters.keys() - {"self"}
        assert [part for part in [*arguments, "Returns", "Raises"] if f"{part}:" not in text] == []


@pytest.mark.processes
def test_evaluation_gates_and_a_studys_tables_need_no_torch(stored):
    code = f"""
import sys, cxrgate, cxrgate.report.results
cxrgate.evaluate, cxrgate.check, cxrgate.audit_model, cxrgate.label_reports, cxrgate.monitor
cxrgate.Study({str(stored / "study")!r}).verdict("chexdet").to_frame()
print("torch" in sys.modules)
"""
    assert python(code) == "False"


def requirements_in(project):
    return tomllib.loads((ROOT / project).read_text())["project"]["dependencies"]


def test_the_skinny_install_is_part_of_the_full_one():
    full, skinny = (set(requirements_in(project)) for project in ("pyproject.toml", SKINNY))
    assert skinny < full
    left_out = {canonicalize_name(Requirement(line).name) for line in full - skinny}
    their_modules = {
        module
        for module, libraries in metadata.packages_distributions().items()
        if left_out.intersection(map(canonicalize_name, libraries))
    }
    imported = {name.split(".")[0] for path in MODULES.values() for name in imports_of(path)}
    assert their_modules & imported <= FULL_INSTALL_ONLY <= their_modules


def link_libraries(requirements, site):
    """Link installed libraries, and all that they require, into another environment."""
    for requirement in map(Requirement, requirements):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            library = metadata.distribution(requirement.name)
            for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
                if not (site / name).exists():
                    (site / name).symlink_to(library.locate_file(name))
            link_libraries(library.requires or (), site)


@pytest.mark.processes
def test_the_skinny_commands_run_with_only_the_skinny_libraries(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    (site,), programs = tmp_path.glob("env/lib/*/site-packages"), tmp_path / "env/bin"
    link_libraries(requirements_in(SKINNY), site)
    (site / "cxrgate").symlink_to(PACKAGE)
    command = programs / "cxrgate"
    command.write_text("#!/usr/bin/env python\nfrom cxrgate.cli import main\nmain()\n")
    command.chmod(0o755)
    within = {"cwd": tmp_path, "env": {"PATH": f"{programs}:{os.defpath}"}, "text": True}

    subprocess.run([ROOT / "scripts/check_skinny.sh"], check=True, **within)
    refusal = subprocess.run([command, "init", "study"], capture_output=True, **within).stderr
    assert refusal.startswith("Error: This needs the full install of cxrgate")
    name = [programs / "python", "-c", "from cxrgate import predict"]
    assert "needs the full install" in subprocess.run(name, capture_output=True, **within).stderr


def test_the_command_gives_its_version():
    assert support.cxrgate("--version") == f"cxrgate {cxrgate.__version__}\n"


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
