"""Installs the compilers, and Intel's CPU runtime, on x86-64 Debian or Ubuntu."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from gpus import parts

SUITE = "forky"
# The host's packages, each by a file that it brings.
_TOOLS = {
    "mmdebstrap": "/usr/bin/mmdebstrap",
    "bubblewrap": "/usr/bin/bwrap",
    "debian-archive-keyring": "/usr/share/keyrings/debian-archive-keyring.gpg",
}
# What the machine's apt needs to reach its mirror. mmdebstrap inherits none of it.
_APT_SETTINGS = "Acquire::http", "Acquire::https", "Acquire::Check-Valid-Until"


def _output(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def install_tools(tools: Mapping[str, str]) -> None:
    if missing := [package for package, file in tools.items() if not Path(file).exists()]:
        apt = ["sudo"] * (os.geteuid() != 0) + ["apt-get", "-qy"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "--no-install-recommends", *missing], check=True)


def _mirror() -> list[str]:
    """The machine's own. On Ubuntu there is none, and mmdebstrap takes Debian's."""
    return _output("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian").split()[:1]


def _unpack_debian(part: str) -> None:
    """Unpacking runs no package's scripts, so it needs neither privileges nor emulation."""
    with tempfile.NamedTemporaryFile("w") as settings:
        settings.write(_output("apt-config", "dump", *_APT_SETTINGS))
        settings.flush()
        command = [
            "mmdebstrap",
            "--variant=extract",
            f"--mode={'chrootless' if os.geteuid() else 'root'}",
            "--skip=check/qemu",
            f"--architectures={'arm64,amd64' if part == 'mali' else 'amd64'}",
            f"--aptopt={settings.name}",
            f"--include={','.join(parts.DEBIAN[part])}",
        ]
        subprocess.run([*command, SUITE, parts.CACHE / part, *_mirror()], check=True)


def create_conda(folder: Path, *arguments: str) -> None:
    if not shutil.which("micromamba"):
        raise click.ClickException(
            f"{folder.name} comes from conda-forge: put micromamba on the PATH"
        )
    command = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
    subprocess.run([*command, "-p", folder, *arguments], check=True)


def install(part: str) -> None:
    if part in parts.DEBIAN:
        install_tools(_TOOLS)
    if parts.is_installed(part):
        return
    click.echo(f"Setting up {part} in {parts.CACHE}", err=True)
    shutil.rmtree(parts.CACHE / part, ignore_errors=True)  # what an interrupted run left
    parts.CACHE.mkdir(parents=True, exist_ok=True)
    if part in parts.DEBIAN:
        _unpack_debian(part)
    else:
        create_conda(parts.CACHE / part, *parts.CONDA[part])
    parts.stamp(part).write_text(" ".join(parts.PACKAGES[part]))


@click.command()
@click.argument("wanted", nargs=-1, type=click.Choice(list(parts.PACKAGES)))
def main(wanted: tuple[str, ...]) -> None:
    """Install these parts, or all, in ~/.cache/armnn_ep-gpus or $ARMNN_EP_GPUS.

    mesa is for Adreno, and for AMD under Rusticl. intel-cpu is a driver that executes kernels.
    """
    for part in wanted or parts.PACKAGES:
        try:
            install(part)
        except subprocess.CalledProcessError as error:
            raise click.ClickException(f"{error.cmd[0]} failed to set up {part}") from None


if __name__ == "__main__":
    main()
