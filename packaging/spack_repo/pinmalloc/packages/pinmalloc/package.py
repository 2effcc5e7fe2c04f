# Spack's recipes take their words from a star import, which the linters cannot follow.
# flake8: noqa: F403, F405
# mypy: ignore-errors
from pathlib import Path

from spack_repo.builtin.build_systems.autotools import AutotoolsPackage

from spack.package import *


class Pinmalloc(AutotoolsPackage):
    """A malloc that calls a handler before memory goes back to the kernel, for programs that
    pin memory: MPI libraries, RDMA and io_uring applications."""

    # pinmalloc has no public address yet, so this builds the clone that holds the recipe.
    git = Path(__file__).resolve().parents[5].as_uri()

    # The owner has not chosen a licence yet.
    license("UNKNOWN")

    version("main", branch="main")

    variant("verbs", default=True, description="The cache on RDMA devices")
    variant("fabric", default=True, description="The cache on libfabric")
    variant("uring", default=True, description="The cache on io_uring")
    variant("report", default=True, description="The command's reports on statistics and profiles")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    for tool in ("autoconf@2.69:", "automake@1.16:", "libtool", "m4", "pkgconfig"):
        depends_on(tool, type="build")

    depends_on("rdma-core@33:", when="+verbs")
    depends_on("libfabric@1.5:", when="+fabric")
    depends_on("liburing@2.2:", when="+uring")
    depends_on("jansson", when="+report")
    depends_on("elfutils", when="+report")

    requires("platform=linux", msg="pinmalloc runs on Linux only")
    conflicts("%gcc@:10", msg="pinmalloc needs GCC 11 or later")
    conflicts("%clang@:13", msg="pinmalloc needs Clang 14 or later")

    def configure_args(self) -> list:
        options = {"verbs": "verbs", "libfabric": "fabric", "liburing": "uring",
                   "jansson": "report", "libdw": "report"}
        return ["--without-check", "--without-ucx"] + [
            f"--with-{option}" if self.spec.satisfies(f"+{name}") else f"--without-{option}"
            for option, name in options.items()
        ]
