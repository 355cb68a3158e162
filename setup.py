"""Builds what setuptools cannot declare: the C helper, three plain shared libraries, and the parsed label sources."""

import os
import shutil
import sys
from glob import glob
from importlib import import_module
from types import ModuleType

from setuptools import Extension, find_packages, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError

FLAGS = ["-std=gnu11", "-O2", "-flto", "-g0", "-D_GNU_SOURCE", "-fstack-protector-strong", "-Iattach/c"]
PARSED_SOURCES = "stillframe.attach.labels._parsed"
NO_COMPILER = (
    "stillframe samples with a C program, which could not be built. Install a C compiler and the C library's headers "
    "(Debian: `apt-get install gcc libc6-dev`; Alpine: `apk add gcc musl-dev linux-headers`), "
    "or install a wheel that `ci/build-wheel` has made on another machine."
)


def sources(*rooms: str) -> list[str]:
    return sorted(path for room in rooms for path in glob(f"attach/c/{room}/**/*.c", recursive=True))


def save_parsed_sources(path: str) -> None:
    sys.modules["stillframe"] = package = ModuleType("stillframe")
    package.__path__ = [os.getcwd()]
    import_module("stillframe.attach.labels.built_in").save(path)


class BuildHelper(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        *folders, name = fullname.split(".")
        return os.path.join(*folders, name + {"_walk": "", "_parsed": ".json"}.get(name, ".so"))

    def build_extension(self, ext: Extension) -> None:
        flags, path = [*FLAGS, *ext.extra_compile_args], self.get_ext_fullpath(ext.name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if ext.name == PARSED_SOURCES:
            save_parsed_sources(path)
            return
        try:
            objects = self.compiler.compile(ext.sources, f"{self.build_temp}/{ext.name}", extra_postargs=flags)
            self.compiler.link_executable(objects, path, extra_postargs=[*flags, *ext.extra_link_args, "-s", "-lm"])
        except (CCompilerError, ExecError) as error:
            raise SystemExit(f"error: {error}\n{NO_COMPILER}") from None

    def run(self) -> None:
        self.libraries = self.library_dirs = []  # it does not link to Python
        super().run()


class WheelForAnyPython(bdist_wheel):
    def run(self) -> None:
        # setuptools would pack whatever an earlier build left there, including modules that have since moved.
        shutil.rmtree(self.get_finalized_command("build").build_lib, ignore_errors=True)
        super().run()

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    packages=["stillframe", *(f"stillframe.{name}" for name in find_packages(include=["attach*", "sampler*"]))],
    ext_modules=[
        Extension("stillframe.attach._walk", sources("walk", "kernel", "helper")),
        Extension(
            "stillframe.attach._probe",
            sources("walk", "probe"),
            extra_compile_args=["-fPIC", "-fvisibility=hidden", "-U_FORTIFY_SOURCE"],
            extra_link_args=["-shared", "-pthread", "-ldl", "-Wl,-z,now,-z,separate-code,--hash-style=both"],
        ),
        Extension(
            "stillframe.attach._unwinder",
            ["attach/c/walk/base.c", *sources("walk/unwind", "unwinder")],
            extra_compile_args=["-fPIC", "-fvisibility=hidden"],
            extra_link_args=["-shared"],
        ),
        Extension(
            "stillframe.attach._holders",
            ["attach/c/walk/base.c", *sources("holders")],
            extra_compile_args=["-fPIC", "-fvisibility=hidden"],
            extra_link_args=["-shared"],
        ),
        Extension(PARSED_SOURCES, []),
    ],
    cmdclass={"build_ext": BuildHelper, "bdist_wheel": WheelForAnyPython},
)
