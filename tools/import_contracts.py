"""An import-linter contract that forbids every import cycle between modules.

The built-in `acyclic_siblings` contract misses a cycle through a package's `__init__.py`.
"""

import graphlib

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class AcyclicModulesContract(Contract):
    """Counts all imports, including those inside functions and under `TYPE_CHECKING`."""

    def check(self, graph: ImportGraph, verbose: bool, **kwargs: object) -> ContractCheck:
        importers = {
            module: graph.find_modules_that_directly_import(module) for module in graph.modules
        }
        try:
            graphlib.TopologicalSorter(importers).prepare()
        except graphlib.CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check: ContractCheck) -> None:
        output.print_error(" -> ".join(check.metadata["cycle"]))
        output.new_line()
