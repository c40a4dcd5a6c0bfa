"""The bookkeeping of a branch-and-bound search for the most probable words: its tree and its upper bounds.

A *node* is a path of tokens that the language model has evaluated. Its *key* is the sort key of the text that
it spells, and its *mass* is its probability. A *piece* is a token that can follow a node. A *frontier node*
is a (parent node, piece) pair that has not been expanded into a node. A word can still gain at most the mass
of the frontier nodes that lead to it, times its weight: that is the upper bound that the search prunes by.

There are tens of thousands of frontier nodes, so they are never enumerated. Each node's pieces are sorted by
key, and `Tree` finds those that lead to a word by following the word's bytes with one cursor for each node.
`WordTree` finds them from the word's known tokens instead.
"""

from operator import itemgetter

import numpy as np

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.ref cimport PyObject
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcmp, memcpy, memset, strcmp, strlen

from probability cimport unpack_probability

include "top_k.pxi"
include "trie.pxi"
include "automaton.pxi"
include "node.pxi"

cdef enum:
    MAX_LEXICON_COUNT = 4
    NO_BYTE = 256

cdef struct Frame:  # the state of the depth-first traversal at one key prefix
    int cursor_count
    Cursor cursors[MAX_NODE_COUNT]
    Span word_spans[MAX_LEXICON_COUNT]  # for each lexicon, the words that start with the prefix


cdef class Tree:
    """A search tree that bounds each word by the frontier nodes whose keys are prefixes of the word's key.

    `lexicons` is a list of (trie, weight), or None if every key is a word. A word's weight is its weight in
    `automaton` times the greatest weight of a lexicon that contains it.
    """

    cdef WeightedAutomaton automaton
    cdef list lexicons
    cdef list references  # keeps alive the objects that `nodes` point into
    cdef bint is_open_vocabulary
    cdef double lexicon_weights[MAX_LEXICON_COUNT]
    cdef Node nodes[MAX_NODE_COUNT]
    cdef int node_count
    cdef double pruning_threshold
    cdef TopK top_k

    def __cinit__(self, WeightedAutomaton automaton not None, lexicons, *_):
        self.automaton, self.references = automaton, []
        self.is_open_vocabulary = lexicons is None
        self.lexicons = [<Trie?>trie for trie, _ in lexicons or ()]
        if len(self.lexicons) > MAX_LEXICON_COUNT or None in self.lexicons:
            raise ValueError(f"lexicons must hold at most {<int>MAX_LEXICON_COUNT} tries, none of them None")
        for i in range(len(self.lexicons)):
            self.lexicon_weights[i] = lexicons[i][1]

    def add_node(
        self, int parent, int piece, bytes key not None, Trie pieces not None, columns,
        bytes usable_flags not None, const uint16_t[::1] probabilities not None,
        double continuation_probability, bint is_at_max_depth,
    ):
        """Expand the frontier node (`parent`, `piece`), and return its mass. The first call adds the root.

        Nodes are indexed in the order added. `key` is the parent's key followed by the piece's. `pieces` can
        follow the new node, and each has an entry in `columns` (a range or an array), `usable_flags` and
        `probabilities`, whose sum is at most `continuation_probability`. The children of a node that
        `is_at_max_depth` count towards upper bounds, but are never selected for expansion.
        """
        cdef const int32_t[::1] column_array
        cdef Node* node = &self.nodes[self.node_count]
        if self.node_count == MAX_NODE_COUNT:
            raise ValueError(f"the tree is full: it holds at most {<int>MAX_NODE_COUNT} nodes")
        if key and not self.node_count:
            raise ValueError(f"key has {len(key)} bytes; it must be empty for the root")
        if not pieces.key_count == len(columns) == len(usable_flags) == probabilities.shape[0]:
            raise ValueError(f"columns, usable_flags and probabilities must have {pieces.key_count} entries")
        node.mass = self.get_path_mass(parent, piece) if self.node_count else 1
        self.references.append((key, pieces, columns, usable_flags, probabilities))
        node.key, node.key_length, node.piece, node.is_at_max_depth = key, len(key), piece, is_at_max_depth
        node.pieces, node.usable_flags = <PyObject*>pieces, usable_flags
        node.continuation_probability = continuation_probability
        node.probabilities = &probabilities[0] if pieces.key_count else NULL
        if isinstance(columns, range):
            node.first_column = columns.start
        elif pieces.key_count:
            column_array = columns
            node.columns = &column_array[0]
        if self.node_count:
            node.next_sibling = self.nodes[parent].first_child
            self.nodes[parent].first_child = self.node_count
            self.nodes[parent].child_filter |= <uint64_t>1 << (piece & 63)
        self.node_count += 1
        return node.mass

    cpdef double get_path_mass(self, int node, int piece) except -1:
        """Return the probability of the token path of `node` followed by `piece`."""
        if not (0 <= node < self.node_count and 0 <= piece < (<Trie>self.nodes[node].pieces).key_count):
            raise ValueError(f"node={node}, piece={piece} is out of range in a {self.node_count}-node tree")
        return self.get_path_mass_unchecked(node, piece)

    def get_frontier_mass(self, bytes key not None, int count=0):
        """Return the total mass of the frontier nodes that lead to `key`, and the `count` with most mass.

        Each frontier node is returned as (mass, parent node, piece).
        """
        cdef double total = 0
        cdef Cursor cursor
        cdef Span ending_span
        cdef int node, depth
        reset_top_k(&self.top_k, count, 0)
        for node in range(self.node_count):
            if self.nodes[node].key_length <= len(key) and self.is_prefix_of(node, key):
                cursor = self.create_cursor(node)
                for depth in range(self.nodes[node].key_length, len(key) + 1):
                    ending_span = self.pop_pieces(&cursor, depth, 0)
                    total += self.collect_frontier(node, ending_span, 1)
                    if depth == len(key) or not key[depth] or cursor.span.start == cursor.span.end:
                        break
                    self.advance_cursor(&cursor, depth, key[depth])
        return total, self.list_top_k()

    def get_prefix_mass(self, bytes key not None):
        """Return the total mass of the known token paths whose keys start with `key`."""
        cdef double total = 0
        cdef Cursor cursor
        cdef int node, depth
        if 0 in key:
            return 0.0
        for node in range(self.node_count):
            if (node == 0 or self.nodes[node].key_length < len(key)) and self.is_prefix_of(node, key):
                cursor = self.create_cursor(node)
                for depth in range(self.nodes[node].key_length, len(key)):
                    self.advance_cursor(&cursor, depth, key[depth])
                total += (
                    self.nodes[node].mass * sum_probabilities(self.nodes[node].probabilities, cursor.span)
                )
        return total

    def get_matching_mass(self, WeightedAutomaton automaton not None):
        """Return the sum of mass times weight over the known token paths that `automaton` accepts.

        A path is counted once, at its shortest prefix that reaches PREFIX_STATE.
        """
        cdef double total = 0
        cdef int node, depth
        for node in range(self.node_count):
            if self.nodes[node].key_length >= MAX_KEY_BYTES:
                continue
            for depth in range(self.nodes[node].key_length):
                automaton.consume_byte(depth, self.nodes[node].key[depth])
            depth = self.nodes[node].key_length
            if node == 0 or not automaton.vectors[depth].lower_bound:  # otherwise an ancestor counted it
                total += self.nodes[node].mass * self.sum_matches(automaton, self.create_cursor(node), depth)
        return total

    cdef double sum_matches(self, WeightedAutomaton automaton, Cursor cursor, int depth) noexcept:
        """Return the sum of probability times weight over the pieces of `cursor` that `automaton` accepts."""
        cdef Node* node = &self.nodes[cursor.node]
        cdef double total = 0
        cdef Span child_span
        cdef int byte
        if automaton.vectors[depth].lower_bound:
            return automaton.vectors[depth].lower_bound * sum_probabilities(node.probabilities, cursor.span)
        while cursor.span.start < cursor.span.end and automaton.vectors[depth].upper_bound and (
            depth < MAX_KEY_BYTES
        ):
            byte = (<Trie>node.pieces).get_byte(cursor.span.start, depth - node.key_length)
            child_span = self.pop_pieces(&cursor, depth, byte)
            if byte:
                automaton.consume_byte(depth, byte)
                total += self.sum_matches(automaton, Cursor(cursor.node, child_span), depth + 1)
        return total

    def find_competing_paths(self, double pruning_threshold, int count):
        """Return whether any word is competing, and the `count` best frontier nodes that lead to one.

        A word is *competing* if its weight times its frontier mass exceeds `pruning_threshold`. A frontier
        node is returned as (its mass times the greatest weight of such a word, parent node, piece).
        """
        return self.traverse_lexicons(pruning_threshold, count), self.list_top_k()

    cdef bint traverse_lexicons(self, double pruning_threshold, int count) noexcept:
        """Fill `top_k` with `count` frontier nodes of competing words, and return whether there is one."""
        cdef Frame frame
        cdef int i
        self.pruning_threshold, frame.cursor_count = pruning_threshold, 0
        reset_top_k(&self.top_k, count, 0)
        for i in range(len(self.lexicons)):
            frame.word_spans[i] = (<Trie>self.lexicons[i]).get_root_span()
        return self.visit_prefix(&frame, 0, 0) > 0

    cdef double visit_prefix(self, Frame* frame, int depth, double ancestor_mass) noexcept:
        """Return the greatest weight of a competing word with the current prefix, or 0, and update `top_k`.

        The prefix is the first `depth` bytes of the automaton's key. `ancestor_mass` is the mass of the
        frontier nodes whose keys are proper prefixes of it.
        """
        cdef Span ending_spans[MAX_NODE_COUNT]  # for each cursor, the pieces that end at `depth`
        cdef StateVector* vector = self.automaton.vectors[depth]
        cdef double weight, best_weight = 0
        cdef int i
        for i in range(self.node_count):
            if self.nodes[i].key_length == depth and self.is_prefix_of(i, self.automaton.key):
                frame.cursors[frame.cursor_count] = self.create_cursor(i)
                frame.cursor_count += 1
        for i in range(frame.cursor_count):
            ending_spans[i] = self.pop_pieces(&frame.cursors[i], depth, 0)
            ancestor_mass += self.collect_frontier(frame.cursors[i].node, ending_spans[i], 0)
        if self.is_open_vocabulary:  # every extension is a word, so some word attains the upper bound
            weight = vector.upper_bound
        else:
            weight = vector.word_weight * self.get_word_lexicon_weight(frame, depth)
            weight = max(weight, vector.lower_bound * self.get_max_lexicon_weight(frame))
        if weight * ancestor_mass > self.pruning_threshold:
            best_weight = weight
        if depth < MAX_KEY_BYTES:
            best_weight = self.visit_children(frame, depth, ancestor_mass, best_weight)
        if best_weight:
            for i in range(frame.cursor_count):
                self.collect_frontier(frame.cursors[i].node, ending_spans[i], best_weight)
        return best_weight

    cdef double visit_children(
        self, Frame* frame, int depth, double ancestor_mass, double best_weight
    ) noexcept:
        """Visit each one-byte extension of the prefix that cannot be pruned; return the new `best_weight`.

        The pruning tests run in ascending order of cost.
        """
        cdef Frame child
        cdef Cursor* cursor
        cdef double child_mass, weight, descendant_mass = 0
        cdef double max_weight = (
            self.automaton.vectors[depth].upper_bound * self.get_max_lexicon_weight(frame)
        )
        cdef int i, byte = 0
        for i in range(frame.cursor_count):
            descendant_mass += self.compute_mass_bound(&frame.cursors[i], depth)
        while self.can_change_result(max_weight, ancestor_mass, descendant_mass, best_weight):
            # A word that no piece leads to can compete only through `ancestor_mass`.
            byte = self.find_next_byte(
                frame, depth, byte, self.can_change_result(max_weight, ancestor_mass, 0, best_weight)
            )
            if byte == NO_BYTE:
                break
            child_mass, child.cursor_count = 0, 0
            for i in range(frame.cursor_count):
                cursor = &child.cursors[child.cursor_count]
                cursor[0] = Cursor(frame.cursors[i].node, self.pop_pieces(&frame.cursors[i], depth, byte))
                if cursor.span.start < cursor.span.end:
                    child_mass += self.compute_mass_bound(cursor, depth + 1)
                    child.cursor_count += 1
            if not self.can_change_result(max_weight, ancestor_mass, child_mass, best_weight):
                continue
            for i in range(len(self.lexicons)):
                child.word_spans[i] = (<Trie>self.lexicons[i]).pop_child_span(
                    &frame.word_spans[i], depth, byte
                )
            weight = self.get_max_lexicon_weight(&child)
            if not weight:
                continue
            weight *= self.automaton.consume_byte(depth, byte).upper_bound
            if self.can_change_result(weight, ancestor_mass, child_mass, best_weight):
                best_weight = max(best_weight, self.visit_prefix(&child, depth + 1, ancestor_mass))
        return best_weight

    cdef inline bint can_change_result(
        self, double max_weight, double ancestor_mass, double descendant_mass, double best_weight
    ) noexcept:
        """Return whether a subtree of words of at most `max_weight` can raise `best_weight` or alter `top_k`.

        `ancestor_mass` and `descendant_mass` bound the frontier mass above the subtree and inside it.
        """
        cdef double insertion_threshold = get_insertion_threshold(&self.top_k)
        if max_weight * (ancestor_mass + descendant_mass) <= max(self.pruning_threshold, insertion_threshold):
            return False
        return max_weight > best_weight or max_weight * descendant_mass > insertion_threshold

    cdef double compute_mass_bound(self, Cursor* cursor, int depth) noexcept:
        """Return an upper bound on the total mass of the pieces of `cursor`, which is at `depth`."""
        cdef Node* node = &self.nodes[cursor.node]
        if node.key_length == depth:
            return node.mass * node.continuation_probability
        return node.mass * sum_probabilities(node.probabilities, cursor.span)

    cdef int find_next_byte(self, Frame* frame, int depth, int previous_byte, bint use_lexicons) noexcept:
        """Return the smallest byte above `previous_byte` that a piece of `frame` has at `depth`, or NO_BYTE.

        If `use_lexicons` is true and the vocabulary is closed, search the frame's words instead.
        """
        cdef int i, offset, byte = NO_BYTE
        cdef Span* span
        cdef Trie trie
        use_lexicons &= not self.is_open_vocabulary
        for i in range(len(self.lexicons) if use_lexicons else frame.cursor_count):
            if use_lexicons:
                trie, span, offset = <Trie>self.lexicons[i], &frame.word_spans[i], depth
            else:
                trie, span = <Trie>self.nodes[frame.cursors[i].node].pieces, &frame.cursors[i].span
                offset = depth - self.nodes[frame.cursors[i].node].key_length
            span.start = trie.bisect_right(span.start, span.end, offset, previous_byte)
            if span.start < span.end:
                byte = min(byte, trie.get_byte(span.start, offset))
        return byte

    cdef double get_max_lexicon_weight(self, Frame* frame) noexcept:
        """Return the greatest weight of a lexicon with a word in `frame`, or 1 for an open vocabulary."""
        cdef double weight = self.is_open_vocabulary
        cdef int i
        for i in range(len(self.lexicons)):
            if frame.word_spans[i].start < frame.word_spans[i].end:
                weight = max(weight, self.lexicon_weights[i])
        return weight

    cdef double get_word_lexicon_weight(self, Frame* frame, int depth) noexcept:
        """Return the greatest weight of a lexicon with a word in `frame` that ends at `depth`, or 0."""
        cdef double weight = 0
        cdef Span* span
        cdef int i
        for i in range(len(self.lexicons)):
            span = &frame.word_spans[i]
            if span.start < span.end and not (<Trie>self.lexicons[i]).get_byte(span.start, depth):
                weight = max(weight, self.lexicon_weights[i])
        return weight

    cdef inline bint is_prefix_of(self, int node, const uint8_t* key) noexcept:
        """Return whether the key of `node` is a prefix of `key`, which must be at least as long."""
        return memcmp(self.nodes[node].key, key, self.nodes[node].key_length) == 0

    cdef inline Cursor create_cursor(self, int node) noexcept:
        return Cursor(node, (<Trie>self.nodes[node].pieces).get_root_span())

    cdef inline Span pop_pieces(self, Cursor* cursor, int depth, int byte) noexcept:
        """Return the pieces of `cursor` that put `byte` at `depth` of the word, and move `cursor` past them.

        A `byte` of 0 selects the pieces that end at `depth`.
        """
        cdef Node* node = &self.nodes[cursor.node]
        return (<Trie>node.pieces).pop_child_span(&cursor.span, depth - node.key_length, byte)

    cdef inline void advance_cursor(self, Cursor* cursor, int depth, int byte) noexcept:
        """Restrict `cursor` to the pieces that put `byte` at `depth` of the word."""
        cdef Span span = self.pop_pieces(cursor, depth, byte)
        cursor.span = span

    cdef double collect_frontier(self, int parent, Span span, double weight) noexcept:
        """Return the total mass of the frontier nodes among the pieces of `parent` in `span`.

        Each one that may be expanded is submitted to `top_k`, with its mass times `weight` as its score.
        """
        cdef Node* node = &self.nodes[parent]
        cdef double mass, total = 0
        cdef int piece
        for piece in range(span.start, span.end):
            if node.usable_flags[piece] and not self.find_child(parent, piece):
                mass = self.get_path_mass_unchecked(parent, piece)
                total += mass
                if not node.is_at_max_depth:
                    insert_item(&self.top_k, ScoredItem(mass * weight, parent, piece))
        return total

    cdef inline double get_path_mass_unchecked(self, int node, int piece) noexcept:
        return self.nodes[node].mass * unpack_probability(self.nodes[node].probabilities[piece])

    cdef inline int find_child(self, int parent, int piece) noexcept:
        """Return the node that (`parent`, `piece`) was expanded into, or 0 if it has not been expanded."""
        cdef int child = (
            self.nodes[parent].first_child if self.nodes[parent].child_filter >> (piece & 63) & 1 else 0
        )
        while child and self.nodes[child].piece != piece:
            child = self.nodes[child].next_sibling
        return child

    cdef inline int find_piece(self, int node, int column) noexcept:
        """Return the index of the piece of `node` that has `column`. It is out of range if there is none."""
        cdef int piece
        if not self.nodes[node].columns:
            return column - self.nodes[node].first_column
        for piece in range((<Trie>self.nodes[node].pieces).key_count):
            if self.nodes[node].columns[piece] == column:
                return piece
        return -1

    cdef list list_top_k(self):
        return [(item.score, item.group, item.index) for item in self.top_k.items[: self.top_k.count]]


include "word_tree.pxi"
