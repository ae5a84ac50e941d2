"""Which locations may be imported. The API checks a URL, and the worker each file that it opens."""

from pathlib import PurePosixPath

from app.context import Context
from app.errors import ServiceError
from app.locations import Location


class ImportPolicy:
    """Allows the locations under `import_prefixes`, except the service's own data."""

    def __init__(self, context: Context) -> None:
        prefixes = [Location.parse(prefix) for prefix in context.settings.import_prefixes]
        self._resolved_prefixes = [prefix.resolve_links() for prefix in prefixes]
        self._prefixes = prefixes + self._resolved_prefixes
        paths = (str(context.settings.data_dir), *context.database.list_files())
        private = [context.storage.location, *(Location(None, PurePosixPath(p)) for p in paths)]
        self._private_locations = [location.resolve_links() for location in private]

    def parse_url(self, url: str) -> Location:
        """Return the location of an allowed `url`, whether or not it exists."""
        try:
            location = Location.parse(url)
        except ValueError as error:
            raise ServiceError("import_not_allowed", f"url {error}.", "url") from None
        self.resolve_location(location)
        return location

    def resolve_location(self, location: Location) -> Location:
        """Return `location` without symbolic links, or raise `import_not_allowed`."""
        # The unresolved path is checked first, so that no path outside the prefixes is accessed.
        if any(prefix.contains(location) for prefix in self._prefixes):
            resolved = location.resolve_links()
            is_allowed = any(prefix.contains(resolved) for prefix in self._resolved_prefixes)
            if is_allowed and not any(p.contains(resolved) for p in self._private_locations):
                return resolved
        message = f"{str(location.path)!r:.200} cannot be imported. It must lie under the server's "
        message += "LOOMSC_IMPORT_PREFIXES, also after symbolic links, and outside its own storage."
        raise ServiceError("import_not_allowed", message, "url")
