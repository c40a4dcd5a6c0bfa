# The search tree for words whose canonical tokenizations are known in advance. A frontier node then counts
# only towards the words whose tokens pass through it, which bounds them far more tightly than their keys do.

# A *path* is one tokenization of a word, and a *step* is one token of a path, packed into an int32. The high
# bits hold the token's column. The low FREQUENCY_BITS hold -log2(f) * FREQUENCY_STEPS_PER_OCTAVE, where f is
# the word's relative frequency among all paths that start with the same tokens, up to and including this one.
cpdef enum:
    FREQUENCY_BITS = 8
    FREQUENCY_STEPS_PER_OCTAVE = 8

cdef enum:
    BLOCK_WORD_COUNT = 32

cdef struct WordBlock:  # consecutive candidate words of one table, with the same weight
    int table_index, start, end
    double weight
    float upper_bounds[BLOCK_WORD_COUNT]  # on the score that each word can still gain, which never rises
    float max_upper_bound  # lets a scan skip the block; infinite before the first scan

cdef struct PathExit:  # the frontier node at which a path leaves the tree
    int node, piece
    int depth  # the index of the step for `piece`, or the path's length if the path ends at `node`
    double mass  # 0 if the path ends at `node`, or if its next token is not a piece of `node`


cdef float RELATIVE_FREQUENCIES[1 << FREQUENCY_BITS]
RELATIVE_FREQUENCIES[:] = [
    2 ** (-<double>i / <int>FREQUENCY_STEPS_PER_OCTAVE) for i in range(1 << FREQUENCY_BITS)
]


cdef inline float decode_frequency(int32_t step) noexcept:
    return RELATIVE_FREQUENCIES[step & (1 << FREQUENCY_BITS) - 1]


@cython.final
cdef class TokenizationTable:
    """The canonical tokenizations (paths) of `words`. Each word's paths are sorted by their tokens.

    The paths of word w are `range(path_offsets[w], path_offsets[w + 1])`. The first step of path p is
    `steps[p]`, so a scan of first steps reads contiguous memory, and its other steps are
    `steps[tail_offsets[p] : tail_offsets[p + 1]]`. The optional `weights` holds a factor for each word.
    """

    cdef Trie words
    cdef const int32_t[::1] path_offsets, tail_offsets, steps
    cdef const float[::1] weights

    def __cinit__(
        self, Trie words not None, const int32_t[::1] path_offsets not None,
        const int32_t[::1] tail_offsets not None, const int32_t[::1] steps not None,
        const float[::1] weights=None,
    ):
        cdef Py_ssize_t path_count = tail_offsets.shape[0] - 1
        self.words, self.steps, self.weights = words, steps, weights
        self.path_offsets, self.tail_offsets = path_offsets, tail_offsets
        if not (path_offsets.shape[0] == words.key_count + 1 and is_ascending(path_offsets, 0, path_count)):
            raise ValueError(f"path_offsets must be {words.key_count + 1} values from 0 up to {path_count}")
        if not is_ascending(tail_offsets, path_count, steps.shape[0]):
            raise ValueError(f"tail_offsets must ascend from {path_count} to {steps.shape[0]}")
        if weights is not None and weights.shape[0] != words.key_count:
            raise ValueError(f"weights has {weights.shape[0]} entries; it must have {words.key_count}")

    def find_words_by_first_token(self, int column, bytes key not None, float min_frequency):
        """Return (word index, relative frequency) for each path whose first token has `column` and `key`.

        The frequency is relative to all paths that start with that token, and must exceed `min_frequency`.
        """
        cdef int word, path, start, end
        start, end = self.words.find_range(key)
        return [
            (word, decode_frequency(self.steps[path]))
            for word in range(start, end)
            for path in range(self.path_offsets[word], self.path_offsets[word + 1])
            if self.steps[path] >> FREQUENCY_BITS == column
            and decode_frequency(self.steps[path]) > min_frequency
        ]

    cdef inline float get_weight(self, int word) noexcept:
        return 1 if self.weights is None else self.weights[word]

    cdef inline int get_path_length(self, int path) noexcept:
        return 1 + self.tail_offsets[path + 1] - self.tail_offsets[path]

    cdef inline int32_t get_step(self, int path, int depth) noexcept:
        return self.steps[self.tail_offsets[path] + depth - 1 if depth else path]


cdef bint is_ascending(const int32_t[::1] values, Py_ssize_t first, Py_ssize_t last) noexcept:
    """Return whether `values` starts with `first`, ends with `last` and never decreases."""
    cdef Py_ssize_t i, count = values.shape[0]
    cdef bint has_decrease = False
    for i in range(count - 1):
        has_decrease |= values[i] > values[i + 1]
    return count and values[0] == first and values[count - 1] == last and not has_decrease


@cython.final
cdef class WordTree(Tree):
    """A `Tree` whose candidates are the words of `lexicons` and the words added from `tokenizations`."""

    cdef readonly tuple tokenizations
    cdef set excluded_words  # of (table index, word index)
    cdef WordBlock* blocks
    cdef int block_count, block_capacity

    def __cinit__(self, automaton, lexicons, tokenizations=()):
        self.tokenizations = tuple([<TokenizationTable?>table for table in tokenizations])
        self.excluded_words = set()
        if None in self.tokenizations:
            raise ValueError("tokenizations must not contain None")

    def __dealloc__(self):
        PyMem_Free(self.blocks)

    def add_matching_words(
        self, int table_index, WeightedAutomaton automaton not None, double weight, double min_weight
    ):
        """Add as candidates the words of table `table_index` that `automaton` gives at least `min_weight`.

        Each candidate's weight is its weight in `automaton` times `weight`.
        """
        cdef Span span = self.get_words(table_index).get_root_span()
        self.add_matching_subtree(table_index, automaton, span, 0, weight, min_weight)

    def add_words(self, int table_index, dict weights not None):
        """Add as candidates the words of table `table_index` in `weights`, a map from index to weight."""
        cdef int word, word_count
        for word, weight in weights.items():
            word_count = self.get_words(table_index).key_count
            if not 0 <= word < word_count:
                raise ValueError(f"weights has a word index that is out of range [0, {word_count})")
            self.add_blocks(table_index, Span(word, word + 1), weight)

    def exclude_word(self, bytes key not None):
        """Stop the tables' words with `key` from competing, so that no node is expanded for them."""
        for table_index in range(len(self.tokenizations)):
            for word in range(*self.get_words(table_index).find_range(key + b"\0")):
                self.excluded_words.add((table_index, word))

    cdef Trie get_words(self, int table_index):
        if not 0 <= table_index < len(self.tokenizations):
            raise ValueError(f"table_index={table_index} is out of range [0, {len(self.tokenizations)})")
        return (<TokenizationTable>self.tokenizations[table_index]).words

    cdef int add_matching_subtree(
        self, int table_index, WeightedAutomaton automaton, Span span, int depth, double weight,
        double min_weight,
    ) except -1:
        """Add as candidates the words of the subtree `span` at `depth` that reach `min_weight`."""
        cdef StateVector* vector = automaton.vectors[depth]
        cdef Trie words = self.get_words(table_index)
        cdef Span child_span
        cdef int byte
        if not vector.upper_bound or vector.upper_bound < min_weight:
            return 0
        if vector.lower_bound == vector.upper_bound or depth == MAX_KEY_BYTES:
            return self.add_blocks(table_index, span, weight * vector.lower_bound)
        while span.start < span.end:
            byte = words.get_byte(span.start, depth)
            child_span = words.pop_child_span(&span, depth, byte)
            if byte:
                automaton.consume_byte(depth, byte)
                self.add_matching_subtree(table_index, automaton, child_span, depth + 1, weight, min_weight)
            elif vector.word_weight and vector.word_weight >= min_weight:
                self.add_blocks(table_index, child_span, weight * vector.word_weight)
        return 0

    cdef int add_blocks(self, int table_index, Span span, double weight) except -1:
        """Append the words in `span` to `blocks` with `weight`, growing the array as needed."""
        cdef void* resized
        cdef WordBlock* block
        cdef int start
        for start in range(span.start, span.end, BLOCK_WORD_COUNT):
            if self.block_count == self.block_capacity:
                self.block_capacity = 2 * self.block_capacity + BLOCK_WORD_COUNT
                resized = PyMem_Realloc(self.blocks, self.block_capacity * sizeof(WordBlock))
                if not resized:
                    raise MemoryError
                self.blocks = <WordBlock*>resized
            block = &self.blocks[self.block_count]
            block.table_index = table_index
            block.start, block.end = start, min(start + BLOCK_WORD_COUNT, span.end)
            block.weight, block.max_upper_bound = weight, INFINITY
            self.block_count += 1
        return 0

    def get_frontier_mass(self, bytes key not None, int count=0):
        """Return the total mass of the frontier nodes that lead to `key`, and the `count` with most mass.

        For a word in a table, only the frontier nodes on its canonical tokenizations count.
        """
        cdef Span word_span
        cdef TokenizationTable table = self.find_table(key, &word_span)
        cdef double total = 0
        cdef int word
        if table is None:
            return super().get_frontier_mass(key, count)
        reset_top_k(&self.top_k, count, 0)
        for word in range(word_span.start, word_span.end):
            total += self.collect_word_frontier(table, word, 1)
        return total, self.list_top_k()

    def is_canonical_path(self, bytes key not None, int node):
        """Return whether `node` is a canonical tokenization of the word `key`, or no table has that word."""
        cdef Span word_span
        cdef TokenizationTable table = self.find_table(key, &word_span)
        cdef PathExit path_exit
        cdef int path
        if table is None:
            return True
        for path in range(table.path_offsets[word_span.start], table.path_offsets[word_span.end]):
            path_exit = self.find_exit(table, path)
            if path_exit.node == node and path_exit.depth == table.get_path_length(path):
                return True
        return False

    cdef TokenizationTable find_table(self, bytes key, Span* word_span):
        """Return the first table that contains `key`, and write its indices there to `word_span`.

        Return None if no table contains `key`, or if the tree has no root yet.
        """
        cdef TokenizationTable table
        for table in self.tokenizations if self.node_count else ():
            word_span.start, word_span.end = table.words.find_range(key + b"\0")
            if word_span.start < word_span.end:
                return table
        return None

    def find_competing_paths(self, double pruning_threshold, int count):
        """Extend `Tree.find_competing_paths` to the candidates that were added from the tables."""
        has_competitor = self.traverse_lexicons(pruning_threshold, count)
        return self.scan_blocks(False) or has_competitor, self.list_top_k()

    def estimate_completions(self, double min_score, int count):
        """Return the `count` paths that are expected to add most to a word's score, above `min_score`.

        The estimate takes the tokens beyond the frontier to follow the words' relative frequencies. A path is
        returned as (its expected mass, the node at which it leaves the tree, the columns of its remaining
        tokens, the expected mass after each of those tokens).
        """
        cdef TokenizationTable table
        cdef PathExit path_exit
        cdef int depth, path
        self.pruning_threshold, completions = min_score, []
        reset_top_k(&self.top_k, count, min_score)
        self.scan_blocks(True)
        for _, table_index, path in self.list_top_k():
            table = self.tokenizations[table_index]
            path_exit, columns, masses = self.find_exit(table, path), [], []
            mass = path_exit.mass * decode_frequency(table.get_step(path, path_exit.depth))
            for depth in range(path_exit.depth, table.get_path_length(path)):
                columns.append(table.get_step(path, depth) >> FREQUENCY_BITS)
                masses.append(mass / decode_frequency(table.get_step(path, depth)))
            completions.append((mass, path_exit.node, columns, masses))
        return completions

    cdef bint scan_blocks(self, bint select_completions) noexcept:
        """Update `top_k` from each candidate whose bound exceeds the pruning threshold; return if any does.

        The items are frontier nodes or, with `select_completions`, whole paths scored by their expected gain.
        """
        cdef WordBlock* block
        cdef TokenizationTable table
        cdef double threshold = self.pruning_threshold
        cdef float* upper_bound
        cdef float max_upper_bound
        cdef int i, word
        cdef bint has_competitor = False
        for i in range(self.block_count if self.node_count else 0):
            block = &self.blocks[i]
            if block.max_upper_bound <= threshold:
                continue
            max_upper_bound, table = 0, <TokenizationTable>self.tokenizations[block.table_index]
            if block.max_upper_bound == INFINITY:
                self.initialize_bounds(table, block)
            for word in range(block.start, block.end):
                upper_bound = &block.upper_bounds[word - block.start]
                if upper_bound[0] > threshold:
                    upper_bound[0] = self.scan_word(table, block, word, select_completions)
                    has_competitor |= upper_bound[0] > self.pruning_threshold
                    threshold = max(self.pruning_threshold, get_insertion_threshold(&self.top_k))
                max_upper_bound = max(max_upper_bound, upper_bound[0])
            block.max_upper_bound = max_upper_bound
        return has_competitor

    cdef inline void initialize_bounds(self, TokenizationTable table, WordBlock* block) noexcept:
        """Bound each word of `block` by the probability of its first tokens, which is loose but cheap."""
        cdef float total
        cdef int word, path
        cdef unsigned piece, piece_count = (<Trie>self.nodes[0].pieces).key_count
        for word in range(block.start, block.end):
            total = 0
            for path in range(table.path_offsets[word], table.path_offsets[word + 1]):
                piece = self.find_piece(0, table.steps[path] >> FREQUENCY_BITS)
                if piece < piece_count:
                    total += unpack_probability(self.nodes[0].probabilities[piece])
            block.upper_bounds[word - block.start] = total * table.get_weight(word) * block.weight

    cdef inline double scan_word(
        self, TokenizationTable table, WordBlock* block, int word, bint select_completions
    ) noexcept:
        """Return the upper bound on the score that `word` can still gain, and update `top_k` from `word`.

        The items are the word's frontier nodes or, with `select_completions`, its paths.
        """
        cdef double upper_bound, weight = block.weight * table.get_weight(word)
        if self.excluded_words and (block.table_index, word) in self.excluded_words:
            return 0
        if select_completions:
            return self.collect_completions(table, block.table_index, word, weight)
        upper_bound = weight * self.collect_word_frontier(table, word, 0)
        if upper_bound > self.pruning_threshold:
            self.collect_word_frontier(table, word, weight)
        return upper_bound

    cdef double collect_word_frontier(self, TokenizationTable table, int word, double weight) noexcept:
        """Return the total mass of the frontier nodes on the paths of `word`.

        Each one that may be expanded is submitted to `top_k`, with its mass times `weight` as its score.
        """
        cdef PathExit current, previous = PathExit(-1, -1, 0, 0)
        cdef double total = 0
        cdef int path
        for path in range(table.path_offsets[word], table.path_offsets[word + 1]):
            current = self.find_exit(table, path)
            # The paths are sorted, so those that share a frontier node are adjacent.
            if current.mass and (current.node != previous.node or current.piece != previous.piece):
                total, previous = total + current.mass, current
                if not self.nodes[current.node].is_at_max_depth:
                    insert_item(&self.top_k, ScoredItem(weight * current.mass, current.node, current.piece))
        return total

    cdef inline double collect_completions(
        self, TokenizationTable table, int table_index, int word, double weight
    ) noexcept:
        """Submit each path of `word` to `top_k` by its expected gain; return the bound on the total gain."""
        cdef PathExit path_exit
        cdef double max_gain, expected_gain, upper_bound = 0
        cdef int path
        for path in range(table.path_offsets[word], table.path_offsets[word + 1]):
            path_exit = self.find_exit(table, path)
            if path_exit.mass:
                max_gain = weight * path_exit.mass
                upper_bound += max_gain
                expected_gain = max_gain * decode_frequency(table.get_step(path, path_exit.depth))
                insert_item(&self.top_k, ScoredItem(expected_gain, table_index, path))
        return upper_bound

    cdef inline PathExit find_exit(self, TokenizationTable table, int path) noexcept:
        """Follow `path` of `table` from the root, and return the point at which it leaves the tree."""
        cdef int depth, piece, child, node = 0
        for depth in range(table.get_path_length(path)):
            piece = self.find_piece(node, table.get_step(path, depth) >> FREQUENCY_BITS)
            if not 0 <= piece < (<Trie>self.nodes[node].pieces).key_count:
                return PathExit(node, piece, depth, 0)
            child = self.find_child(node, piece)
            if not child:
                return PathExit(node, piece, depth, self.get_path_mass_unchecked(node, piece))
            node = child
        return PathExit(node, -1, table.get_path_length(path), 0)
