import ast
from pathlib import Path

import tiltcert

# Each may import only from earlier lines, and from its own package.
LAYERS = [
    "core",
    "numerics schema receipts",
    "featurisers",
    "conformal store",
    "tables surrogates answers",
    "certificates",
    "studies design_problems reports",
    "follow_up",
    "api",
    "client",
    "planning",
    "cli",
    "__init__ __main__",
]


def test_imports_point_one_way():
    root, level = Path(tiltcert.__file__).parent, {name: at for at, line in enumerate(LAYERS) for name in line.split()}
    backwards = []
    for path in root.rglob("*.py"):
        own = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("tiltcert"):
                targets = node.module.split(".")[1:2] or [
                    alias.name for alias in node.names if alias.name != "__version__"
                ]
                backwards += [
                    (path.name, target) for target in targets if target != own and level[target] >= level[own]
                ]
    assert backwards == []
