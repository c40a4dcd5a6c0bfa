# An implicit trie over sorted byte strings: the keys with a common prefix form one span of indices.

cdef struct Span:  # a half-open range of indices
    int start
    int end


@cython.final
cdef class Trie:
    """A read-only trie over `buffer`, which holds null-terminated keys in ascending order."""

    cdef const uint8_t[::1] buffer
    cdef int32_t[::1] offsets  # of each key in `buffer`
    cdef int key_count
    cdef int first_byte_ends[256]  # for each byte, the end index of the keys that start with it

    def __cinit__(self, const uint8_t[::1] buffer not None):
        cdef Py_ssize_t offset, i
        if buffer.shape[0] >> 31:
            raise ValueError(f"buffer has {buffer.shape[0]} bytes; it must have fewer than 2 ** 31")
        if buffer.shape[0] and buffer[buffer.shape[0] - 1]:
            raise ValueError("buffer must end with a null byte")
        self.buffer = buffer
        for offset in range(buffer.shape[0]):
            self.key_count += buffer[offset] == 0
        self.offsets = np.zeros(self.key_count + 1, np.int32)
        for i in range(self.key_count):
            self.offsets[i + 1] = self.offsets[i] + <int32_t>strlen(self.get_key(i)) + 1
            if i and strcmp(self.get_key(i - 1), self.get_key(i)) > 0:
                raise ValueError(f"buffer must be sorted, but key {i} is less than key {i - 1}")
            self.first_byte_ends[self.get_byte(i, 0)] = i + 1
        for i in range(1, 256):
            self.first_byte_ends[i] = max(self.first_byte_ends[i], self.first_byte_ends[i - 1])

    def __len__(self):
        return self.key_count

    def find_range(self, bytes prefix not None):
        """Return the (start, end) indices of the keys that start with `prefix`.

        For an exact match, end `prefix` with a null byte.
        """
        cdef Span child_span, span = self.get_root_span()
        cdef Py_ssize_t depth
        for depth in range(len(prefix)):
            if depth and not prefix[depth - 1]:
                return span.start, span.start
            child_span = self.pop_child_span(&span, depth, prefix[depth])
            span = child_span
        return span.start, span.end

    cdef inline Span get_root_span(self) noexcept:
        return Span(0, self.key_count)

    cdef inline const char* get_key(self, Py_ssize_t index) noexcept:
        return <const char*>&self.buffer[self.offsets[index]]

    cdef inline int get_byte(self, Py_ssize_t index, Py_ssize_t depth) noexcept:
        return self.buffer[self.offsets[index] + depth]

    cdef inline int bisect_right(self, int start, int end, Py_ssize_t depth, int byte) noexcept:
        """Return the first index in [start, end) whose key has more than `byte` at `depth`, or else `end`."""
        cdef int middle
        if start == end or self.get_byte(start, depth) > byte:
            return start
        if depth == 0:
            return min(self.first_byte_ends[byte], end)
        while start < end:
            middle = (start + end) >> 1
            if self.get_byte(middle, depth) > byte:
                end = middle
            else:
                start = middle + 1
        return start

    cdef inline Span pop_child_span(self, Span* span, Py_ssize_t depth, int byte) noexcept:
        """Return the keys of `span` that have `byte` at `depth`, and advance `span.start` past them.

        The keys in `span` must share their first `depth` bytes, none of them null.
        """
        cdef int start = self.bisect_right(span.start, span.end, depth, byte - 1)
        span.start = self.bisect_right(start, span.end, depth, byte)
        return Span(start, span.start)
