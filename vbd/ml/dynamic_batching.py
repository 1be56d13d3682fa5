"""Merging the concurrent calls of several threads into batches, as inference servers do."""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from vbd.ml.out_of_memory import MicroBatcher

Item = TypeVar("Item")
Result = TypeVar("Result")


class DynamicBatcher(Generic[Item, Result]):
    """Runs one batch at a time. The items that arrive meanwhile form the next one, so no caller waits for a timeout.

    `process_batch` returns a result for each item. A batch that runs out of memory is split into micro-batches.
    """

    def __init__(self, process_batch: Callable[[Sequence[Item]], list[Result]]) -> None:
        self.process_batch = process_batch
        self.micro_batcher = MicroBatcher()
        self._condition = threading.Condition()
        self._pending: dict[Future[Result], tuple[Hashable, Item]] = {}
        self._is_running = False

    def process_item(self, item: Item, key: Hashable, max_batch_size: int) -> Result:
        """Return the result of `item`, or raise the error of its batch. Only items of one `key` share a batch."""
        future: Future[Result] = Future()
        with self._condition:
            self._pending[future] = key, item
            self._condition.wait_for(lambda: future.done() or not self._is_running)
            if future.done():
                return future.result()
            others = [other for other, entry in self._pending.items() if entry[0] == key and other is not future]
            batch = {member: self._pending.pop(member)[1] for member in [future, *others[: max_batch_size - 1]]}
            self._is_running = True
        self._run_batch(batch)
        with self._condition:
            self._is_running = False
            self._condition.notify_all()
        return future.result()

    def _run_batch(self, batch: dict[Future[Result], Item]) -> None:
        items = list(batch.values())
        try:
            results = self.micro_batcher.run_in_micro_batches(
                len(items), lambda slices: [result for part in slices for result in self.process_batch(items[part])]
            )
        except BaseException as error:
            for future in batch:
                future.set_exception(error)
        else:
            for future, result in zip(batch, results, strict=True):
                future.set_result(result)
