"""Reads the b-trees of a SQLite file that SQLite itself rejects. It does not depend on the profile's schema.

The format is specified in https://www.sqlite.org/fileformat2.html. Only the cells that a page lists are read,
never its unallocated space, because that can hold deleted rows.
"""

import struct
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product

FILE_HEADER_BYTES = 100
_PAGE_SIZES = (4096, 512, 1024, 2048, 8192, 16384, 32768, 65536)  # SQLite's default is first, to win a tie
_RESERVED_SIZES = (0, 12)  # of the bytes that end each page; a build of SQLite may reserve some
_PROBED_PAGE_COUNT = 16
_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = _PAGE_TYPES = 2, 5, 10, 13
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # serial type -> size in bytes
_CONSTANTS = {0: None, 8: 0, 9: 1}  # serial type -> value
_PARSE_ERRORS = (IndexError, ValueError, struct.error)

type Record = tuple[int | str | None, ...]  # the first value is the rowid, if the table has one


@dataclass
class Tree:
    """A b-tree, or a subtree whose parent page is lost.

    Attributes:
        name: The table or index that the schema gives for the root page, if any.
        records: The records that could be decoded, in no particular order.
        is_complete: False if a page or record of the tree could not be read.
    """

    name: str | None
    records: list[Record] = field(default_factory=list)
    is_complete: bool = True


@dataclass
class _Page:
    records: list[Record] = field(default_factory=list)
    child_numbers: list[int] = field(default_factory=list)
    is_complete: bool = True


def read_trees(image: bytes) -> list[Tree]:
    """Return every b-tree and orphaned subtree in the database file `image`, except the schema's own."""
    # The header may be corrupt, so the page size is the one at which the most pages can be parsed.
    readers = (_PageReader(image, *sizes) for sizes in product(_PAGE_SIZES, _RESERVED_SIZES))
    reader = max(readers, key=_PageReader.count_complete_pages)
    pages = {number: page for number in reader.page_numbers if (page := reader.read_page(number))}
    reference_counts = Counter(number for page in pages.values() for number in page.child_numbers)

    def collect_tree(root_number: int, name: str | None) -> Tree:
        tree, stack = Tree(name), [root_number]
        while stack:
            number = stack.pop()
            # One of two references to a page is corrupt. Neither is followed, so the page is an orphan.
            if (number == root_number or reference_counts[number] == 1) and (page := pages.pop(number, None)):
                tree.records += page.records
                tree.is_complete &= page.is_complete
                stack += page.child_numbers
            else:
                tree.is_complete = False
        return tree

    names = {}
    for record in collect_tree(1, None).records:
        match record:
            case (_, str(), str(name), str(), int(root_number), _) if root_number in pages:
                names[root_number] = name
                reference_counts[root_number] += 1
    trees = [collect_tree(number, name) for number, name in names.items() if reference_counts[number] == 1]
    free_numbers = reader.find_free_pages()
    for number in sorted(pages.keys() - free_numbers, key=lambda number: reference_counts[number] == 1):
        if number in pages:  # roots come first, and remove their descendants
            trees.append(collect_tree(number, None))
    return trees


class _PageReader:
    """Parses the pages of the database file `image`, given its page size and each page's reserved size."""

    def __init__(self, image: bytes, page_size: int, reserved_size: int) -> None:
        self._image, self._page_size, self._usable_size = image, page_size, page_size - reserved_size
        self.page_numbers = range(1, -(-len(image) // page_size) + 1)

    def count_complete_pages(self) -> int:
        """Return how many of the first `_PROBED_PAGE_COUNT` pages are b-tree pages without an error."""
        pages = map(self.read_page, self.page_numbers[:_PROBED_PAGE_COUNT])
        return sum(page.is_complete for page in pages if page)

    def find_free_pages(self) -> set[int]:
        """Return the numbers of the freelist's leaf pages.

        Trunk pages are recognized by their content, because the header that locates the first may be lost.
        """
        free_numbers: set[int] = set()
        for data in map(self._get_page_data, self.page_numbers):
            next_number, leaf_count = _read_page_number(data, 0), int.from_bytes(data[4:8])
            if next_number < self.page_numbers.stop and leaf_count <= len(data) // 4 - 2:
                free_numbers.update(struct.unpack_from(f">{leaf_count}I", data, 8))
        return free_numbers

    def read_page(self, number: int) -> _Page | None:
        """Return all that can be read of the page `number`, or None if it has no valid b-tree header."""
        stored_data, start = self._get_page_data(number), FILE_HEADER_BYTES if number == 1 else 0
        data = stored_data.ljust(self._usable_size, b"\0")  # padding is never read as a part of a cell
        page_type, freeblock_offset, cell_count, content_offset, used_size = struct.unpack_from(
            ">BHHHB", data, start
        )
        content_offset = content_offset or 65536
        is_interior = page_type in (_INDEX_INTERIOR, _TABLE_INTERIOR)
        pointers_offset = start + (12 if is_interior else 8)
        if page_type not in _PAGE_TYPES or not pointers_offset + 2 * cell_count <= content_offset <= len(
            data
        ):
            return None
        page = _Page(child_numbers=[_read_page_number(data, start + 8)] if is_interior else [])
        for offset in set(struct.unpack_from(f">{cell_count}H", data, pointers_offset)):
            if offset >= content_offset:
                with suppress(*_PARSE_ERRORS):
                    used_size += self._read_cell(stored_data, offset, page_type, page)
        while content_offset <= freeblock_offset <= len(data) - 4:
            next_offset, size = struct.unpack_from(">HH", data, freeblock_offset)
            used_size += size
            freeblock_offset = next_offset if next_offset > freeblock_offset else 0
        # Fragments, cells and freeblocks fill the content area exactly, unless a cell is missing or corrupt.
        if used_size != len(data) - content_offset:
            page.child_numbers, page.is_complete = [], False
        return page

    def _get_page_data(self, number: int) -> bytes:
        """Return the usable bytes of the page `number`, or fewer if the file is truncated."""
        start = (number - 1) * self._page_size
        return self._image[start : start + self._usable_size]

    def _read_cell(self, data: bytes, start: int, page_type: int, page: _Page) -> int:
        """Add the child and record of the cell at `data[start:]` to `page`, and return the cell's size."""
        offset = start
        if page_type in (_INDEX_INTERIOR, _TABLE_INTERIOR):
            page.child_numbers.append(_read_page_number(data, offset))
            offset += 4
        if page_type == _TABLE_INTERIOR:
            return _read_varint(data, offset)[1] - start
        payload_size, offset = _read_varint(data, offset)
        if payload_size > len(self._image):
            raise ValueError("the payload is larger than the file")
        prefix: Record = ()
        if page_type == _TABLE_LEAF:
            rowid, offset = _read_varint(data, offset)
            prefix = (rowid,)
        local_size = self._compute_local_size(payload_size, page_type)
        payload = data[offset : offset + local_size]
        offset += local_size
        if local_size < payload_size:
            payload += self._read_overflow(_read_page_number(data, offset), payload_size - local_size)
            offset += 4
        try:
            page.records.append(prefix + _decode_record(payload))
        except _PARSE_ERRORS:
            page.is_complete = False
        return max(4, offset - start)

    def _compute_local_size(self, payload_size: int, page_type: int) -> int:
        """Return how many of a payload's `payload_size` bytes are in its cell, and not on overflow pages."""
        usable_size = self._usable_size
        max_size = usable_size - 35 if page_type == _TABLE_LEAF else (usable_size - 12) * 64 // 255 - 23
        if payload_size <= max_size:
            return payload_size
        min_size = (usable_size - 12) * 32 // 255 - 23
        size = min_size + (payload_size - min_size) % (usable_size - 4)
        return size if size <= max_size else min_size

    def _read_overflow(self, number: int, size: int) -> bytes:
        """Return up to `size` bytes from the chain of overflow pages that starts at the page `number`."""
        content = bytearray()
        while len(content) < size and number in self.page_numbers:
            data = self._get_page_data(number)
            content += data[4:]
            number = _read_page_number(data, 0)
        return bytes(content[:size])


def _read_page_number(data: bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 4])


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the variable-length integer at `data[offset:]`, and the offset of the byte after it."""
    if (byte := data[offset]) < 0x80:
        return byte, offset + 1
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    return value << 8 | data[offset + 8], offset + 9


def _decode_record(payload: bytes) -> Record:
    """Return the values in `payload`. Raise ValueError unless it is exactly a record of text and integers."""
    header_size, header_offset = _read_varint(payload, 0)
    values: list[int | str | None] = []
    offset = header_size
    while header_offset < header_size:
        serial_type, header_offset = _read_varint(payload, header_offset)
        if serial_type >= 13 and serial_type % 2:
            size = (serial_type - 13) // 2
            values.append(payload[offset : offset + size].decode())
        elif size := _INTEGER_SIZES.get(serial_type, 0):
            values.append(int.from_bytes(payload[offset : offset + size], signed=True))
        elif serial_type in _CONSTANTS:
            values.append(_CONSTANTS[serial_type])
        else:
            raise ValueError("the value is a float or a blob")
        offset += size
    if offset != len(payload):
        raise ValueError("the values do not fill the payload")
    return tuple(values)
