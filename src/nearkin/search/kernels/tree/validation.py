"""Check the stored indices of a loaded tree, which the other kernels follow blindly."""

from nearkin.search.kernels.jit import kernel
from nearkin.search.kernels.select.row_filter import row_at
from nearkin.search.kernels.simd.byte_math import BLOCK
from nearkin.search.kernels.simd.spans import Span, prefetch, spans
from nearkin.search.kernels.tree.kdtree import Tree


@kernel
def blocks_fit(tree: Tree, first: int, last: int) -> bool:
    """Whether the blocks of cells first to last name their distinct rows, and then only zeros."""
    index, wrong = spans(tree), 0
    for number in range(first, last):
        cell, words, lane = index.cells[number], index.block_words, 0
        blocks = index.blocks + cell.block * words
        for position in range(cell.start, cell.start + cell.size):
            if index.rows[position] >= 0:
                if lane % BLOCK == 0:
                    prefetch(blocks + (lane // BLOCK + 4) * words)
                wrong |= blocks[lane // BLOCK * words + lane % BLOCK] ^ position
                lane += 1
        wrong |= (lane ^ cell.distinct) | (index.rows[cell.start] < 0)
        for spare in range(lane, (lane + BLOCK - 1) // BLOCK * BLOCK):
            wrong |= blocks[spare // BLOCK * words + spare % BLOCK]
    return wrong == 0


@kernel
def is_permutation(rows: Span, count: int, seen: Span) -> bool:
    """Whether `rows` has each number below `count`. `seen` comes as a zero bit for each."""
    numbers, marks, repeated = spans(rows), spans(seen), 0
    for position in range(count):
        row = row_at(numbers, position)
        if row >= count:
            return False
        repeated |= marks[row >> 6] >> (row & 63)
        marks[row >> 6] |= 1 << (row & 63)
    return repeated & 1 == 0
