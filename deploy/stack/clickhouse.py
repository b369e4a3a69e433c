"""Runs ClickHouse's embedded engine, chDB, as a server: clickhouse.py LIBRARY ARGUMENT..."""

import ctypes
import sys


def main(library_path: str, arguments: list[str]) -> None:
    library = ctypes.CDLL(library_path)
    library.chdb_query_cmdline.restype = ctypes.c_void_p
    library.chdb_result_error.argtypes = [ctypes.c_void_p]
    library.chdb_result_error.restype = ctypes.c_char_p
    argv = [argument.encode() for argument in ["clickhouse", *arguments]]
    result = library.chdb_query_cmdline(len(argv), (ctypes.c_char_p * len(argv))(*argv))
    error = library.chdb_result_error(result) if result else None
    sys.exit(error.decode() if error else "ClickHouse stopped")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
