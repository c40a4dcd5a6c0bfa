"""A handle to one entry of a KV pool, which Python's reference counting frees."""

cimport cython


@cython.final
@cython.no_gc_clear
@cython.trashcan(True)  # deallocating a chain of thousands of cells must not overflow the C stack
cdef class Cell:
    """Owns the pool index of one token's keys and values, and keeps the token's ancestors alive.

    It pops its index from `free_indices`, and appends it again on deallocation. It is compiled because a
    Python `__del__` would discard a KeyboardInterrupt that was raised while it ran.
    """

    cdef readonly int index, token, depth
    cdef readonly Cell parent
    cdef list free_indices

    def __cinit__(self, list free_indices not None, int token, Cell parent):
        self.index = free_indices.pop()
        self.free_indices, self.token, self.parent = free_indices, token, parent
        self.depth = 0 if parent is None else parent.depth + 1

    def __dealloc__(self):
        if self.free_indices is not None:
            self.free_indices.append(self.index)
