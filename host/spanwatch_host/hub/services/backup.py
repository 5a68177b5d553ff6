"""A whole site in one file, taken while the hub runs, and a site made from one."""

import json
import os
import secrets
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, func, select, text

from spanwatch_host.hub.store import episodes
from spanwatch_host.hub.store.database import Database, database_url
from spanwatch_host.hub.store.schema import metadata
from spanwatch_host.site import mosquitto
from spanwatch_host.site.folder import Site
from spanwatch_shared.atomic import atomic_path
from spanwatch_shared.errors import InputError, SpanwatchError

FORMAT = 1
MAX_FILES = 1_000_000
_MANIFEST = "spanwatch-backup.json"
_STORE = "hub.db"
_LEFT_OUT = (f"{_STORE}*", "mosquitto/pid", "forecast/answers/*")


def back_up(site: Site, out: Path) -> None:
    """The store goes first, so that every file that it names is there to follow. A PostgreSQL store becomes SQLite."""
    settings = site.settings()
    if out.resolve().is_relative_to(site.folder.resolve()):
        raise InputError(
            f"{out} is inside the site. Put the backup somewhere else, best on another disk."
        )
    with (
        atomic_path(out, mode=0o600) as draft,
        tempfile.TemporaryDirectory(dir=out.parent, prefix=".") as scratch,
        zipfile.ZipFile(
            draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive,
    ):
        archive.writestr(_MANIFEST, json.dumps({"format": FORMAT, "time": time.time()}))
        copy = Path(scratch) / _STORE
        if settings.database not in ("", "sqlite"):
            _copy_store(database_url(settings.database, copy), database_url("", copy))
        elif (site.folder / _STORE).exists():
            _snapshot(site.folder / _STORE, copy)
        if copy.exists():
            archive.write(copy, _STORE)
        for folder, _, names in os.walk(site.folder, followlinks=True):
            for path in (Path(folder, name) for name in sorted(names)):
                name = path.relative_to(site.folder)
                hidden = any(part.startswith(".") for part in name.parts)
                if path.is_file() and not hidden and not any(map(name.match, _LEFT_OUT)):
                    archive.write(path, name)


def restore(backup: Path, site: Site, database: str = "") -> None:
    """Into a new folder. The store is SQLite unless `database` names an empty PostgreSQL one."""
    if site.folder.exists() and any(site.folder.iterdir()):
        raise InputError(
            f"{site.folder} is not empty. Move it aside, or restore into a new folder."
        )
    site.folder.mkdir(parents=True, exist_ok=True)
    site.folder.chmod(0o700)
    with tempfile.TemporaryDirectory(dir=site.folder, prefix=".") as scratch:
        draft = Site(Path(scratch))
        _unpack(backup, draft.folder)
        settings = draft.settings()
        store = draft.folder / _STORE
        with (
            closing(Database(database_url("", store))) as restored,
            restored.writing() as connection,
        ):
            episodes.doubt_standing(connection)
        if (url := database_url(database, store)) != database_url("", store):
            _copy_store(database_url("", store), url)
            store.unlink()
        settings.database = database
        settings.restore_id = secrets.token_hex(8)
        draft.save(settings)
        for path in sorted(draft.folder.iterdir(), key=lambda path: path == draft.settings_file):
            shutil.move(path, site.folder)
    if settings.addresses:  # Mosquitto's config spells out the folder.
        mosquitto.write_files(site, settings)


def _unpack(backup: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(backup) as archive:
            with archive.open(_MANIFEST) as manifest:
                if json.loads(manifest.read(4096))["format"] > FORMAT:
                    raise InputError(
                        f"{backup} was written by a newer Spanwatch. Upgrade this one."
                    )
            _check_room(backup, archive.infolist(), folder)
            for member in archive.infolist():
                if member.filename != _MANIFEST and not member.is_dir():
                    path = Path(archive.extract(member, folder))
                    path.chmod(0o600 | member.external_attr >> 16 & 0o066)
                    with path.open("r+b") as file:
                        os.fsync(file.fileno())
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        ValueError,
        TypeError,
        RuntimeError,
    ) as error:
        raise InputError(
            f"{backup} is not a whole backup from `spanwatch backup` ({error})."
        ) from error


def _check_room(backup: Path, members: list[zipfile.ZipInfo], folder: Path) -> None:
    """A site may be of any size, so the limit is the disk's. No member unpacks to more than its stated size."""
    if len(members) > MAX_FILES:
        raise InputError(f"{backup} holds {len(members):,} files; the limit is {MAX_FILES:,}.")
    needed = sum(member.file_size for member in members)
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{backup} unpacks to {needed / 1e6:,.0f} MB, but {folder.parent} has {free / 1e6:,.0f} MB free. "
            "Make room, or restore to another disk."
        )


def _snapshot(store: Path, copy: Path) -> None:
    copy.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(store)) as source:
            source.execute(
                "VACUUM INTO ?", [str(copy)]
            )  # As of one moment, and without the room that is unused.
    except sqlite3.Error as error:
        raise SpanwatchError(f"{store} cannot be copied: {error}.") from error


def _copy_store(source_url: URL, target_url: URL) -> None:
    Database(source_url).close()  # Brings it up to this release's tables, or says why not.
    one_moment = "SERIALIZABLE" if source_url.get_backend_name() == "sqlite" else "REPEATABLE READ"
    engine = create_engine(source_url, isolation_level=one_moment)
    with (
        engine.connect() as source,
        closing(Database(target_url)) as database,
        database.writing() as target,
    ):
        for table in metadata.sorted_tables:
            if target.scalar(select(func.count()).select_from(table)):
                raise InputError(
                    f"The database {target_url} holds a site already. Restore into an empty one."
                )
            for rows in (
                source.execution_options(yield_per=500)
                .execute(select(table))
                .mappings()
                .partitions()
            ):
                target.execute(table.insert(), [dict(row) for row in rows])
        if target.dialect.name == "postgresql":
            _advance_sequences(target)
    engine.dispose()


def _advance_sequences(connection: Connection) -> None:
    for table in metadata.sorted_tables:
        if (column := table.autoincrement_column) is not None:
            sequence = text("pg_get_serial_sequence(:t, :c)").bindparams(
                t=table.name, c=column.name
            )
            connection.execute(select(func.setval(sequence, func.max(column))))
