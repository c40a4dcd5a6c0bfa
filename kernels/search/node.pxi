# The nodes of the search tree, and the cursors that select their pieces by key.

cdef enum:
    MAX_NODE_COUNT = 300

cdef struct Node:
    const uint8_t* key
    int key_length
    double mass
    double continuation_probability  # an upper bound on the sum of `probabilities`
    PyObject* pieces  # the Trie of the pieces that can follow this node
    int first_column  # if `columns` is NULL, the pieces have consecutive columns from this one
    const int32_t* columns  # indexed by piece, like the next two arrays
    const uint8_t* usable_flags
    const uint16_t* probabilities  # packed as probability.pxd describes
    bint is_at_max_depth  # its children may not be expanded
    int piece  # its index among its parent's pieces
    int first_child, next_sibling  # 0 for none, since the root is never a child
    uint64_t child_filter  # a Bloom filter: bit `piece % 64` is set for each expanded child

cdef struct Cursor:  # the pieces of `node` that are consistent with the key traversed so far
    int node
    Span span


cdef double sum_probabilities(const uint16_t* probabilities, Span span) noexcept:
    """Return the sum of the packed `probabilities` at the indices in `span`."""
    cdef float partial_sums[16]  # independent accumulators, so that the compiler can vectorise the loop
    cdef double total = 0
    cdef int i, j, block_count = (span.end - span.start) // 16
    probabilities += span.start
    if block_count:
        for j in range(16):
            partial_sums[j] = 0
        for i in range(block_count):
            for j in range(16):
                partial_sums[j] += unpack_probability(probabilities[i * 16 + j])
        for j in range(16):
            total += partial_sums[j]
    for i in range(block_count * 16, span.end - span.start):
        total += unpack_probability(probabilities[i])
    return total


def decode_probability(uint16_t packed):
    """Return the probability that `packed`, a 16-bit entry of a next-token distribution, encodes."""
    return unpack_probability(packed)
