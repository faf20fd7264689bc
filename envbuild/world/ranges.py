"""A file on a server, read through range requests."""

import io

import requests

from envbuild.world import http

_FIRST_READ, _LARGEST_READ = 1 << 16, 1 << 24


class RemoteFile(io.RawIOBase):
    """A seekable file over HTTP. Reads that follow one another fetch ever larger ranges."""

    def __init__(self, session: requests.Session, url: str) -> None:
        self._session, self._url = session, url
        self._position, self._start = 0, 0
        self._block, self._size = self._fetch(0, 1)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        end = self._size if size is None or size < 0 else min(self._size, start + size)
        if start >= end:
            return b""
        held_end = self._start + len(self._block)
        if start < self._start or end > held_end:
            is_sequential = self._start <= start <= held_end
            ahead = min(4 * len(self._block), _LARGEST_READ) if is_sequential else 0
            self._block, _ = self._fetch(start, min(self._size, max(end, start + ahead, start + _FIRST_READ)))
            self._start = start
        self._position = end
        return self._block[start - self._start : end - self._start]

    def _fetch(self, start: int, end: int) -> tuple[bytes, int]:
        return http.whole(lambda: self._fetch_once(start, end))

    def _fetch_once(self, start: int, end: int) -> tuple[bytes, int]:
        headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        with self._session.get(self._url, headers=headers, timeout=http.timeout(), stream=True) as response:
            response.raise_for_status()
            size = response.headers.get("Content-Range", "").rpartition("/")[2]
            if response.status_code != 206 or not size.isdigit():
                raise OSError("it does not serve byte ranges")
            if len(response.content) != end - start:
                raise http.CutShort
            return response.content, int(size)
