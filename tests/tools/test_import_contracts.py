import itertools

import grimp
import pytest

from tools.import_contracts import AcyclicModulesContract


def check_import_chain(modules):
    graph = grimp.ImportGraph()
    for importer, imported in itertools.pairwise(modules):
        graph.add_import(importer=importer, imported=imported)
    return AcyclicModulesContract("acyclic", {}, {}).check(graph, verbose=False)


@pytest.mark.parametrize(
    "cycle",
    [
        ["core.data.a", "core.data.b"],
        ["core.data", "core.data.a"],
        ["core.a", "model.b", "model.layers.c"],
    ],
    ids=["siblings", "package_and_child", "across_packages"],
)
def test_contract_rejects_a_cycle_and_keeps_a_chain(cycle):
    assert check_import_chain(cycle).kept
    result = check_import_chain([*cycle, cycle[0]])
    assert not result.kept
    assert set(result.metadata["cycle"]) == set(cycle)
