# Top-k selection: a bounded array of the highest-scoring items, kept sorted by insertion.

cdef enum:
    MAX_TOP_K_COUNT = 128

# `group` and `index` identify an item: (parent node, piece) for a frontier node, (table, path) for a
# tokenization, and (0, word index) for a word.
cdef struct ScoredItem:
    double score
    int group, index

cdef struct TopK:
    ScoredItem items[MAX_TOP_K_COUNT]  # in descending order of score
    int count, capacity
    double min_score


cdef inline void reset_top_k(TopK* top_k, int capacity, double min_score) noexcept:
    """Empty `top_k`, and set it to keep at most `capacity` items that score more than `min_score`."""
    top_k.count, top_k.capacity, top_k.min_score = 0, max(0, min(capacity, <int>MAX_TOP_K_COUNT)), min_score


cdef inline double get_insertion_threshold(TopK* top_k) noexcept:
    """Return the score that an item must exceed to enter `top_k`."""
    return top_k.items[top_k.count - 1].score if 0 < top_k.count == top_k.capacity else top_k.min_score


cdef inline void insert_item(TopK* top_k, ScoredItem item) noexcept:
    """Insert `item` into `top_k` if its score is high enough. A duplicate keeps the higher of its scores."""
    cdef int i = 0
    if not (top_k.capacity and item.score > get_insertion_threshold(top_k)):
        return
    while i < top_k.count and (top_k.items[i].group != item.group or top_k.items[i].index != item.index):
        i += 1
    if i == top_k.count:
        top_k.count = min(top_k.count + 1, top_k.capacity)
        i = top_k.count - 1
    elif top_k.items[i].score >= item.score:
        return
    while i and top_k.items[i - 1].score < item.score:
        top_k.items[i] = top_k.items[i - 1]
        i -= 1
    top_k.items[i] = item
