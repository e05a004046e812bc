"""Where work on many images or slides runs: this machine's cores, or a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

from histolens.errors import InputError
from histolens.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")
_SECONDS_TO_WAIT_FOR_DASK = 30

_scheduler: ContextVar[str | None] = ContextVar("scheduler", default=None)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Send the work to this Dask scheduler, which is contacted only when there is work."""
    token = _scheduler.set(address)
    try:
        yield
    finally:
        _scheduler.reset(token)


def map_work(
    work: Callable[[Item], Result], items: Sequence[Item], task: str, processes: bool = False
) -> Iterator[Result]:
    """Yield each item's result in order, with only a few waiting in memory.

    Work may be done twice, if a worker dies. Local `processes` take a second to start, and pay
    where the work holds Python's lock.
    """
    with ExitStack() as stack:
        executor, width = _executor(stack, processes)
        yield from track(_in_order(executor, work, items, 2 * width), task, len(items))


def map_checked(
    work: Callable[[Item], Result],
    files: Sequence[Item],
    task: str,
    at_once: int = 1,
    processes: bool = False,
) -> Iterator[Result]:
    """The same for files, handed out `at_once`. If any are faulty, one error names them all."""
    chunks = [files[start : start + at_once] for start in range(0, len(files), at_once)]
    failures: list[str] = []
    for outcomes in map_work(partial(_attempt, work), chunks, task, processes):
        for outcome in outcomes:
            if isinstance(outcome, InputError):
                failures.append(str(outcome))
            elif not failures:
                yield outcome
    if failures:
        count = f"{len(failures)} of {len(files)} files cannot be used. Mend or remove them:"
        raise InputError("\n  ".join([count, *failures]))


def _attempt(work: Callable[[Item], Result], chunk: Sequence[Item]) -> list[Result | InputError]:
    outcomes: list[Result | InputError] = []
    for item in chunk:
        try:
            outcomes.append(work(item))
        except InputError as error:
            outcomes.append(error)
    return outcomes


def _in_order(
    executor: Executor, work: Callable[[Item], Result], items: Sequence[Item], ahead: int
) -> Iterator[Result]:
    waiting: deque[Future[Result]] = deque()
    for item in items:
        waiting.append(executor.submit(work, item))
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _executor(stack: ExitStack, processes: bool) -> tuple[Executor, int]:
    if address := _scheduler.get():
        return _dask_executor(stack, address)
    from loky import cpu_count, get_reusable_executor

    cores = cpu_count()
    if processes and cores > 1:
        return get_reusable_executor(cores, env={"OMP_NUM_THREADS": "1"}), cores
    return stack.enter_context(ThreadPoolExecutor(cores)), cores


def _dask_executor(stack: ExitStack, address: str) -> tuple[Executor, int]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("compute.dask needs Dask. Install histolens with `[dask]`.") from None
    try:
        client = Client(address, timeout=_SECONDS_TO_WAIT_FOR_DASK, set_as_default=False)
        stack.enter_context(client).wait_for_workers(1, _SECONDS_TO_WAIT_FOR_DASK)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler with a worker answers at {address}. Check compute.dask."
        ) from error
    return client.get_executor(pure=False), sum(client.nthreads().values())
