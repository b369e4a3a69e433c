"""Runs ClickHouse's embedded engine, chDB, as a server: clickhouse.py LIBRARY ARGUMENT..."""

import ctypes
import os
import signal
import sys
import time

PR_SET_PDEATHSIG = 1


def serve(library_path: str, arguments: list[str]) -> None:
    library = ctypes.CDLL(library_path)
    library.chdb_query_cmdline.restype = ctypes.c_void_p
    library.chdb_result_error.argtypes = [ctypes.c_void_p]
    library.chdb_result_error.restype = ctypes.c_char_p
    argv = [argument.encode() for argument in ["clickhouse", *arguments]]
    result = library.chdb_query_cmdline(len(argv), (ctypes.c_char_p * len(argv))(*argv))
    error = library.chdb_result_error(result) if result else None
    sys.exit(error.decode() if error else "ClickHouse stopped")


def main(library_path: str, arguments: list[str]) -> None:
    # Unlike the server, the engine can die of what a client does, such as a failed sign-in.
    while child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        print(f"the engine ended with status {status}; starting it again", flush=True)
        time.sleep(0.2)
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    serve(library_path, arguments)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
