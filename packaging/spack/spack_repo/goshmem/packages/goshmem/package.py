from pathlib import Path

from spack_repo.builtin.build_systems.makefile import MakefilePackage

from spack.package import *


class Goshmem(MakefilePackage):
    """An OpenSHMEM 1.6 library for C and C++, which also has CANN SHMEM's host API."""

    # The source is the clone that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    version("main", branch="main")

    variant("ucx", default=False, description="Use RDMA networks through UCX")

    depends_on("c", type="build")
    depends_on("cxx", type="build")  # for the GPU emulator
    depends_on("go@1.26", type="build")  # make refuses other releases
    depends_on("ucx", type="run", when="+ucx")

    requires("platform=linux")

    def setup_build_environment(self, env):
        env.set("GOTOOLCHAIN", "local")
        env.set("GOPATH", join_path(self.stage.path, "go"))
        env.set("GOCACHE", join_path(self.stage.path, "go-cache"))
        env.set("GOFLAGS", "-modcacherw")  # or Spack could not remove its stage

    def setup_run_environment(self, env):
        if self.spec.satisfies("+ucx"):
            # The library opens UCX by name, and only when a job spans hosts.
            env.append_path("LD_LIBRARY_PATH", self.spec["ucx"].prefix.lib)

    @property
    def install_targets(self):
        return ["install", f"PREFIX={self.prefix}"]

    @property
    def libs(self):
        return find_libraries("libshmem", root=self.prefix.lib)

    def check(self):
        make("demo")
