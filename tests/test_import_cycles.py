"""import-linter finds cycles between siblings, but not those that pass through a package's own `__init__.py`."""

from graphlib import TopologicalSorter

import grimp


def test_module_graph_is_acyclic():
    graph = grimp.build_graph("blindrun", "blindrun_tasks", "blindrun_runners", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "blindrun.cli" in TopologicalSorter(imports).static_order()
