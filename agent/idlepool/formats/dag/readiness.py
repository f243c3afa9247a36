"""Which nodes may start. A whole run costs as much as the PARENT lines are long, however many edges they make."""

from collections.abc import Iterable

from idlepool.formats.dag.graph import Dag


class Readiness:
    def __init__(self, dag: Dag, done: Iterable[int] | None = None) -> None:
        """`done` has succeeded already. Without it, that is the nodes marked DONE."""
        self._dag = dag
        self._finished = bytearray(len(dag.nodes))
        self._parents_left = [len(link.parents) for link in dag.links]
        self._links_left = [0] * len(dag.nodes)
        for link in dag.links:
            for child in link.children:
                self._links_left[child] += 1
        for node in (index for index, node in enumerate(dag.nodes) if node.done) if done is None else done:
            self.finish(node)

    def ready(self) -> list[int]:
        """Every unfinished node whose parents have all finished, except the FINAL node."""
        final = self._dag.final
        return [n for n, left in enumerate(self._links_left) if not left and not self._finished[n] and n != final]

    def finish(self, node: int) -> list[int]:
        """Notes a success, and returns the unfinished nodes that waited for nothing else. Repeating it does nothing."""
        if self._finished[node]:
            return []
        self._finished[node] = True
        freed = []
        for link in self._dag.links_below[node]:
            self._parents_left[link] -= 1
            if not self._parents_left[link]:
                for child in self._dag.links[link].children:
                    self._links_left[child] -= 1
                    if not self._links_left[child] and not self._finished[child]:
                        freed.append(child)
        return freed

    def awaited_by(self, node: int) -> list[int]:
        """Its parents that have not finished."""
        return [parent for parent in self._dag.parents(node) if not self._finished[parent]]
