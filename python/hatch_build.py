"""Puts the compiler into the wheel, as pretick/_js: its JavaScript, and the packages that it needs at run time."""

import json
import shutil
import subprocess
import sysconfig
import tempfile
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PROJECT = Path(__file__).resolve().parent.parent
BUILD_TOOLS = ("typescript", "@types/node")
UNUSED_FOLDERS = {"node_modules", "test", "tests", "docs", ".github"}
UNUSED_ENDINGS = (".ts", ".mts", ".cts", ".map", ".md", ".cc", ".hh", ".h")
NOTICES = ("licen", "notice", "copying")


def manifest_of(package: Path) -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads((package / "package.json").read_bytes())
    return manifest


def places_for(name: str, importer: Path) -> Iterator[Path]:
    """Where Node looks for a package, in order."""
    return (folder / "node_modules" / name for folder in (importer, *importer.parents))


def installed(name: str, importer: Path) -> Path | None:
    return next((place.resolve() for place in places_for(name, importer) if (place / "package.json").is_file()), None)


def with_dependencies(project: Path, scratch: Path) -> Path:
    """The project, if it has all that it needs. A fresh clone is copied, and the copy gets the lock file's versions."""
    manifest = manifest_of(project)
    tools = {name: manifest["devDependencies"][name] for name in BUILD_TOOLS if (project / "src").is_dir()}
    if all(installed(name, project) for name in {**manifest["dependencies"], **tools}):
        return project
    copy = scratch / "project"
    shutil.copytree(project / ("src" if tools else "dist"), copy / ("src" if tools else "dist"))
    for file in ("package-lock.json", "tsconfig.json"):
        if (project / file).exists():
            shutil.copy(project / file, copy)
    (copy / "package.json").write_text(json.dumps({**manifest, "devDependencies": tools, "peerDependencies": {}}))
    subprocess.run(["npm", "install", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=copy, check=True)
    return copy


def unused(folder: str, names: list[str]) -> list[str]:
    """Types, sources and manuals stay out. Licences come along."""
    is_top = "package.json" in names
    return [
        name
        for name in names
        if (is_top and name in UNUSED_FOLDERS)
        or (name.endswith(UNUSED_ENDINGS) and Path(folder, name).is_file() and not name.lower().startswith(NOTICES))
    ]


def copy_dependencies(project: Path, into: Path) -> list[Path]:
    """Each package goes to the top, unless another version of it would be found first. Returns the packages."""
    origins: dict[Path, Path] = {}
    waiting = deque([(project, into)])
    while waiting:
        package, copy = waiting.popleft()
        manifest = manifest_of(package)
        for name in {**manifest.get("dependencies", {}), **manifest.get("optionalDependencies", {})}:
            origin = installed(name, package)
            if origin is None and name not in manifest.get("optionalDependencies", {}):
                raise RuntimeError(f"{manifest['name']} needs {name}, which is not installed: run `npm ci`")
            found = next((origins[place] for place in places_for(name, copy) if place in origins), None)
            if origin is not None and origin != found:
                place = (copy if found else into) / "node_modules" / name
                shutil.copytree(origin, place, ignore=unused)
                origins[place] = origin
                waiting.append((origin, place))
    return list(origins.values())


def gather_compiler(into: Path, scratch: Path) -> None:
    project = with_dependencies(PROJECT, scratch)
    if (project / "src").is_dir():
        tsc = Path(installed("typescript", project) or "", "bin/tsc")
        flags = ["--outDir", str(into / "dist"), "--noCheck", "--declaration", "false"]
        for part in (".", "src/fleet/dashboard/client"):
            subprocess.run(["node", str(tsc), "-p", part, *flags], cwd=project, check=True)
    else:
        shutil.copytree(project / "dist", into / "dist", ignore=unused)
    shutil.copy(PROJECT / "package.json", into)
    # `pretick fleet demo` runs this pipeline.
    shutil.copytree(PROJECT / "examples/binance", into / "examples/binance")
    manifests = map(manifest_of, copy_dependencies(project, into))
    lines = sorted({f"{each['name']} {each['version']}: {each.get('license', 'see its folder')}" for each in manifests})
    heading = "These packages lie in node_modules, each with the licence files that it was published with."
    (into / "THIRD_PARTY.txt").write_text("\n".join([heading, "", *lines, ""]))


class CompilerHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        # An editable install uses its checkout's dist/.
        if version == "editable":
            return
        if not (shutil.which("node") and shutil.which("npm") and (PROJECT / "package.json").exists()):
            self.app.display_warning("without Node.js, npm and the whole project, this wheel can only run bundles")
            return
        scratch = Path(self.scratch.name)
        gather_compiler(scratch / "_js", scratch)
        build_data["force_include"][str(scratch / "_js")] = "pretick/_js"
        # Node calls native code through koffi, whose binary is for this system, though for no particular Python.
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
