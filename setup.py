"""Builds attach/_walk, the C helper: a program, which setuptools has no declarative way to make."""

import os
from glob import glob

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

FLAGS = ["-std=gnu11", "-O2", "-flto", "-g0", "-D_GNU_SOURCE", "-fstack-protector-strong"]


class BuildHelper(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split("."))

    def build_extension(self, ext: Extension) -> None:
        objects = self.compiler.compile(ext.sources, output_dir=self.build_temp, extra_postargs=FLAGS)
        program = self.get_ext_fullpath(ext.name)
        os.makedirs(os.path.dirname(program), exist_ok=True)
        self.compiler.link_executable(objects, program, extra_postargs=[*FLAGS, "-s"])

    def run(self) -> None:
        self.libraries = self.library_dirs = []  # it does not link to Python
        super().run()


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    # Optional: without a compiler the install succeeds, and the Python engine announces itself.
    ext_modules=[Extension("attach._walk", sorted(glob("attach/walk/*.c")), optional=True)],
    cmdclass={"build_ext": BuildHelper, "bdist_wheel": WheelForAnyPython},
)
