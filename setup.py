"""Builds the C library and the command into the Python package. That takes Go and a C compiler."""

import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from setuptools import Command, Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py


def go_build(result: Path, *arguments: str) -> None:
    if not shutil.which("go"):
        raise SystemExit("building hipdnn-go needs Go on the PATH; go.mod names the version")
    subprocess.run(["go", "build", "-o", result.resolve(), *arguments], cwd=Path(__file__).parent, check=True)


class BuildPackage(build_py):
    def run(self) -> None:
        super().run()
        library = Path(self.build_lib, "hipdnn_go", "libhipdnn_go.so")
        go_build(
            library, "-buildmode=c-shared", "-ldflags=-s -extldflags=-Wl,-soname,libhipdnn_go.so", "./capi/library"
        )
        library.with_suffix(".h").unlink()


class BuildCommand(Command):
    build_dir = ""

    def initialize_options(self) -> None:
        pass

    def finalize_options(self) -> None:
        self.build_dir = self.get_finalized_command("build").build_scripts

    def get_source_files(self) -> list[str]:
        return []

    def run(self) -> None:
        go_build(Path(self.build_dir, "hipdnnc"), "-ldflags=-s", "./cmd/hipdnnc")


class Native(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", sysconfig.get_platform().replace("-", "_")


with tempfile.TemporaryDirectory() as scratch:  # so that a clone stays clean
    setup(
        distclass=Native,
        scripts=["hipdnnc"],
        cmdclass={"build_py": BuildPackage, "build_scripts": BuildCommand, "bdist_wheel": WheelForAnyPython},
        options={"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch}},
    )
