"""A pool of KV cells (`Context`), and the token sequences that occupy it (`Branch`)."""

import copy
import threading
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Self

import numpy as np

from predictor._kernels.cell import Cell
from predictor.engine.kernels import Float32Array, Int32Array, PackedProbabilities, PollCallback, Transformer
from predictor.engine.sampling import sample_token
from predictor.errors import EngineError, InputError, PoolFullError
from predictor.validation import validate_integer

MAX_CELL_COUNT = 1 << 17
MAX_BATCH_ROWS = 4096
INITIAL_LOGITS_ROWS = 64  # the operating system commits only the rows that are written

type Run = tuple[Branch, list[int]]  # a branch, and validated tokens to append to it


class Context:
    """A tree-structured KV cache. Create one with `Model.context`.

    Each evaluated token has a cell, which refers to its parent, and a row attends to its cell's ancestors.
    That implements prefill, forks, beams and packed prompts without copying keys or values. A cell stays
    allocated while a branch, a descendant or any other object refers to it.

    Every method that takes tokens raises InputError for an invalid token id, and PoolFullError if there are
    too few free cells.
    """

    def __init__(
        self, transformer: Transformer, vocab_size: int, n_ctx: int, n_batch: int, n_ubatch: int | None
    ) -> None:
        self.passes = self.rows = 0  # cumulative counts of forward passes, and of the rows in them
        self.lock = threading.RLock()
        self._transformer, self._vocab_size = transformer, vocab_size
        self._n_ctx = validate_integer("n_ctx", n_ctx, 1, MAX_CELL_COUNT)
        self._n_batch = validate_integer("n_batch", n_batch, 1, MAX_BATCH_ROWS)
        self._n_ubatch = (
            self._n_batch if n_ubatch is None else validate_integer("n_ubatch", n_ubatch, 1, self._n_batch)
        )
        try:
            self._kv_cache = transformer.allocate_kv_cache(n_ctx)
        except OSError:
            raise EngineError(f"there is not enough memory for n_ctx={n_ctx} cells") from None
        self._parents, self._depths = np.zeros((2, n_ctx), np.int32)
        self._free_indices = list(reversed(range(n_ctx)))
        self._logits = transformer.allocate_logits(0)
        self._logits_indices: list[int | None] = []  # for each row of the last batch, its index in `_logits`

    @property
    def n_ctx(self) -> int:
        return self._n_ctx

    @property
    def n_batch(self) -> int:
        return self._n_batch

    @property
    def n_ubatch(self) -> int:
        return self._n_ubatch

    @property
    def free_cells(self) -> int:
        return len(self._free_indices)

    def branch(self, n_batch: int | None = None) -> Branch:
        """Return an empty branch that prefills in batches of `n_batch` rows, at most the context's."""
        if n_batch is None:
            return Branch(self, self.n_batch)
        return Branch(self, min(validate_integer("n_batch", n_batch, 1, MAX_BATCH_ROWS), self.n_batch))

    def logits(self, position: int) -> Float32Array:
        """Return a read-only view of one row's logits, whose values are valid until the next pass.

        Args:
            position: The row's index in the last batch. A negative index counts from the end.

        Raises:
            InputError: `position` is out of range.
            EngineError: No batch has been evaluated, or no logits were computed for that row.
        """
        if not (row_count := len(self._logits_indices)):
            raise EngineError("no batch has been evaluated")
        index = self._logits_indices[validate_integer("position", position, -row_count, row_count - 1)]
        if index is None:
            raise EngineError(f"no logits were computed for the row at position {position}")
        view: Float32Array = self._logits[index, : self._vocab_size]
        view.flags.writeable = False
        return view

    def decode_each(self, steps: Iterable[tuple[Branch, int]]) -> None:
        """Append one token to each branch, as `decode_scatter` does. `steps` holds (branch, token) pairs."""
        self.decode_scatter((branch, [token]) for branch, token in steps)

    def decode_scatter(self, runs: Iterable[tuple[Branch, Iterable[int]]]) -> None:
        """Append tokens to several branches, in shared batches. If it fails, no branch changes.

        Args:
            runs: Pairs of a branch and the tokens to append to it.

        Raises:
            InputError: A branch appears twice, or belongs to another context.
        """
        self.extend_branches(
            [(branch, self.validate_tokens(tokens)) for branch, tokens in runs], self.n_batch
        )

    def process_chunks(self, prompts: Iterable[Iterable[int]]) -> list[Float32Array]:
        """Evaluate independent `prompts` in shared batches, and free their cells.

        Returns:
            The logits after the last token of each prompt, in the order of `prompts`.

        Raises:
            InputError: A prompt is empty.
        """
        runs = [(self.branch(), self.validate_tokens(prompt)) for prompt in prompts]
        if not all(tokens for _, tokens in runs):
            raise InputError("a prompt has no tokens")
        with self.lock:
            self._require_free_cells(max((len(tokens) for _, tokens in runs), default=0))
            logits_by_branch = {}
            for packed_runs in _pack_runs(runs, min(self.n_batch, self.free_cells)):
                self.extend_branches(packed_runs, self.n_batch)
                for branch, _ in packed_runs:
                    logits_by_branch[branch] = branch.logits
                    branch.release()
        return [logits_by_branch[branch] for branch, _ in runs]

    def extend_branches(self, runs: Sequence[Run], batch_size: int) -> None:
        """Evaluate `runs` in batches of `batch_size` rows, then advance their branches, all or none."""
        if not all(isinstance(branch, Branch) and branch.context is self for branch, _ in runs):
            raise InputError("a branch belongs to another context")
        if len({branch for branch, _ in runs}) < len(runs):
            raise InputError("a branch may appear only once in a batch")
        with self.lock:
            tips = [branch.tip for branch, _ in runs]
            self._require_free_cells(sum(len(tokens) for _, tokens in runs))
            cells: list[Cell] = []
            branch_by_new_tip: dict[Cell, Branch] = {}
            for tip, (branch, tokens) in zip(tips, runs, strict=True):
                for token in tokens:
                    cells.append(tip := self.allocate_cell(token, tip))
                if tokens:
                    branch_by_new_tip[cells[-1]] = branch
            logits_by_tip = {}
            for batch in batched(cells, batch_size, strict=False):
                output_rows = [row for row, cell in enumerate(batch) if cell in branch_by_new_tip]
                self.evaluate(batch, output_rows)
                logits_by_tip.update({batch[row]: self.logits(row).copy() for row in output_rows})
            for cell, branch in branch_by_new_tip.items():
                branch.set_tip(cell, logits_by_tip[cell])

    def validate_tokens(self, tokens: Iterable[int]) -> list[int]:
        """Return `tokens` as a list, or raise InputError unless each is a token id of the vocabulary."""
        if not isinstance(tokens, Iterable):
            raise InputError("tokens must be a list of token ids")
        return [validate_integer("a token", token, 0, self._vocab_size - 1) for token in tokens]

    def allocate_cell(self, token: int, parent: Cell | None) -> Cell:
        """Return a new cell for `token` after `parent`. It must be evaluated no later than its children."""
        self._require_free_cells(1)
        cell = Cell(self._free_indices, token, parent)
        self._parents[cell.index] = -1 if parent is None else parent.index
        self._depths[cell.index] = cell.depth
        return cell

    def evaluate(
        self, cells: Sequence[Cell], output_rows: Sequence[int], poll: PollCallback = None
    ) -> Float32Array:
        """Evaluate the batch `cells`, and return the logits of `output_rows`, padded to whole panels.

        Parents must precede their children in `cells`, and `output_rows` must be ascending indices into it.
        `poll` is called after each layer, and may raise an exception to abort the pass.
        """
        with self.lock:
            self._logits_indices = []
            if len(self._logits) < len(output_rows):  # existing views keep the previous array alive
                row_count = max(len(output_rows), min(self.n_batch, INITIAL_LOGITS_ROWS))
                self._logits = self._transformer.allocate_logits(row_count)
            self._run_passes(cells, output_rows, self._logits, poll)
            index_by_row = {row: index for index, row in enumerate(output_rows)}
            self._logits_indices = [index_by_row.get(row) for row in range(len(cells))]
            return self._logits[: len(output_rows)]

    def evaluate_distributions(
        self,
        cells: Sequence[Cell],
        output_rows: Sequence[int],
        token_order: Int32Array,
        token_mask: Float32Array,
        poll: PollCallback = None,
    ) -> list[tuple[PackedProbabilities, float]]:
        """Evaluate the batch `cells` as `evaluate` does, and return the softmax of each of `output_rows`.

        Each result is the packed probabilities, permuted into `token_order`, and the total probability of
        the tokens for which `token_mask` is 1.
        """
        with self.lock, self._transformer:
            self._logits_indices = []
            logits = self._transformer.reserve_scratch_logits(len(output_rows))
            self._run_passes(cells, output_rows, logits, poll)
            return self._transformer.compute_softmax(logits, token_order, token_mask) if output_rows else []

    def _run_passes(
        self, cells: Sequence[Cell], output_rows: Sequence[int], logits: Float32Array, poll: PollCallback
    ) -> None:
        """Evaluate `cells` in passes of up to `n_ubatch` rows, and write `output_rows` to `logits`."""
        tokens = np.array([cell.token for cell in cells], np.int32)
        indices = np.array([cell.index for cell in cells], np.int32)
        pool = self._kv_cache, self._parents, self._depths
        for start in range(0, len(cells), self.n_ubatch):
            end = min(start + self.n_ubatch, len(cells))
            rows = np.array([row - start for row in output_rows if start <= row < end], np.int32)
            with self._transformer:
                self._transformer.run_pass(*pool, tokens[start:end], indices[start:end], rows, logits, poll)
            logits = logits[len(rows) :]
            self.passes += 1
        self.rows += len(cells)

    def _require_free_cells(self, cell_count: int) -> None:
        if cell_count > self.free_cells:
            raise PoolFullError(
                f"the KV pool is full: {cell_count} cells are needed and {self.free_cells} of {self.n_ctx} "
                "are free; release a branch or increase n_ctx"
            )


class Branch:
    """A token sequence in a context, and its next-token logits. Create one with `Context.branch` or `fork`.

    Every method that takes tokens raises InputError for an invalid token id, and PoolFullError if there are
    too few free cells. Using a branch after `release` raises EngineError.
    """

    def __init__(self, context: Context, n_batch: int) -> None:
        self.context = context
        self.n_batch = n_batch
        self._tip: Cell | None = None
        self._logits: Float32Array | None = None  # None after `reset`, until they are next read
        self._committed_cells: tuple[Cell, ...] = ()  # the repeat penalty applies to their tokens
        self._is_released = False

    @property
    def tip(self) -> Cell | None:
        """The cell of the last token, or None if the branch is empty."""
        if self._is_released:
            raise EngineError("the branch was released")
        return self._tip

    @property
    def processed_token_count(self) -> int:
        return 0 if self.tip is None else self.tip.depth + 1

    @property
    def tokens(self) -> list[int]:
        return [cell.token for cell in self._list_cells()]

    @property
    def logits(self) -> Float32Array:
        """The branch's read-only copy of the next-token logits. The first read after `reset` runs a pass."""
        with self.context.lock:
            if (tip := self.tip) is None:
                raise EngineError("the branch is empty, so it has no logits; prefill it first")
            if self._logits is None:
                self.context.evaluate([tip], [0])  # rewrites the cell with identical keys and values
                self._logits = self.context.logits(0).copy()
            self._logits.flags.writeable = False
            return self._logits

    def prefill(self, tokens: Iterable[int]) -> None:
        """Append `tokens`, in batches of `n_batch` rows. The repeat penalty does not apply to them."""
        self.context.extend_branches([(self, self.context.validate_tokens(tokens))], self.n_batch)

    def commit(self, token: int) -> None:
        """Append `token`, and apply the repeat penalty to it in later calls of `sample`."""
        with self.context.lock:
            self.prefill([token])
            assert self._tip is not None
            self._committed_cells += (self._tip,)

    def sample(
        self,
        temperature: float = 1.0,
        top_p: float = 1.0,
        repeat_penalty: float = 1.0,
        seed: int | None = None,
    ) -> int:
        """Return a next token chosen by nucleus sampling, without appending it.

        Args:
            temperature: Divides the logits. 0 selects the most probable token.
            top_p: The probability mass of the nucleus: above 0 and at most 1.
            repeat_penalty: Divides a committed token's logit if that is positive, or else multiplies it.
            seed: Makes the result reproducible.

        Raises:
            InputError: An argument is out of range.
            EngineError: The branch is empty.
        """
        committed_tokens = [cell.token for cell in self._committed_cells]
        return sample_token(self.logits, committed_tokens, temperature, top_p, repeat_penalty, seed)

    def fork(self) -> Self:
        """Return a new branch with the same tokens. It shares this branch's cells, and allocates none."""
        _ = self.tip  # raises if the branch was released
        return copy.copy(self)

    def reset(self, to: int = 0) -> None:
        """Truncate the branch to its first `to` tokens. Raise InputError if it has fewer."""
        with self.context.lock:
            cells = self._list_cells()
            if validate_integer("to", to, 0, len(cells)) < len(cells):
                self.set_tip(cells[to - 1] if to else None, None)
                self._committed_cells = tuple(cell for cell in self._committed_cells if cell.depth < to)

    def sync(self, tokens: Iterable[int]) -> None:
        """Replace the branch's tokens with `tokens`, evaluating only those after the common prefix.

        After a PoolFullError, the branch holds the common prefix.
        """
        new_tokens = self.context.validate_tokens(tokens)
        with self.context.lock:
            prefix_length = count_common_prefix(self.tokens, new_tokens)
            self.reset(to=prefix_length)
            self.prefill(new_tokens[prefix_length:])

    def release(self) -> None:
        """Free the cells that only this branch refers to, as garbage collection would."""
        with self.context.lock:
            self._tip, self._logits, self._committed_cells, self._is_released = None, None, (), True

    def set_tip(self, tip: Cell | None, logits: Float32Array | None) -> None:
        """Make the evaluated cell `tip` the branch's last. If `logits` is None, they are computed on read."""
        self._tip, self._logits = tip, logits

    def _list_cells(self) -> list[Cell]:
        """Return the branch's cells, from its first token to its tip."""
        cells, cell = [], self.tip
        while cell is not None:
            cells.append(cell)
            cell = cell.parent
        return cells[::-1]


def _pack_runs(runs: list[Run], capacity: int) -> list[list[Run]]:
    """Pack `runs` into bins of `capacity` tokens, by first-fit decreasing. A longer run gets its own bin."""
    bins: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: -len(run[1])):
        for packed_runs in bins:
            if sum(len(tokens) for _, tokens in [*packed_runs, run]) <= capacity:
                packed_runs.append(run)
                break
        else:
            bins.append([run])
    return bins


def count_common_prefix(first: list[int], second: list[int]) -> int:
    """Return the length of the longest common prefix of the token lists `first` and `second`."""
    min_length = min(len(first), len(second))
    if first[:min_length] == second[:min_length]:
        return min_length
    return next(i for i in range(min_length) if first[i] != second[i])
