"""The search's use of memory. What it finds is tested with whole cohorts, under `datasets`."""

import tracemalloc

import numpy as np
import pytest

from cxrgate.imaging import copies


def descriptors(count):
    return np.random.default_rng(count).normal(size=(count, 2, 32)).astype(np.float32)


def peak_bytes(work, *arguments):
    tracemalloc.start()
    work(*arguments)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("but_for_itself", [False, True])
def test_blocks_give_the_neighbours_that_the_whole_matrix_does(but_for_itself):
    theirs = descriptors(5000)
    # Equals in two blocks, of which the first is the answer.
    theirs[4990] = theirs[10]
    selves = np.arange(0, 5000, 10)
    ours = theirs[selves]
    likeness = np.abs(ours[:, 1] @ theirs[:, 1].T) + ours[:, 0] @ theirs[:, 0].T
    if but_for_itself:
        likeness[np.arange(len(ours)), selves] = -np.inf
    nearest = copies._nearest(ours, theirs, selves if but_for_itself else None)
    assert nearest.tolist() == likeness.argmax(axis=1).tolist()


def test_a_block_does_not_grow_with_the_films_searched():
    theirs = descriptors(40_000)
    peak = peak_bytes(copies._nearest, descriptors(copies.FILMS_PER_STEP), theirs)
    # Beside the blocks, it holds one transposed copy of the descriptors.
    assert peak - theirs.nbytes < 4 * copies.BLOCK_BYTES


def test_a_step_takes_no_more_than_is_set_aside_for_it():
    side, count = copies.SIGNATURE_SIZE, copies.FILMS_PER_STEP
    stack = np.random.default_rng(0).integers(256, size=(count, side, side), dtype=np.uint8)
    films = copies.Signatures(stack, np.arange(count))
    # Each film is its own copy, so every pair reaches the last and largest level.
    assert peak_bytes(copies.find_copies, films, films) < copies.STEP_BYTES
