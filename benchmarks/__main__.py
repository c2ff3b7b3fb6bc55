"""Runs every benchmark, or the named ones, each in a process of its own."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

# Numba takes the host's features unless it is given others, whatever the CPU's name.
# With an empty list, LLVM uses the features that the named CPU has.
# The peers are held to the same instructions, as they would be on that CPU.
OTHER_CPUS = {
    "haswell": {
        "OPENCV_CPU_DISABLE": "AVX_VNNI,AVX512-SKX,AVX512-CLX",
        "OPENCV_IPP": "avx2",
        "FAISS_SIMD_LEVEL": "AVX2",
        "OPENBLAS_CORETYPE": "Haswell",
    },
    "generic": {
        "OPENCV_CPU_DISABLE": "SSE4.1,SSE4.2,POPCNT,FP16,AVX,AVX2,AVX_VNNI,AVX512-SKX,AVX512-CLX",
        "OPENCV_IPP": "disabled",
        "FAISS_SIMD_LEVEL": "NONE",
        "OPENBLAS_CORETYPE": "Prescott",
    },
}


def benchmark_names() -> list[str]:
    """The modules here that have a `main`. The others are what they share."""
    files = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return [file.stem for file in files if "\ndef main(" in file.read_text()]


def main() -> None:
    known = benchmark_names()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument(
        "--cpu",
        choices=OTHER_CPUS,
        help="compile the kernels for this CPU, and hold the peers to it",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are {', '.join(known)}")
    if arguments.cpu:
        os.environ.update(NUMBA_CPU_NAME=arguments.cpu, NUMBA_CPU_FEATURES="")
        os.environ.update(OTHER_CPUS[arguments.cpu])

    failed = []
    for name in arguments.names or known:
        print(f"\n# {name}", flush=True)
        started = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            failed.append(name)
        print(f"\n{name} took {time.monotonic() - started:.0f} s.", flush=True)
    if failed:
        sys.exit(f"These benchmarks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
