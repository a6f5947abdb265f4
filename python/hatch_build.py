"""Builds the sluice command into the wheel, for this machine or for the one that GOOS and GOARCH name."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

# The binary is static, so any Linux can run it. Go 1.26 needs macOS 12.
PLATFORM_TAGS: dict[tuple[str | None, str | None], str] = {
    ("linux", "amd64"): "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    ("linux", "arm64"): "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    ("darwin", "amd64"): "macosx_12_0_x86_64",
    ("darwin", "arm64"): "macosx_12_0_arm64",
    ("windows", "amd64"): "win_amd64",
    ("windows", "arm64"): "win_arm64",
}

NO_GO = (
    "Sluice is written in Go, and there is no 'go' command on PATH to build it with. "
    "Install Go 1.26 or later from https://go.dev/dl, or install a wheel of Sluice, which needs no Go."
)


class GoBuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise SystemExit(NO_GO)
        self.scratch = tempfile.TemporaryDirectory()
        folder = Path(self.root, "python/sluice/bin") if version == "editable" else Path(self.scratch.name)
        linker_flags = f"-s -w -X main.version=v{self.metadata.version}"
        subprocess.run(
            ["go", "build", "-trimpath", "-ldflags", linker_flags, "-o", f"{folder}/", "./cmd/sluice"],
            cwd=self.root,
            env={**os.environ, "CGO_ENABLED": "0"},
            check=True,
        )
        if version != "editable":
            build_data["force_include"][str(folder)] = "sluice/bin"
        platform = PLATFORM_TAGS.get((os.getenv("GOOS"), os.getenv("GOARCH"))) or next(platform_tags())
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
