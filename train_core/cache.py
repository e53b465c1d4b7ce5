"""Work that is worth doing once: prepared images, and the features of frozen backbones."""

from collections.abc import Hashable


class Cache[Value]:
    """Keeps what comes first, up to a budget. Epochs read in cycles, where eviction never pays."""

    def __init__(self, gigabytes: float) -> None:
        self._room = gigabytes * 1e9
        self._values: dict[Hashable, Value] = {}

    def __len__(self) -> int:
        return len(self._values)

    def get(self, key: Hashable) -> Value | None:
        return self._values.get(key)

    def put(self, key: Hashable, value: Value, size: int) -> None:
        if size <= self._room:
            self._room -= size
            self._values[key] = value
