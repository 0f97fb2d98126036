"""EXPORT and IMPORT. A backup is a small catalog."""

from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from oddsmith.dmx import syntax
from oddsmith.dmx.catalog import Catalog
from oddsmith.dmx.context import Context
from oddsmith.dmx.definitions import Structure
from oddsmith.dmx.errors import NotSupportedError, OperationalError, ProgrammingError
from oddsmith.dmx.store import Store
from oddsmith.files import replacing
from oddsmith.tables.table import loose


def _path(context: Context, statement: syntax.Export | syntax.Import) -> Path:
    if "PASSWORD" in statement.options:
        raise NotSupportedError(
            "PASSWORD is not supported. A backup is not encrypted, and holds no connection string."
        )
    text = context.scope.text(statement.path)
    if not text.lower().endswith((".abf", ".dmb")) or "\0" in text:
        raise ProgrammingError("A backup's name ends in .abf or .dmb.", statement.path.at)
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def export(context: Context, statement: syntax.Export) -> None:
    path, chosen = _path(context, statement), dict[str, Structure]()
    for kind, name in statement.objects:
        structure, model = context.catalog.find(kind, name)
        binding = structure.binding if "DEPENDENCIES" in statement.options else None
        own = chosen.get(structure.name) or replace(
            structure, models=(), is_session=False, binding=binding
        )
        for each in structure.models if model is None else [model]:
            own = own.with_model(each)
        chosen[structure.name] = own
    with closing(Store(None, "backup")) as store:
        with (backup := Catalog(store)).transaction(writes=True):
            for structure in chosen.values():
                backup.copy_from(context.catalog, structure)
                backup.put(structure)
        content = store.as_bytes()
    in_use = context.catalog.store and context.catalog.store.path
    if in_use and path.resolve() == in_use.resolve():
        raise ProgrammingError(f"{path} is this catalog. Choose another name.", statement.path.at)
    with replacing(path) as stream:
        stream.write(content)


def import_(context: Context, statement: syntax.Import) -> None:
    path, catalog = _path(context, statement), context.catalog
    if not path.is_file():
        raise OperationalError(f"There is no file {path}. Check the path.", statement.path.at)
    with closing(Store(path, "backup")) as store, (backup := Catalog(store)).transaction(False):
        present = {loose(own.name): own for own in catalog.structures}
        for structure in backup.structures:
            catalog.copy_from(backup, structure)
            here = present.get(loose(structure.name))
            if here and structure.models and _bare(here) == _bare(structure):  # It has siblings.
                for model in structure.models:
                    catalog.refuse_taken("MODEL", model.name, None)
                models, binding = (*here.models, *structure.models), structure.binding
                catalog.put(replace(here, models=models, binding=here.binding or binding))
            else:
                catalog.add(structure, None)


def _bare(structure: Structure) -> Structure:
    return replace(structure, models=(), binding=None)
