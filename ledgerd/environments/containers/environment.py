"""An engine as an environment. On the study's image go ledgerd's tools, any set-up, and the agent's program."""

import asyncio
import hashlib
import tempfile
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec

from ledgerd.config import Containers
from ledgerd.environments.containers import additions
from ledgerd.environments.containers.additions import Additions, Archive
from ledgerd.environments.containers.engine import Engine, EngineError
from ledgerd.environments.containers.instance import OWNER_LABEL, Container, naming, remove
from ledgerd.environments.containers.store import USUAL_WORKDIR, Store, Stored
from ledgerd.environments.inside import files
from ledgerd.environments.inside.frames import ROOT
from ledgerd.files import remove_folder
from ledgerd_contracts import Unavailable
from ledgerd_contracts.environments import AgentProgram, BuiltImage, Entry, Environment, Instance, Requirements
from ledgerd_contracts.images import Image, Limits

USUAL_PLATFORM = "linux/amd64"
_BORROWED = f"{ROOT}/borrowed"
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")


class ContainerEnvironment(Environment):
    name = "containers"
    runs_images = True

    def __init__(self, storage: Path, label: str, engine: Engine, settings: Containers) -> None:
        super().__init__(storage, label)
        self._engine, self._settings, self._store = engine, settings, Store(engine, storage)

    def unavailable(self) -> Unavailable | None:
        return self._engine.unavailable()

    def capacity(self) -> Limits:
        return Limits(self._engine.machine.memory_mb, self._engine.machine.cpus)

    def has(self, image: str) -> bool:
        return self._store.find(image) is not None

    async def build(self, name: str, image: Image, context: Iterable[Entry], pinned: str | None = None) -> BuiltImage:
        source, output = None, None
        if pinned and (inspected := await asyncio.to_thread(self._engine.inspect, pinned)):
            source = Stored.of(inspected)
        elif image.name:
            source, output = await self._pulled(image.name, image.timeout_s)
        else:
            async with self._store.making(name):
                source = await asyncio.to_thread(self._store.find, name)
                if source is None or not {*await self._ids_of(image.bases())} <= {*source.bases}:
                    output = await self._build(name, image, context)
                    source = await asyncio.to_thread(self._store.add, name, None, await self._ids_of(image.bases()))
        source = msgspec.structs.replace(source, bases=(), workdir=image.workdir or source.workdir)
        with_tools = _digest(source, additions.tools_version())
        async with self._store.making(with_tools):
            if not await asyncio.to_thread(self.has, with_tools):
                await self._add_tools(with_tools, source)
        return BuiltImage(with_tools, source.id, output)

    async def start(self, requirements: Requirements) -> Instance:
        name, program = requirements.image or await self._usual_image(), requirements.program
        # What a set-up is shown may hold passwords, so it goes into no image.
        layer = replace(requirements, shared=()) if requirements.network else requirements
        is_brought = program is not None and not additions.is_the_images_own(program)
        if is_brought or layer.shared:
            name = await self._with_programs(name, layer if is_brought else replace(layer, program=None))
        container = await self._started(name, requirements)
        if program:
            container.program = f"{ROOT}/agent/bin/" * is_brought + program.files[0].name
        if requirements.network and requirements.shared:
            try:
                async with self._additions.own_files(_sharing(requirements) | {"below": _BORROWED}) as archive:
                    await container.unpack(archive)
                await container.borrow(_BORROWED)
            except BaseException:
                await container.stop()
                raise
        return container

    async def clear_leftovers(self) -> None:
        if self.storage.exists():  # Otherwise it has never been used.
            listing = ("ps", "--all", "--quiet", f"--filter=label={OWNER_LABEL}={self._owner}")
            if left := (await asyncio.to_thread(self._engine.ask, *listing)).split():
                await remove(self._engine, left)
            await asyncio.to_thread(self._store.remove_unused)

    @cached_property
    def _owner(self) -> str:
        return f"{self._store.owner}.{self.label}"

    @cached_property
    def _additions(self) -> Additions:
        async def tools_image(platform: str) -> str:
            try:
                return (await self._pulled(name := self._settings.tools_image, Image().timeout_s, platform))[0].id
            except EngineError as error:
                needed = f"ledgerd's tools for {platform} come from `{name}`, which is `tools_image` under [containers]"
                raise EngineError(f"{needed} in ledgerd.toml, and {error.problem}", error.output) from None

        return Additions(self._engine, self._owner, tools_image)

    async def _usual_image(self) -> str:
        image = Image(self._settings.image or self._settings.tools_image, workdir=USUAL_WORKDIR)
        return (await self.build("", image, ())).name

    async def _stored(self, name: str) -> Stored:
        if (stored := await asyncio.to_thread(self._store.find, name)) is None:
            raise OSError(f"`{self._engine.name}` no longer has the prepared image. Submitting again rebuilds it")
        return stored

    async def _started(self, name: str, requirements: Requirements) -> Container:
        container = Container(self._engine, self._store, self._owner, await self._stored(name), requirements)
        try:
            await container.start()
        except BaseException:
            await container.stop()
            raise
        return container

    @asynccontextmanager
    async def _plain_container(self, name: str) -> AsyncIterator[Container]:
        container = await self._started(name, Requirements())
        try:
            yield container
        finally:
            await container.stop()

    async def _ids_of(self, names: Sequence[str]) -> tuple[str, ...]:
        """Of those that the engine has."""
        found = [await asyncio.to_thread(self._engine.inspect, each) for each in names]
        return tuple(Stored.of(each).id for each in found if each)

    async def _pulled(self, name: str, timeout_s: float, platform: str | None = None) -> tuple[Stored, str | None]:
        """One that the engine has already is taken as it is."""
        inspected, output = await asyncio.to_thread(self._engine.inspect, name), None
        if inspected is None or platform not in (None, Stored.of(inspected).platform):
            try:
                output = await self._pull(name, timeout_s, platform)
            except EngineError as error:
                # Many are published only for Intel, which an engine on Apple's processors emulates.
                if platform or ("no matching manifest" not in error.output and "no image found in" not in error.output):
                    raise
                output = await self._pull(name, timeout_s, USUAL_PLATFORM)
            inspected = await asyncio.to_thread(self._engine.inspect, name)
        if inspected is None:
            raise EngineError(f"`{self._engine.name} pull` gave no image `{name}`", output or "")
        return Stored.of(inspected), output

    async def _pull(self, name: str, timeout_s: float, platform: str | None) -> str:
        flags = [f"--platform={platform}"] if platform else []
        return await self._engine.call("pull", *flags, "--", name, timeout_s=timeout_s)

    async def _build(self, name: str, image: Image, context: Iterable[Entry]) -> str:
        flags = ["--force-rm", f"--tag={self._store.expect(name)}", *await self._engine.network_flags()]
        flags += ["--format=docker"] * self._engine.machine.is_podman  # Its own format drops SHELL.
        flags += [f"--target={image.target}"] * bool(image.target)
        flags += [f"--build-arg={each}" for each in _PROXIES if each in self._engine.variables]
        flags += [f"--build-arg={key}={value}" for key, value in image.arguments.items()]
        folder = Path(tempfile.mkdtemp(prefix=f"{self.label}-"))
        try:
            (folder / "context").mkdir()
            (folder / "Dockerfile").write_text(image.dockerfile or "")
            await asyncio.to_thread(files.put, f"{folder}/context", context)
            arguments = (*flags, f"--file={folder}/Dockerfile", f"{folder}/context")
            return await self._engine.call("build", *arguments, timeout_s=image.timeout_s)
        finally:
            await asyncio.to_thread(remove_folder, folder)

    async def _add_tools(self, name: str, source: Stored) -> None:
        container, flags = naming(self._owner)
        try:
            flags += ["--network=none", "--entrypoint=/bin/sh"]
            await self._engine.call("create", *flags, source.id)
            if source.has_volumes and not self._engine.machine.is_podman:
                # Docker saves nothing that a set-up writes in a VOLUME, and only an import forgets that it is one.
                with tempfile.TemporaryFile() as flat:
                    await self._engine.call("export", container, stdout=flat)
                    flat.seek(0)
                    platform = [f"--platform={source.platform}"] * (source.platform != self._engine.machine.platform)
                    await self._engine.call("import", *platform, "-", tag := self._store.expect(name), stdin=flat)
                await remove(self._engine, [container])
                await self._engine.call("create", *flags, tag)
            async with self._additions.tools(source.platform) as archive:
                await self._engine.unpack(archive, container)
            await self._engine.call("commit", container, self._store.expect(name))
        finally:
            await remove(self._engine, [container])
        await asyncio.to_thread(self._store.add, name, source)
        try:
            async with self._plain_container(name):
                pass
        except OSError as error:
            await asyncio.to_thread(self._store.remove, name)
            if isinstance(error, EngineError) and f"{ROOT}/python" in error.output:
                raise EngineError("it cannot run /bin/sh, and an agent's commands need a shell", error.output) from None
            raise

    async def _with_programs(self, image: str, wanted: Requirements) -> str:
        program, platform = wanted.program, (await self._stored(image)).platform
        paths = [*wanted.shared, *(program.files if program else ())]
        name = _digest(image, _sharing(wanted), program and program.version, [_identity(each) for each in paths])
        async with self._store.making(name):
            if not await asyncio.to_thread(self.has, name):
                problems = []
                for way in self._ways_to_bring(program, platform) if program else [None]:
                    try:
                        await self._add_programs(image, name, wanted, way)
                        break
                    except OSError as error:
                        problems.append(str(error))
                else:
                    raise OSError("\nFetching it from npm instead failed too: ".join(problems))
        return name

    def _ways_to_bring(self, program: AgentProgram, platform: str) -> Sequence[Archive]:
        """This machine's own copy needs no download, but it may not run on the image's platform or C library."""
        path, binary, ways = program.files[0], program.files[-1], []
        is_node = len(program.files) > 1 and binary.name.startswith("node")
        if len(program.files) > 1 and not is_node:  # A script, for the image's interpreter or with its own.
            shared = program.installation if additions.fits(binary, platform) else []
            ways.append(self._additions.own_files({"script": str(path), "shared": _outside_the_system(shared)}))
        elif additions.fits(binary, platform):
            order = {"program": str(path), "name": path.name, "node": str(binary) if is_node else None}
            ways.append(self._additions.own_files(order))
        if release := additions.npm_release(program):
            ways.append(self._additions.from_npm(release, path.name, platform))
        if not ways:
            raise OSError(f"`{path.name}` is not built for {platform}. Install it in the image, and run it with `sh`")
        return ways

    async def _add_programs(self, image: str, name: str, wanted: Requirements, way: Archive | None) -> None:
        sharing = [self._additions.own_files(_sharing(wanted))] if wanted.shared else []
        async with self._plain_container(image) as container:
            for each in filter(None, (*sharing, way)):
                async with each as archive:
                    await container.unpack(archive)
            await container.output_of("/bin/sh", "-c", additions.LINK_LIBRARIES, as_root=True)
            if wanted.program and wanted.program.version:
                await _require_version(container, wanted.program)
            await container.commit(name)


async def _require_version(container: Container, program: AgentProgram) -> None:
    name = program.files[0].name
    try:
        printed = await container.output_of(f"{ROOT}/agent/bin/{name}", *program.version_arguments)
    except EngineError as error:
        raise EngineError(f"`{name}` does not run in this image: {error.problem}", error.output) from None
    if (version := printed.strip().partition("\n")[0][:100]) != program.version:
        raise OSError(f"`{name}` is {version} in the image, and the plan froze {program.version}")


def _sharing(wanted: Requirements) -> dict[str, object]:
    return {"shared": [*map(str, wanted.shared)], "hidden": [str(each.resolve()) for each in wanted.hidden]}


def _outside_the_system(paths: Iterable[Path]) -> list[str]:
    return [str(each) for each in paths if str(each.parent) not in ("/bin", "/usr/bin")]


def _identity(path: Path) -> tuple[str, int]:
    return str(path), path.stat().st_mtime_ns if path.exists() else 0


def _digest(*facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts, order="sorted")).hexdigest()
