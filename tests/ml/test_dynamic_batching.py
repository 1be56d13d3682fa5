import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from vbd.ml.dynamic_batching import DynamicBatcher


@pytest.mark.parametrize("seed", range(3))
def test_each_caller_gets_its_result_from_a_batch_of_its_key_that_fits_in_memory(seed):
    items = np.random.default_rng(seed).permutation(60).tolist()
    batches = []

    def square_items(batch):
        time.sleep(0.003)
        if len(batch) > 3:
            raise torch.OutOfMemoryError
        batches.append(batch)
        return [item**2 for item in batch]

    batcher = DynamicBatcher(square_items)
    with ThreadPoolExecutor(16) as executor:
        results = list(executor.map(lambda item: batcher.process_item(item, item % 2, 6), items))
    assert results == [item**2 for item in items]
    assert {len({item % 2 for item in batch}) for batch in batches} == {1}
    assert max(map(len, batches)) > 1


def test_error_reaches_the_callers_of_its_batch_only():
    def invert_items(batch):
        time.sleep(0.003)
        return [1 / item for item in batch]

    batcher = DynamicBatcher(invert_items)
    with ThreadPoolExecutor(8) as executor:
        futures = [executor.submit(batcher.process_item, item, item, 8) for item in (2, 0) * 4]
    assert [future.result() for future in futures[::2]] == [0.5] * 4
    assert {type(future.exception()) for future in futures[1::2]} == {ZeroDivisionError}
