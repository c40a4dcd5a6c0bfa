"""Evaluates token paths with the model, and caches the results from one keystroke to the next."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from predictor._kernels.cell import Cell
from predictor.engine.context import count_common_prefix
from predictor.engine.kernels import PollCallback
from predictor.engine.model import Model
from predictor.search.deadline import Deadline
from predictor.search.token_index import PieceTable, TokenPath

MAX_PROMPT_TOKENS = 1536
SPARE_CELL_COUNT = 64  # cached beyond those of the longest prompt so far, whose memory is committed anyway
MAX_PATH_CELL_COUNT = 384  # allocated for the paths of one `evaluate` call
MAX_BATCH_ROWS = 32  # a deadline can interrupt a long prefill this often
# Shared by all the caches of a model: 3 MiB for the default one. Half as many again save no passes in typing.
MAX_CACHED_DISTRIBUTIONS = 32


class NextTokenDistribution(NamedTuple):
    """The model's probabilities for the token after one path."""

    probabilities: NDArray[np.uint16]  # by column, in the encoding of kernels/probability.pxd
    boundary_probability: float  # the total of the tokens that end a word


DistributionStore = OrderedDict[Cell, NextTokenDistribution]  # least recently used first


class DistributionBudget:
    """Limits the total size of several stores to MAX_CACHED_DISTRIBUTIONS, by LRU eviction across them.

    Any thread may evict from any store, so each access to a store must be a single atomic operation.
    """

    def __init__(self) -> None:
        self._stores = WeakValueDictionary[int, DistributionStore]()  # by id, least recently used first
        self._lock = threading.Lock()

    def evict_excess(self, active_store: DistributionStore) -> None:
        """Mark `active_store` as the most recently used, and evict distributions until the total fits."""
        with self._lock:
            self._stores.pop(id(active_store), None)
            self._stores[id(active_store)] = active_store
            stores = list(self._stores.values())
            excess_count = sum(map(len, stores)) - MAX_CACHED_DISTRIBUTIONS
            for store in stores:
                with suppress(KeyError):  # the store is empty
                    while excess_count > 0:
                        store.popitem(last=False)
                        excess_count -= 1


_budgets: WeakKeyDictionary[Model, DistributionBudget] = WeakKeyDictionary()


class DistributionCache:
    """An LRU cache of KV cells, keyed by (parent, token), and of their next-token distributions.

    The prompt does not change while a word is typed, and a finished word was usually evaluated as a path, so
    it becomes the next root without a pass. The kernels give a row the same bits in any batch, so a cache hit
    never changes a result.
    """

    def __init__(self, model: Model, pieces: PieceTable) -> None:
        cell_count = MAX_PROMPT_TOKENS + SPARE_CELL_COUNT + MAX_PATH_CELL_COUNT
        self.context = model.context(n_ctx=cell_count, n_batch=MAX_BATCH_ROWS)
        self.pieces = pieces
        self._budget = _budgets.setdefault(model, DistributionBudget())
        self._prompt_tokens: list[int] = []
        self._prompt_cells: list[Cell] = []  # of the evaluated prefix of `_prompt_tokens`
        self._max_prompt_length = 0
        self._cells: OrderedDict[tuple[Cell | None, int], Cell] = OrderedDict()
        self._distributions = DistributionStore()

    def set_context(self, prefix_tokens: list[int], text_tokens: Sequence[int] = ()) -> None:
        """Make later paths follow `prefix_tokens` and `text_tokens`, reusing every cell that is cached.

        The distribution after `prefix_tokens` is marked as recently used, since every new message needs it.
        """
        tokens = [*prefix_tokens, *text_tokens]
        common_length = count_common_prefix(self._prompt_tokens, tokens)
        while len(self._prompt_cells) > common_length:  # deepest first, so that those are evicted first
            released = self._prompt_cells.pop()
            self._get_cell(released.parent, released.token)
        self._prompt_tokens = tokens
        self._max_prompt_length = max(self._max_prompt_length, len(tokens))
        for token in tokens[len(self._prompt_cells) :]:
            if (cell := self._get_cell(self._last_prompt_cell, token)) is None:
                break
            self._prompt_cells.append(cell)
        if len(self._prompt_cells) >= len(prefix_tokens):
            self._get_distribution(self._prompt_cells[len(prefix_tokens) - 1])

    def reset(self, prefix_tokens: list[int]) -> None:
        """Discard everything but the cells of `prefix_tokens` and the distribution that follows them."""
        self.set_context(prefix_tokens)
        self._cells.clear()
        distribution = self._get_distribution(cell) if (cell := self._last_prompt_cell) else None
        self._distributions.clear()
        if cell and distribution:
            self._distributions[cell] = distribution

    def evaluate(
        self, paths: Sequence[TokenPath], deadline: Deadline
    ) -> dict[TokenPath, NextTokenDistribution] | None:
        """Return the distribution after each of `paths`, or None if `deadline` expires first.

        Prompt tokens that are not yet evaluated share a batch with the paths. An interrupted prefill keeps
        its progress.
        """
        self._evict_cells()
        prompt_cells = list(self._prompt_cells)
        for token in self._prompt_tokens[len(prompt_cells) :]:
            prompt_cells.append(self.context.allocate_cell(token, prompt_cells[-1] if prompt_cells else None))
        end_cells, new_cells = self._allocate_paths(paths, prompt_cells[-1])
        results = {cell: cached for cell in end_cells if (cached := self._get_distribution(cell))}
        # A cached cell with no cached distribution is evaluated again in place.
        output_cells = dict.fromkeys(cell for cell in end_cells if cell not in results)
        queue = list(dict.fromkeys([*prompt_cells[len(self._prompt_cells) :], *new_cells, *output_cells]))
        while queue:
            if not (row_count := deadline.limit_rows(min(MAX_BATCH_ROWS, len(queue)))):
                return None
            batch, queue = queue[:row_count], queue[row_count:]
            with deadline.time_pass(row_count):
                output_rows = [row for row, cell in enumerate(batch) if cell in output_cells]
                results |= self._run_pass(batch, output_rows, deadline.poll)
            self._prompt_cells = prompt_cells[: len(self._prompt_cells) + row_count]
        return {path: results[cell] for path, cell in zip(paths, end_cells, strict=True)}

    def _allocate_paths(self, paths: Sequence[TokenPath], root: Cell) -> tuple[list[Cell], list[Cell]]:
        """Return the last cell of each of `paths` below `root`, and the new cells, parents first."""
        end_cells, new_cells = [], dict[tuple[Cell, int], Cell]()
        for path in paths:
            parent = root
            for token in path:
                if (cell := new_cells.get((parent, token)) or self._get_cell(parent, token)) is None:
                    cell = new_cells[parent, token] = self.context.allocate_cell(token, parent)
                parent = cell
            end_cells.append(parent)
        return end_cells, list(new_cells.values())

    def _run_pass(
        self, batch: list[Cell], output_rows: list[int], poll: PollCallback
    ) -> dict[Cell, NextTokenDistribution]:
        """Evaluate and cache `batch`, and return the distributions at its `output_rows`."""
        order, boundary_mask = self.pieces.order, self.pieces.boundary_mask
        outputs = self.context.evaluate_distributions(batch, output_rows, order, boundary_mask, poll)
        results = {
            batch[row]: NextTokenDistribution(*output)
            for row, output in zip(output_rows, outputs, strict=True)
        }
        self._cells.update(((cell.parent, cell.token), cell) for cell in batch)
        self._distributions.update(results)
        self._budget.evict_excess(self._distributions)
        return results

    def _evict_cells(self) -> None:
        """Evict the least recently used cells outside the prompt, until SPARE_CELL_COUNT remain."""
        context = self.context
        for _ in range(len(self._cells)):
            if context.n_ctx - context.free_cells <= self._max_prompt_length + SPARE_CELL_COUNT:
                break
            key, cell = self._cells.popitem(last=False)
            if cell in self._prompt_cells[cell.depth : cell.depth + 1]:
                self._cells[key] = cell
            else:
                self._distributions.pop(cell, None)
            del key, cell  # a cell is freed only when its last reference goes

    def _get_distribution(self, cell: Cell) -> NextTokenDistribution | None:
        """Return the cached distribution after `cell`, if any, and mark it as recently used."""
        if distribution := self._distributions.pop(cell, None):
            self._distributions[cell] = distribution
        return distribution

    def _get_cell(self, parent: Cell | None, token: int) -> Cell | None:
        """Return the cached cell for `token` after `parent`, if any, and mark it as recently used."""
        if cell := self._cells.get((parent, token)):
            self._cells.move_to_end((parent, token))
        return cell

    @property
    def _last_prompt_cell(self) -> Cell | None:
        return self._prompt_cells[-1] if self._prompt_cells else None
