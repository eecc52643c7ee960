"""Adds what make builds to the Python package. pyproject.toml has the rest, and packaging/python.mk the targets."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

# setuptools would take build/lib, which is make's.
STAGE = Path("build/wheel")


def release() -> str:
    (found,) = re.findall(r'Release *= "(.*)"', Path("impl/version/version.go").read_text())
    return str(found)


def make(*arguments: str) -> str:
    for tool in ("make", os.environ.get("GO", "go"), os.environ.get("CC", "gcc").split()[0]):
        if not shutil.which(tool):
            raise SystemExit(f"goshmem: cannot find {tool}. A build from source needs Go, gcc and make in PATH; a wheel needs none.")
    result = subprocess.run(["make", "--silent", "--no-print-directory", *arguments], stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        raise SystemExit(f"{result.stdout}goshmem: make has failed. Its message is above.")
    return result.stdout.strip()


class BuildWithPrefix(build_py):
    def run(self) -> None:
        if self.editable_mode:  # the checkout's link leads to the build
            make("wheel-contents")
            return
        package = Path(self.build_lib, "goshmem")
        shutil.rmtree(package, ignore_errors=True)  # an earlier build may have had other files
        super().run()
        make("wheel-prefix", f"WHEEL_PREFIX={package / 'prefix'}")


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True  # so that the package is installed among the platform's libraries


class PlatformWheel(bdist_wheel):
    """Holds machine code, but none for a particular Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", make("print-wheel-platform")


STAGE.mkdir(parents=True, exist_ok=True)
setup(
    version=release(),
    distclass=BinaryDistribution,
    cmdclass={"build_py": BuildWithPrefix, "bdist_wheel": PlatformWheel},
    options={"build": {"build_base": str(STAGE)}, "egg_info": {"egg_base": str(STAGE)}},
)
