"""Installs PostgreSQL, Valkey and Ollama from conda-forge, once for each system user."""

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path

lazy import rattler
lazy from rattler.exceptions import GatewayError, InstallerError, SolverError

from bookstore.runtime.errors import StackError

# The tested release. Others differ in their templates, log-probabilities and importers.
OLLAMA_VERSION = "0.24.0"
PACKAGES = {
    "postgresql": "postgresql 17.*",
    "valkey": "valkey-server >=8",
    "ollama": f"ollama =={OLLAMA_VERSION}",
}


def get_cache_directory() -> Path:
    if configured := os.environ.get("BOOKSTORE_CACHE"):
        return Path(configured).expanduser().resolve()
    if os.geteuid() == 0:
        # PostgreSQL runs as another user, who cannot reach a program under root's home directory.
        return Path("/var/cache/bookstore")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bookstore"


def get_program_path(package: str, name: str) -> str:
    """Return the path of the program `name`, installing `package` first if necessary."""
    prefix = get_cache_directory() / "programs" / package
    if not _is_installed(package, prefix):
        _install_package(package, prefix)
    return str(prefix / "bin" / name)


def _is_installed(package: str, prefix: Path) -> bool:
    """An Ollama other than OLLAMA_VERSION counts as missing, so it is replaced."""
    if package == "ollama" and not any(prefix.glob(f"conda-meta/ollama-{OLLAMA_VERSION}-*.json")):
        return False
    return (prefix / "complete").exists()


def _install_package(package: str, prefix: Path) -> None:
    umask = os.umask(0o022)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if _is_installed(package, prefix):
                return
            print(f"Installing {package} into {prefix} ...", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_solve_and_link(PACKAGES[package], prefix))
            (prefix / "complete").touch()
    except (GatewayError, InstallerError, SolverError) as error:
        reason = str(error).splitlines()[0]
        raise StackError(f"Could not install {package} from conda-forge: {reason}") from error
    finally:
        os.umask(umask)


async def _solve_and_link(spec: str, prefix: Path) -> None:
    downloads = get_cache_directory() / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=True),
        # These describe the machine, so that Ollama's GPU build is chosen where there is a GPU.
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, execute_link_scripts=False)
