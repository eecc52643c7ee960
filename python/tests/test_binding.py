"""Holds the package's constants and prototypes to the headers."""

import ctypes
import re
from pathlib import Path

import goshmem
from goshmem import _constants, _errors, _prototypes

HEADERS = "".join((Path(__file__).parents[2] / "include" / name).read_text() for name in ("shmem.h", "shmemx.h"))
MACROS = dict(re.findall(r"^#define SHMEMX?_(\w+) (.*?)(?: */\*.*)?$", HEADERS, re.MULTILINE))

C_TYPES = {
    "void": None,
    "int": ctypes.c_int,
    "shmemx_type_t": ctypes.c_int,
    "shmemx_op_t": ctypes.c_int,
    "unsigned": ctypes.c_uint,
    "short": ctypes.c_short,
    "unsigned short": ctypes.c_ushort,
    "long": ctypes.c_long,
    "size_t": ctypes.c_size_t,
    "int32_t": ctypes.c_int32,
    "uint32_t": ctypes.c_uint32,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "shmem_team_t": ctypes.c_void_p,
    "shmemx_request_t": ctypes.c_void_p,
    "shmemx_stream_t": ctypes.c_void_p,
}


def value_of(macro):
    return 0 if "NO_HANDLE" in macro else int(re.search(r"(-?\d+)\)*$", macro)[1])


def test_constants_are_the_headers():
    ours = {name: value for name, value in vars(_constants).items() if name.isupper()}
    assert ours == {name: value_of(MACROS[name]) for name in ours}
    assert {name for name in MACROS if name.startswith(("TYPE_", "OP_", "ERR_"))} <= ours.keys()


def test_every_error_code_has_its_exception():
    assert set(_errors.BY_CODE) == {value_of(macro) for name, macro in MACROS.items() if name.startswith("ERR_")}
    assert len(set(_errors.BY_CODE.values())) == len(_errors.BY_CODE)
    assert all(issubclass(error, goshmem.Error) and issubclass(error, RuntimeError) for error in _errors.BY_CODE.values())


def test_prototypes_are_the_headers():
    pattern = r"^(?:SHMEM_NORETURN_ )?([\w ]+?) (\*?)(shmemx?_\w+)\((.*)\);$"
    declared = {name: (result, star, parameters) for result, star, name, parameters in re.findall(pattern, HEADERS, re.MULTILINE)}
    for name, prototype in _prototypes.all_prototypes().items():
        result, star, parameters = declared[name]
        expected = [_prototypes.ADDRESS if star else C_TYPES[result]]
        for parameter in parameters.split(", ") if parameters != "void" else []:
            expected.append(ctypes.c_void_p if "*" in parameter else C_TYPES[parameter.rsplit(" ", 1)[0]])
        assert list(prototype) == expected, name
