"""`compile`: fills the kernels' cache ahead of the first start."""

import argparse
import os

from feature_matching_ros.support.errors import InputError

_MOST_PROCESSES = 4  # each compiler takes about half a gigabyte


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        type=int,
        choices=range(1, _MOST_PROCESSES + 1),
        default=min(len(os.sched_getaffinity(0)), _MOST_PROCESSES),
        help="how many processes compile at once (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    import multiprocessing
    import signal
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

    from tqdm import tqdm

    from feature_matching_ros.nodes.warm_ups import WARM_UPS
    from feature_matching_ros.support.kernel_cache import cache_root

    # Ctrl-C then ends each worker at once and in silence, even in the middle of LLVM.
    die_on_interrupt = signal.signal, (signal.SIGINT, signal.SIG_DFL)
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(arguments.jobs, context, *die_on_interrupt) as pool:
        jobs = [pool.submit(warm_up) for warm_up in WARM_UPS]
        for job in tqdm(as_completed(jobs), "compiling", len(jobs), disable=None):
            if isinstance(job.exception(), BrokenExecutor):
                raise InputError("a compiler was killed, perhaps for lack of memory: try --jobs 1")
            job.result()
    print(f"The kernels are compiled, in {cache_root()}")
