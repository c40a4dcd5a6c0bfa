# A weighted finite-state automaton over the max-product (Viterbi) semiring, run on a key one byte at a time.
# It keeps a state vector for each prefix of the key, so a depth-first traversal of a trie can backtrack.

cdef enum:
    MAX_KEY_BYTES = 160
    MAX_INDEXED_LABEL = 128  # the arcs of a greater code point are found by linear search

cpdef enum:  # the states that every automaton has
    START_STATE = 0
    WORD_END_STATE = 1  # accepts the key if the key ends here
    PREFIX_STATE = 2  # accepts the key with any suffix

cpdef enum:  # the arc labels that are not code points
    EPSILON = -1
    ANY_LETTER = -2
    REPEATED_LETTER = -3  # matches a letter that equals the previous letter

cdef struct Arc:
    int label, source, target
    float weight
    float min_target_weight  # a path that reaches `target` with less is pruned

cdef struct StateVector:  # the automaton's configuration after a prefix of the key
    float* weights  # for each state, the weight of the best path to it
    int last_letter  # the prefix's last code point
    float word_weight  # the weight of the prefix as a complete key
    float lower_bound  # on the weight of every key that extends the prefix
    float upper_bound


cdef inline bint is_optional_letter(int letter) noexcept:
    """Return whether `letter` need not be typed: an apostrophe, hyphen, space or combining diacritic."""
    return letter in (ord("'"), ord("-"), ord(" ")) or 0x300 <= letter < 0x370


@cython.final
cdef class WeightedAutomaton:
    """An acceptor that weights a key by the maximum product of arc weights over its accepting paths.

    Each of `arcs` is (label, source, target, weight), with a weight from 0 to 1. EPSILON arcs are applied
    once after each letter, in the order given. A path is pruned when its weight falls below the entry of
    `min_state_weights` for the state that it has reached, or below the attribute `min_weight`, which may be
    raised between keys.
    """

    cdef Arc* arcs  # sorted by label, and terminated by a sentinel
    cdef int arc_offsets[MAX_INDEXED_LABEL - REPEATED_LETTER + 1]  # the first arc with at least each label
    cdef float* weights  # [MAX_KEY_BYTES + 1, state_count]
    cdef int state_count
    cdef public float min_weight
    cdef uint8_t key[MAX_KEY_BYTES + 1]  # the bytes consumed so far
    cdef StateVector vector_storage[MAX_KEY_BYTES + 1]
    cdef StateVector* vectors[MAX_KEY_BYTES + 1]  # by depth in bytes: after the last complete code point

    def __cinit__(self, list arcs not None, list min_state_weights not None):
        cdef Arc arc
        cdef int depth, label, arc_index = 0, state_count = len(min_state_weights)
        if state_count <= PREFIX_STATE:
            raise ValueError(f"min_state_weights has {state_count} entries; it must have at least 3")
        self.state_count = state_count
        self.arcs = <Arc*>PyMem_Malloc((len(arcs) + 1) * sizeof(Arc))
        self.weights = <float*>PyMem_Malloc((MAX_KEY_BYTES + 1) * sizeof(float) * state_count)
        if not (self.arcs and self.weights):
            raise MemoryError
        for arc.label, arc.source, arc.target, arc.weight in sorted(arcs, key=itemgetter(0)):
            if not (0 <= arc.source < state_count and 0 <= arc.target < state_count and 0 <= arc.weight <= 1):
                raise ValueError(
                    f"arc (source={arc.source}, target={arc.target}, weight={arc.weight}) is out of range: "
                    f"states must be in [0, {state_count}) and weights in [0, 1]"
                )
            arc.min_target_weight = min_state_weights[arc.target]
            self.arcs[arc_index] = arc
            arc_index += 1
        self.arcs[arc_index].label, arc_index = INT_MAX, 0
        for label in range(REPEATED_LETTER, MAX_INDEXED_LABEL + 1):
            while self.arcs[arc_index].label < label:
                arc_index += 1
            self.arc_offsets[label - REPEATED_LETTER] = arc_index
        for depth in range(MAX_KEY_BYTES + 1):
            self.vector_storage[depth].weights = self.weights + <size_t>depth * state_count
        memset(self.weights, 0, state_count * sizeof(float))
        self.vector_storage[0].upper_bound = self.weights[<int>START_STATE] = 1
        self.vectors[0] = self.finalize_vector(&self.vector_storage[0])

    def __dealloc__(self):
        PyMem_Free(self.arcs)
        PyMem_Free(self.weights)

    def compute_weight(self, bytes key not None):
        """Return the weight of the best path that accepts the UTF-8 `key`, or 0 if there is none."""
        cdef int depth
        for depth in range(min(len(key), <Py_ssize_t>MAX_KEY_BYTES)):
            if not self.consume_byte(depth, key[depth]).upper_bound:
                return 0.0
        if len(key) <= MAX_KEY_BYTES:
            return self.vectors[len(key)].word_weight
        return self.vectors[<int>MAX_KEY_BYTES].lower_bound

    cdef StateVector* consume_byte(self, int depth, uint8_t byte) noexcept:
        """Append `byte` to the first `depth` bytes of the current key, and return the new state vector."""
        cdef StateVector* previous = self.vectors[depth]
        cdef int letter, i, lead_index = depth
        self.key[depth], self.vectors[depth + 1] = byte, previous
        if previous.lower_bound < previous.upper_bound:  # otherwise no suffix can change the weight
            while lead_index and self.key[lead_index] & 0xC0 == 0x80:
                lead_index -= 1
            letter = self.key[lead_index]
            # Decode the UTF-8 sequence if `byte` completes it.
            if depth - lead_index == (letter >= 0xC0) + (letter >= 0xE0) + (letter >= 0xF0):
                if depth > lead_index:
                    letter &= 0x3F >> (depth - lead_index)
                for i in range(lead_index + 1, depth + 1):
                    letter = letter << 6 | self.key[i] & 0x3F
                self.vectors[depth + 1] = self.consume_letter(
                    previous, letter, &self.vector_storage[depth + 1]
                )
        return self.vectors[depth + 1]

    cdef StateVector* consume_letter(self, StateVector* previous, int letter, StateVector* result) noexcept:
        """Write to `result` the state vector that follows `previous` on the code point `letter`."""
        result.last_letter = letter
        if is_optional_letter(letter):
            memcpy(result.weights, previous.weights, self.state_count * sizeof(float))
            result.upper_bound = previous.upper_bound
        else:
            memset(result.weights, 0, self.state_count * sizeof(float))
            result.upper_bound = result.weights[<int>PREFIX_STATE] = previous.lower_bound
            self.apply_arcs(ANY_LETTER, previous, result)
            if letter == previous.last_letter:
                self.apply_arcs(REPEATED_LETTER, previous, result)
        self.apply_arcs(letter, previous, result)
        return self.finalize_vector(result)

    cdef inline StateVector* finalize_vector(self, StateVector* vector) noexcept:
        """Apply the EPSILON arcs to `vector`, set its lower bound and word weight, and return it."""
        if vector.upper_bound:
            self.apply_arcs(EPSILON, vector, vector)
        vector.lower_bound = vector.weights[<int>PREFIX_STATE]
        vector.word_weight = max(vector.lower_bound, vector.weights[<int>WORD_END_STATE])
        return vector

    cdef inline void apply_arcs(self, int label, StateVector* previous, StateVector* result) noexcept:
        """Propagate the weights of `previous` into `result` along every arc with `label`."""
        cdef float weight, upper_bound = result.upper_bound, min_weight = self.min_weight
        cdef Arc* arc = self.arcs + self.arc_offsets[min(label, <int>MAX_INDEXED_LABEL) - REPEATED_LETTER]
        while arc.label < label:
            arc += 1
        while arc.label == label:
            weight = previous.weights[arc.source] * arc.weight
            weight = weight if weight >= max(min_weight, arc.min_target_weight) else 0
            result.weights[arc.target] = max(result.weights[arc.target], weight)
            upper_bound = max(upper_bound, weight)
            arc += 1
        result.upper_bound = upper_bound

    def find_top_k(
        self, Trie words not None, const double[::1] cumulative_frequencies not None, int count,
        double min_score=0,
    ):
        """Return (score, index) for the `count` best `words` that score more than `min_score`, best first.

        A word's score is its weight times its frequency. `cumulative_frequencies[i]` is the total frequency
        of the words before index i, so the array has one more entry than `words`.
        """
        cdef TopK top_k
        if cumulative_frequencies.shape[0] != words.key_count + 1:
            raise ValueError(
                f"cumulative_frequencies has {cumulative_frequencies.shape[0]} entries; "
                f"it must have len(words) + 1 = {words.key_count + 1}"
            )
        reset_top_k(&top_k, count, min_score)
        self.collect_words(words, &cumulative_frequencies[0], words.get_root_span(), 0, &top_k)
        return [(top_k.items[i].score, top_k.items[i].index) for i in range(top_k.count)]

    cdef void collect_words(
        self, Trie words, const double* cumulative, Span span, int depth, TopK* top_k
    ) noexcept:
        """Insert into `top_k` the best `words` of the subtree `span` at `depth`, by branch and bound.

        A subtree's upper bound is the automaton's upper bound times its total frequency, from `cumulative`.
        """
        cdef StateVector* vector = self.vectors[depth]
        cdef Span child_span
        cdef double frequency
        cdef int byte, i
        while span.start < span.end and depth < MAX_KEY_BYTES:
            byte = words.get_byte(span.start, depth)
            child_span = words.pop_child_span(&span, depth, byte)
            frequency = cumulative[child_span.end] - cumulative[child_span.start]
            if not byte:
                for i in range(child_span.start, child_span.end):
                    insert_item(
                        top_k, ScoredItem(vector.word_weight * (cumulative[i + 1] - cumulative[i]), 0, i)
                    )
            elif vector.upper_bound * frequency > get_insertion_threshold(top_k):  # the cheaper test first
                if self.consume_byte(depth, byte).upper_bound * frequency > get_insertion_threshold(top_k):
                    self.collect_words(words, cumulative, child_span, depth + 1, top_k)
